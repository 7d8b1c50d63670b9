"""How the problems of one training set share their work: the Gram matrix, and batches of small ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from svmqp._gram.tiled import as_tiled, is_tiled
from svmqp._linalg.arrays import stored_width
from svmqp._methods.plain_smo import PlainEngine
from svmqp._problem import Problem
from svmqp._programs.setup import prefers_features
from svmqp._solving.options import Options
from svmqp._solving.warm_up import small_engine, spares_the_compiler
from svmqp._training.batch import Batch
from svmqp._training.gram_store import LARGEST_STORED
from svmqp._training.training import Training
from svmqp.kernels import Linear, Polynomial

# Rows of a problem up to which a batch is the quicker: as one of several, as the only one, whose kernel could
# have all the cores, and where the linear engine competes.
_BATCH_ROWS, _LONE_ROWS, _EXPLICIT_ROWS = 5000, 1500, 500
_CHUNKS, _CHUNK_ROWS = 32, (2048, 32768)  # a thread takes one chunk at a time, of between so many rows
_WHOLE_ROWS = 700  # up to which the engine would ask for the whole matrix anyway
# The whole matrix pays once the problems' own matrices cover it this often, and reading is then cheaper than
# computing: where that cover, times the multiply-adds for an entry, reaches `_DEAR`.
_LEAST_COVER, _DEAR, _EXP_COST = 1.2, 200, 16
_PRODUCT = Polynomial(1, coef0=0)  # the linear kernel, as compiled code knows it


@dataclass(frozen=True)
class Plan:
    costs: Sequence[float]
    options: Options
    explicit: bool
    shares: bool  # whether a batch reads the whole Gram matrix
    stores: bool  # whether a problem on its own is given its block of it
    in_numpy: bool  # whether to do without compiled code
    batch_rows: int  # of the largest problem in a batch

    @classmethod
    def of(cls, template: Problem, sizes: list[int], costs: Sequence[float], options: Options) -> Plan:
        """For problems of these sizes, each at every C."""
        kernel = template.kernel
        size = len(template.y)
        explicit = prefers_features(template)
        in_numpy = options.first == "newton" or (
            options.first == "native" and spares_the_compiler(size, sizes * len(costs))
        )
        cover = len(costs) * sum(each**2 for each in sizes) / size**2
        fits = size <= LARGEST_STORED and 8 * size**2 <= (options.cache_mb or math.inf) * 2**20
        work = stored_width(template.X) + _EXP_COST if is_tiled(kernel) else math.inf
        pays = (cover >= _LEAST_COVER and cover * work >= _DEAR) or (size <= _WHOLE_ROWS and work == math.inf)
        shares = in_numpy or (not explicit and (kernel._is_precomputed or (fits and pays)))
        stores = not explicit and (in_numpy or len(costs) > 1 or (shares and work >= _DEAR))
        has_entries = explicit or shares or is_tiled(kernel)  # that compiled code can read or compute
        if not (options.first and has_entries and _is_plain(template, explicit, in_numpy)):
            most = 0
        elif explicit:
            most = _EXPLICIT_ROWS
        else:
            most = _BATCH_ROWS if len(sizes) > 1 or in_numpy else _LONE_ROWS
        largest = max((each for each in sizes if each <= most), default=0)
        options = replace(options, first="newton") if in_numpy else options
        return cls(costs, options, explicit, shares, stores, in_numpy, largest)

    def chunks(self, sizes: list[int]) -> list[list[int]]:
        """Which problems go through a batch together."""
        chunks: list[list[int]] = []
        room = 0
        most = min(max(sum(sizes) // _CHUNKS, _CHUNK_ROWS[0]), _CHUNK_ROWS[1])
        for k, size in enumerate(sizes):
            if size <= self.batch_rows:
                if size > room:
                    chunks.append([])
                    room = most
                chunks[-1].append(k)
                room -= size
        return chunks

    def batch(self, training: Training) -> Batch | None:
        """None where the compiled code cannot run."""
        kernel, X = training.template.kernel, training.template.X
        features = kernel._checked_features(X) if self.explicit else None
        if self.in_numpy:
            matrix = training.store.whole(kernel, X)
            return Batch(training, matrix, features, PlainEngine(matrix))
        if (small := small_engine()) is None:
            return None
        if self.shares:
            source = training.store.whole(kernel, X, compiled=True)
        elif (tiled := as_tiled(_PRODUCT if type(kernel) is Linear else kernel, X, X)) and (
            tiles := tiled.compiled()
        ):
            source = tiles  # type: ignore[assignment]
        else:
            return None
        engine = small.SmallEngine(
            source,
            self.batch_rows * (2 if training.template._family == "nu_regression" else 1),
            self.options.cache_mb,
        )
        return Batch(training, source, features, engine)


def _is_plain(template: Problem, explicit: bool, in_numpy: bool) -> bool:
    """Whether its problems are row forms of the loss table or ν problems, whose features if any are dense."""
    if explicit and not (
        isinstance(template.X, np.ndarray) and type(template.kernel) in (Linear, Polynomial)
    ):
        return False
    if template._family and (in_numpy or not template.intercept):
        return False
    is_changed = template._is_centred or not template._is_sum_over_support
    return template._kind not in ("hard", "budget") and template.loss._row is not None and not is_changed
