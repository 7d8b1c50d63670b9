"""Choosing the kernel and C by cross-validation."""

from svmqp._selection.search import select

__all__ = ["select"]
