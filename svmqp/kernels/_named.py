"""Kernels by the names that scikit-learn and LIBSVM use."""

from __future__ import annotations

from svmqp.kernels._base import Kernel
from svmqp.kernels._given import Precomputed
from svmqp.kernels._standard import RBF, Laplacian, Linear, Polynomial, Sigmoid

NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed", "laplacian")  # the first five are LIBSVM's -t


def named_kernel(name: str, *, degree: int, gamma: float, coef0: float) -> Kernel:
    match name:
        case "linear":
            return Linear()
        case "poly":
            return Polynomial(degree, gamma=gamma, coef0=coef0)
        case "rbf":
            return RBF(gamma)
        case "sigmoid":
            return Sigmoid(gamma, coef0=coef0)
        case "laplacian":
            return Laplacian(gamma)
    return Precomputed()
