"""Seeded random problems in families, each judged by code that shares nothing with svmqp."""

from benchmarks.sweep.trials import trial

__all__ = ["trial"]
