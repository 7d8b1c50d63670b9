"""A recipe on one fold, at every point of a grid of its keywords."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from svmqp._inputs import is_listing
from svmqp._model import Model
from svmqp._process import is_from_signal_handler
from svmqp._solving.optimum import Optimum
from svmqp._solving.options import Options
from svmqp._training.folds import FOLD_TOL
from svmqp._training.recipe import Recipe
from svmqp._training.selection import RESULTS
from svmqp._training.training import Training
from svmqp._watch import Watch
from svmqp.errors import InputError, SvmqpError


def checked_grid(grid: Any) -> dict[str, list[Any]]:
    is_dict = isinstance(grid, Mapping) and all(map(is_listing, grid.values()))
    lists = {name: list(values) for name, values in grid.items()} if is_dict else {}
    if not (lists and all(lists.values())):
        raise InputError(
            f'grid must have a list of values for each keyword, as in {{"C": [1, 4]}}, not {grid!r}.'
        )
    if taken := [name for name in lists if name in RESULTS]:
        raise InputError(f"The table of results has its own column {taken[0]!r}. Rename that keyword.")
    return lists


def winding(sizes: list[int]) -> list[tuple[int, ...]]:
    """Every place in a grid, each one step from the last."""
    places: list[tuple[int, ...]] = [()]
    for size in sizes:
        places = [(*head, k) for turn, head in enumerate(places) for k in range(size)[:: (-1) ** turn]]
    return places


class AlongGrid(NamedTuple):
    """A line of a search, as `AlongC` is. Each fit starts from the last one that worked."""

    points: list[tuple[Any, ...]]
    recipes: list[Recipe]

    def models(self, training: Training) -> Iterator[Model | str]:
        optima: list[Optimum] = []
        known: dict[Any, Any] = {}
        for recipe in self.recipes:
            try:
                model, optima, _ = recipe.solve(
                    training, Options(Watch(), FOLD_TOL, first="native"), optima, known
                )
                yield model
            except Exception as error:  # the function is the user's
                if is_from_signal_handler(error):
                    raise
                yield str(error) if isinstance(error, SvmqpError) else f"The fit raised {error!r}."
