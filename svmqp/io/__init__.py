"""Data files (LIBSVM text, CSV) and model files (ours, LIBSVM's, LIBLINEAR's)."""

from svmqp.io._models import load, save
from svmqp.io._reading import read_data
from svmqp.io._writing import write_data

__all__ = ["load", "read_data", "save", "write_data"]
