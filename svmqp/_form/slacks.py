"""Slacks as variables of their own, for the constraints that read them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp._form.draft import ROWS, Draft, Piece
from svmqp._form.form import Slacks
from svmqp._form.terms import Terms
from svmqp._form.written import Written
from svmqp._linalg.arrays import Array


def unfold_slacks(draft: Draft, written: Written, *, is_priced: bool) -> tuple[Slacks, int]:
    """Turn the data's terms into margins that ξ loosens, and move their cost onto ξ.

    Returns the slacks, and how many terms now read the data.
    """
    data = [piece for piece in draft.pieces if piece.scores is ROWS]
    others = [piece for piece in draft.pieces if piece.scores is not ROWS]
    first = data[0].terms
    count, slope = len(first), first.slope
    margins = [margin for piece in data for margin in _margins(piece)]
    linear = [Piece("linear", Terms.of(first.target, slope, slope), ROWS)] if slope.any() else []
    limit = np.maximum(first.upper - slope, slope - first.lower) if is_priced else np.zeros(count)
    each = {"slack": sp.eye_array(count, format="csr")}
    if first.kappa.any():
        on_slack = [
            Piece("mu", Terms.at_least(np.zeros(count)), free=each),
            Piece(
                "loss", Terms.of(0.0, -limit, 0.0, first.kappa), free=each, details=_loss_of_slack(data[0])
            ),
        ]
    else:
        on_slack = [Piece("mu", Terms.of(0.0, -limit, np.inf), free=each)]
    draft.pieces = margins + linear + on_slack + others
    draft.variable("slack", (count,))
    rows = slice(count * len(margins))
    samples = rows.stop + count * len(linear)
    floors = slice(samples, samples + count)
    return Slacks(draft.free["slack"].columns, rows, floors, _held(written, count)), samples


def _margins(piece: Piece) -> list[Piece]:
    """One block of constraints for a one-sided loss, and two for a tube."""
    terms, count = piece.terms, len(piece.terms)
    if piece.name == "beta":
        sides = {"alpha": np.ones(count), "alpha_star": -np.ones(count)}
    else:  # a row of zero weight has no side of its own
        outward = np.sign(terms.target) if piece.details.get("formula") else np.zeros(count)
        sides = {piece.name: np.where(terms.side, terms.side, outward)}
    return [
        replace(
            piece,
            name=name,
            terms=Terms.of(
                terms.target - side * terms.epsilon,
                np.where(side < 0, -np.inf, 0.0),
                np.where(side > 0, np.inf, 0.0),
            ),
            free={**piece.free, "slack": sp.diags_array(side, format="csr")},
            details={},
        )
        for name, side in sides.items()
    ]


def _loss_of_slack(piece: Piece) -> dict[str, object]:
    """By the loss's own formula, a slack costs what a score that much worse would."""
    formula, terms = piece.details["formula"], piece.terms
    side = np.where(terms.side, terms.side, 1.0)
    target = np.where(terms.side, terms.target, 0.0)
    return {"formula": lambda _, slack: formula(target, target - side * (np.abs(slack) + terms.epsilon))}


def _held(written: Written, count: int) -> Array:
    held = np.full(count, written.cones is not None)
    for piece in written.constraints:
        if (matrix := piece.free.get("slack")) is not None:
            rises, falls = 1.0 * (piece.terms.upper > 0), 1.0 * (piece.terms.lower < 0)
            held |= rises @ (matrix > 0) + falls @ (matrix < 0) > 0
    return held
