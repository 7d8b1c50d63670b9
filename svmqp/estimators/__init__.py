"""scikit-learn estimators that solve exactly and keep their certificates."""

from svmqp.estimators._formulation import FormulationClassifier, FormulationRegressor
from svmqp.estimators._linear import LinearSVC, LinearSVR
from svmqp.estimators._one_class import OneClassSVM
from svmqp.estimators._svc import SVC, NuSVC
from svmqp.estimators._svr import SVR, NuSVR

__all__ = [
    "SVC",
    "SVR",
    "FormulationClassifier",
    "FormulationRegressor",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
]
