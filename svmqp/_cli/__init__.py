"""The `svmqp` command."""

from svmqp._cli.main import main, predict_alone, train_alone

__all__ = ["main", "predict_alone", "train_alone"]
