"""Small problems of one training set, lowered, solved and certified together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from svmqp._form.lower import loss_terms
from svmqp._form.rows import RowForm
from svmqp._gram.matrix import Gram
from svmqp._gram.validity import hides_curvature
from svmqp._linalg.arrays import Array
from svmqp._model import Expansion, Weights
from svmqp._optimality.together import certificates_of
from svmqp._solving.predictor import model_from
from svmqp._training.fit import Fit, Job
from svmqp._training.training import Training

if TYPE_CHECKING:
    from svmqp._compiled.tiles import Tiles
    from svmqp._methods.kernel.small import SmallEngine
    from svmqp._methods.plain_smo import PlainEngine


class Batch:
    """`source` is the whole Gram matrix, or computes its entries. With `features`, the models hold w."""

    def __init__(
        self,
        training: Training,
        source: Array | Tiles,
        features: Array | None,
        engine: SmallEngine | PlainEngine,
    ) -> None:
        self._engine = engine
        self._training, self._source, self._features = training, source, features
        stored = source if isinstance(source, np.ndarray) else None
        self._gram = Gram(training.template.kernel, training.template.X, stored)
        self._lengths = np.sqrt(np.maximum(self._gram.diagonal, 0.0))

    def solve(self, jobs: Sequence[Job], costs: Sequence[float], tol: float) -> Iterator[list[Fit | Array]]:
        """For each C, each job's certified answer, or else the β to go on from."""
        training, template = self._training, self._training.template
        rows = [job.rows(training) for job in jobs]
        points, ends = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        parts = [slice(*pair) for pair in pairwise(ends.tolist())]
        sides = [training.targets(job.task, own) for job, own in zip(jobs, rows, strict=True)]
        y, weights = map(np.concatenate, zip(*sides, strict=True))
        # A row that is held out only loses its weight, so that the folds can share their columns.
        is_kept = np.concatenate([job.kept(own) for job, own in zip(jobs, rows, strict=True)])
        weights = weights * is_kept
        beta = np.concatenate([job.start(own) for job, own in zip(jobs, rows, strict=True)])
        for k, C in enumerate(costs):
            problem = template._replace(y=y, _weights=weights, C=C)
            form = RowForm.of_terms(loss_terms(problem), template.intercept)
            beta, intercepts = self._engine.solve(form, points, ends, beta, tol)
            used = [beta[part].nonzero()[0] for part in parts]
            supports = [own[each] for own, each in zip(rows, used, strict=True)]
            values = [beta[part][each] for part, each in zip(parts, used, strict=True)]
            products, ws = self._products(rows, supports, values)
            certificates = certificates_of(
                form,
                ends,
                lambda scores, C=C: C * weights * template.loss(y, scores),  # type: ignore[misc]
                beta,
                intercepts,
                np.concatenate(products),
                self._lengths[points],
                tol,
            )
            answers: list[Fit | Array] = []
            for j, (certificate, support) in enumerate(zip(certificates, supports, strict=True)):
                if certificate is None or hides_curvature(self._gram, support, values[j], certificate.primal):
                    answers.append(beta[parts[j]][is_kept[parts[j]]])
                    continue
                centres = used[j] if template.kernel._is_precomputed else template.X[support]
                expansion = Expansion(centres, values[j][:, None])
                terms = Weights(ws[j][:, None]) if ws else expansion
                for_export = expansion if ws and self._features is not template.X else None
                model = model_from(template, terms, intercepts[j], certificate, for_export)
                answers.append(Fit(model, rows[j], support, values[j], certificate, 1, None))
            yield answers
            if k + 1 < len(costs):  # rows on their bound mostly stay there, and with none nothing moves
                is_held = np.logical_or.reduceat(np.abs(beta) >= form.limit, ends[:-1])
                beta = beta * np.repeat(np.where(is_held, costs[k + 1] / C, 1.0), np.diff(ends))

    def _products(
        self, rows: list[Array], supports: list[Array], values: list[Array]
    ) -> tuple[list[Array], list[Array]]:
        """Each problem's Gβ, by other code than the engine's, and each w if there are features."""
        source, features = self._source, self._features
        if features is not None:
            ws = [beta @ features[support] for support, beta in zip(supports, values, strict=True)]
            return [features[own] @ w for own, w in zip(rows, ws, strict=True)], ws
        if not isinstance(source, np.ndarray):
            return [
                source.product(own, support, beta) if len(beta) else np.zeros(len(own))
                for own, support, beta in zip(rows, supports, values, strict=True)
            ], []
        entries = np.concatenate(values), np.concatenate(supports), np.cumsum([0, *map(len, values)])
        products = (
            sp.csr_array(entries, shape=(len(rows), len(source))).tocsc() @ source
        )  # reads each row once
        return [product[own] for product, own in zip(products, rows, strict=True)], []
