"""Kernels. `k(A, B)` gives the matrix, and `k1 + k2`, `k1 * k2` and `2 * k` give new kernels."""

from svmqp.kernels import _standard
from svmqp.kernels._base import Kernel
from svmqp.kernels._given import Custom, Precomputed
from svmqp.kernels._standard import *  # noqa: F403

__all__ = ["Custom", "Kernel", "Precomputed"]
__all__ += _standard.__all__
