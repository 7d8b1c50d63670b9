"""scikit-learn estimators that solve exactly and keep their certificates."""

from svmqp.estimators._svc import SVC
from svmqp.estimators._svr import SVR

__all__ = ["SVC", "SVR"]
