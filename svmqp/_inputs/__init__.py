"""Validation: whatever the caller passes becomes our own checked copy, or an InputError."""

from svmqp._inputs.labels import as_labels as as_labels
from svmqp._inputs.labels import as_targets as as_targets
from svmqp._inputs.labels import as_weights as as_weights
from svmqp._inputs.labels import class_factors as class_factors
from svmqp._inputs.labels import weighted_classes as weighted_classes
from svmqp._inputs.options import as_count as as_count
from svmqp._inputs.options import as_flag as as_flag
from svmqp._inputs.options import as_list as as_list
from svmqp._inputs.options import as_number as as_number
from svmqp._inputs.options import check_choice as check_choice
from svmqp._inputs.options import check_limit as check_limit
from svmqp._inputs.options import check_type as check_type
from svmqp._inputs.options import is_listing as is_listing
from svmqp._inputs.rows import as_matrix as as_matrix
from svmqp._inputs.rows import as_objects as as_objects
from svmqp._inputs.rows import as_vector as as_vector
from svmqp._inputs.rows import check_columns as check_columns
from svmqp._inputs.rows import column_names as column_names
from svmqp._inputs.rows import refuse_masked as refuse_masked
