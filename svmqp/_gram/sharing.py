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
# computing: where that cover, times the multiply-adds for an entry, reaches `_DEAR`.
_LEAST_COVER, _DEAR, _EXP_COST = 1.2, 200, 16


def whole_matrix_pays(gram: Gram, sizes: Sequence[int], cache_mb: float | None) -> bool:
    size, work = gram.size, math.inf  # of an entry, unless compiled code can compute it
    if is_tiled(gram.kernel) or type(gram.kernel) is Linear:
        work = stored_width(gram.points) + _EXP_COST
    cover = sum(each**2 for each in sizes) / size**2
    fits = size <= LARGEST_STORED and 8 * size**2 <= (cache_mb or math.inf) * 2**20
    pays = (cover >= _LEAST_COVER and cover * work >= _DEAR) or (size <= _WHOLE_ROWS and work >= _DEAR)
    return gram.is_stored or (fits and pays)
