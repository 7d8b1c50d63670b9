"""CVXPY numbers its objects with one counter, and OSQP and ECOS swap the process's Ctrl-C handler."""

from svmqp._process import ProcessLock

CVXPY_LOCK = ProcessLock()
