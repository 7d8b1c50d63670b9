"""CVXPY programs. `program` and `setup` import CVXPY only once it is needed; the rest always do."""
