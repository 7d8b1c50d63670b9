"""The `svmqp` command."""

import gc

# The libraries' objects live as long as the command, so searching them for cycles only slows its start.
gc.disable()
from svmqp._cli.main import main as main  # noqa: E402
from svmqp._cli.main import predict_alone as predict_alone  # noqa: E402
from svmqp._cli.main import train_alone as train_alone  # noqa: E402

gc.freeze()
gc.enable()
