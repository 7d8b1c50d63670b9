"""Validation: whatever the caller passes becomes our own checked copy, or an InputError."""

from svmqp._inputs.labels import as_labels, as_targets, as_weights, class_factors, weighted_classes
from svmqp._inputs.options import as_count, as_flag, as_number
from svmqp._inputs.rows import as_matrix, as_objects, as_vector, check_columns, column_names, refuse_masked

__all__ = [
    "as_count",
    "as_flag",
    "as_labels",
    "as_matrix",
    "as_number",
    "as_objects",
    "as_targets",
    "as_vector",
    "as_weights",
    "check_columns",
    "class_factors",
    "column_names",
    "refuse_masked",
    "weighted_classes",
]
