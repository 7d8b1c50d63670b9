"""Small problems of one training set, lowered, solved and certified together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp._form.lower import loss_terms
from svmqp._form.rows import RowForm
from svmqp._form.space import Space
from svmqp._form.terms import Terms
from svmqp._gram.validity import hides_curvature
from svmqp._linalg.arrays import EPS, Array
from svmqp._model import Expansion, Weights
from svmqp._optimality.together import certificates_of
from svmqp._solving.predictor import model_from
from svmqp._training.fit import Fit, Job
from svmqp._training.nu import in_libsvm_scale, two_sums
from svmqp._training.training import Training


class _Answer(NamedTuple):
    fit: Fit | None  # where it is certified
    beta: Array  # of each row, as are the products
    products: Array
    offsets: Array


class JobBatch:
    """`space` is that of all the training rows, and `engine` is the one that the method `Batch` chose."""

    def __init__(self, training: Training, space: Space, engine: Any) -> None:
        self._training, self._space, self._engine = training, space, engine

    def solve(self, jobs: Sequence[Job], costs: Sequence[float], tol: float) -> Iterator[list[Any]]:
        """For each C, each job's certified `Fit`, or else the β to go on from, or None."""
        training, template = self._training, self._training.template
        if template._family:
            yield self._solve_nu(jobs, tol)
            return
        rows = [job.rows(training) for job in jobs]
        sides = [training.targets(job.task, own) for job, own in zip(jobs, rows, strict=True)]
        y, weights = map(np.concatenate, zip(*sides, strict=True))
        # A row that is held out only loses its weight, so that each fold starts from the whole answer.
        kept = list(map(Job.kept, jobs, rows))
        weights = weights * np.concatenate(kept)
        beta = np.concatenate(list(map(Job.start, jobs, rows)))
        ends = np.cumsum([0, *map(len, rows)])
        for k, C in enumerate(costs):
            form = RowForm.of_terms(
                loss_terms(template._replace(y=y, _weights=weights, C=C)), template.intercept
            )

            def losses(scores: Array, C: float = C) -> Array:
                return C * weights * template.loss(y, scores)

            answers = self._answers(form, losses, rows, ends, np.zeros((len(jobs), 2)), beta, tol)
            yield [each.fit or each.beta[is_kept] for each, is_kept in zip(answers, kept, strict=True)]
            beta = np.concatenate([each.beta for each in answers])
            if k + 1 < len(costs):  # rows on their bound mostly stay there, and with none nothing moves
                is_held = np.logical_or.reduceat(np.abs(beta) >= form.limit, ends[:-1])
                beta = beta * np.repeat(np.where(is_held, costs[k + 1] / C, 1.0), np.diff(ends))

    def _solve_nu(self, jobs: Sequence[Job], tol: float) -> list[Fit | None]:
        """The offsets are w₀ ∓ ρ, or w₀ ± ε. Neither ρ nor ε may be negative."""
        rows, problems = zip(
            *(self._training.without(job.held_out).problem(job.task) for job in jobs), strict=True
        )
        terms, sums, starts = zip(*map(two_sums, problems), strict=True)
        form = RowForm.of_terms(Terms.stack(terms), 2)
        ends = np.cumsum([0, *map(len, terms)])
        answers = self._answers(
            form,
            lambda scores: np.maximum(*(np.array([form.lower, form.upper]) * (form.target - scores))),
            rows,
            ends,
            np.array(sums),
            np.concatenate(starts),
            tol,
        )
        fits: list[Fit | None] = []
        for problem, (fit, beta, products, (first, second)) in zip(problems, answers, strict=True):
            is_negative = first < second if problem.classes is None else first > second
            # Where w is only round-off, the problem on its own finds the exact 0.
            if fit is None or is_negative or beta @ products <= EPS * fit.certificate.primal:
                fits.append(None)
                continue
            free_scores = (products + first)[(beta > 0) & (beta < problem._costs)]
            model, beta = in_libsvm_scale(problem, fit.model, fit.beta, (second - first) / 2, free_scores)
            fits.append(fit._replace(model=model, beta=beta))
        return fits

    def _answers(
        self,
        form: RowForm,
        losses: Callable[[Array], Array],
        rows: Sequence[Array],
        ends: Array,
        sums: Array,
        start: Array,
        tol: float,
    ) -> list[_Answer]:
        """Problem k has the terms from ends[k] to ends[k + 1], which go through its rows once or twice."""
        template, space = self._training.template, self._space
        counts = np.diff(ends)
        points = np.concatenate(list(map(np.resize, rows, counts)))
        beta, offsets, ws = self._engine.solve(form, points, ends, start, tol)
        betas = [
            part.reshape(-1, len(own)).sum(axis=0)
            for part, own in zip(np.split(beta, ends[1:-1]), rows, strict=True)
        ]
        supports, values = (
            [own[each != 0] for own, each in zip(rows, betas, strict=True)],
            [each[each != 0] for each in betas],
        )
        norms = None
        products: Sequence[Array]
        if space.explicit:
            products, ws, norms = zip(*map(self._over_features, rows, betas, ws or repeat(None)), strict=True)
        else:
            products = self._products(rows, supports, values)
        by_term = np.concatenate(list(map(np.resize, products, counts)))
        certificates = certificates_of(
            form, ends, losses, beta, offsets, sums, by_term, space.lengths[points], norms, tol
        )
        answers = []
        for j, (certificate, support) in enumerate(zip(certificates, supports, strict=True)):
            fit = None
            if certificate and not hides_curvature(space.gram, support, values[j], abs(certificate.primal)):
                expansion: Any = None
                if space.is_mapped or not space.explicit:
                    is_given = template.kernel._is_precomputed
                    centres = np.flatnonzero(betas[j]) if is_given else template.X[support]
                    expansion = Expansion(centres, values[j][:, None])
                terms = Weights(ws[j][:, None], space.columns) if ws else expansion
                model = model_from(
                    template, terms, sum(offsets[j]) / 2, certificate, expansion if ws else None
                )
                fit = Fit(model, rows[j], support, values[j], certificate, 1, None)
            answers.append(_Answer(fit, betas[j], products[j], offsets[j]))
        return answers

    def _over_features(self, rows: Array, beta: Array, w: Array | None) -> tuple[Array, Array, Array]:
        """One problem's scores and w, and its `norms` for `certificates_of`."""
        features = self._space.features
        part = features if len(rows) == features.shape[0] else features[rows]
        pull = beta @ part
        w = pull if w is None else w
        return part @ w, w, np.linalg.norm([w, pull], axis=1)

    def _products(self, rows: Sequence[Array], supports: list[Array], values: list[Array]) -> list[Array]:
        """Each problem's Gβ, by other code than the engine's."""
        source = self._engine.source
        if not isinstance(source, np.ndarray):
            return list(map(source.product, rows, supports, values))
        entries = np.concatenate(values), np.concatenate(supports), np.cumsum([0, *map(len, values)])
        # By columns, each row of the matrix is read once.
        products = sp.csr_array(entries, shape=(len(rows), len(source))).tocsc() @ source
        return [product[own] for product, own in zip(products, rows, strict=True)]
