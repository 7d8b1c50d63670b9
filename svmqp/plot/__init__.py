"""Pictures. Each function but `sliders` draws on `ax`, or on a new figure, and returns the axes.

Classes differ in shape and lightness as well as in colour, and lines in their dashes.
"""

from svmqp.plot._boundary import boundary, points
from svmqp.plot._charts import gram, losses, selection, tube
from svmqp.plot._duals import complementarity, margins, path, primal_dual
from svmqp.plot._hulls import hulls
from svmqp.plot._lift import lift
from svmqp.plot._sliders import sliders

__all__ = [
    "boundary",
    "complementarity",
    "gram",
    "hulls",
    "lift",
    "losses",
    "margins",
    "path",
    "points",
    "primal_dual",
    "selection",
    "sliders",
    "tube",
]
