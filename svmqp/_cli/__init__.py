"""The `svmqp` command."""

from svmqp._cli.main import main

__all__ = ["main"]
