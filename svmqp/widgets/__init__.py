"""Live demonstrations for JupyterLab. They need the `notebooks` extra."""

from svmqp.widgets._playground import Playground

__all__ = ["Playground"]
