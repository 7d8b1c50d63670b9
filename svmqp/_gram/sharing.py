"""When the whole Gram matrix is worth computing, for problems on some of its rows."""

from __future__ import annotations

import math
from collections.abc import Sequence

from svmqp._gram.matrix import Gram
from svmqp._gram.tiled import is_tiled
from svmqp._linalg.arrays import stored_width
from svmqp.kernels._standard import Linear

LARGEST_STORED = 6000  # rows: 288 MB a matrix
_WHOLE_ROWS = 700  # up to which the engine would ask for the whole matrix anyway
# The whole matrix pays once the problems' own matrices cover it this often, and reading is then cheaper than
# computing: where that cover, times the multiply-adds for an entry, reaches `DEAR`.
_LEAST_COVER, DEAR, _EXP_COST = 1.2, 200, 16


def entry_work(gram: Gram) -> float:
    """In multiply-adds, or ∞ where compiled code cannot compute the entries."""
    return (
        stored_width(gram.points) + _EXP_COST
        if is_tiled(gram.kernel) or type(gram.kernel) is Linear
        else math.inf
    )


def whole_matrix_pays(gram: Gram, sizes: Sequence[int], cache_mb: float | None) -> bool:
    size, work = gram.size, entry_work(gram)
    cover = sum(each**2 for each in sizes) / size**2
    fits = size <= LARGEST_STORED and 8 * size**2 <= (cache_mb or math.inf) * 2**20
    pays = (cover >= _LEAST_COVER and cover * work >= DEAR) or (size <= _WHOLE_ROWS and work >= DEAR)
    return gram.is_stored or (fits and pays)
