"""What is asked: data, kernel, loss, penalty and constraints. A problem knows no solver."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from svmqp import _inputs
from svmqp._display.objects import ProblemDisplay
from svmqp._gram.validity import check_kernel, checked_gram_matrix
from svmqp._linalg.arrays import EPS, Array, Matrix, frozen
from svmqp._stored import Stored
from svmqp.errors import InputError, _cure
from svmqp.kernels import Kernel, Linear
from svmqp.losses import Absolute, Custom, Hinge, Loss
from svmqp.penalties import ElasticNet, Lasso, OfNorm, Penalty, Ridge

_HINGE, _RIDGE, _LINEAR = Hinge(), Ridge(), Linear()


class Problem(Stored, ProblemDisplay, kind="Problem"):
    """Minimise penalty(w) + Σ Cᵢ loss(yᵢ, f(xᵢ)), where Cᵢ = C · sample weight · class weight.

    A problem is immutable and holds its own copy of the data. For classification `y` is ±1 and `classes`
    holds the user's two labels, the one for +1 last. A hard margin and a slack budget have C = ∞.
    """

    X: Matrix
    y: Array
    classes: Array | None
    feature_names: tuple[str, ...] | None
    loss: Loss
    penalty: Penalty
    kernel: Kernel
    intercept: bool
    C: float
    budget: float | None
    _weights: Array  # sample weight · class weight
    _constraints: tuple[tuple[str, Callable[[Any], Any]], ...]
    _origin: Any  # the layout of the file that X was read from, which its test files must share
    nu: float | None
    _family: str | None
    _lam: tuple[float, float] | None  # λ and n, where C was stated as λ/(2n)
    _is_centred: bool  # whether the Gram matrix is PSD only where Σβ = 0

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        loss: Loss = _HINGE,
        penalty: Penalty = _RIDGE,
        C: float = 1.0,
        kernel: Kernel = _LINEAR,
        intercept: bool = True,
        sample_weight: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        check_vocabulary(loss, penalty, kernel)
        C = _inputs.as_number(C, "C", above=0, cure="For no slack at all, use hard_margin.")
        rows = kernel._rows(X, "X", copy=not kernel._is_precomputed)
        sample_weights = _inputs.as_weights(sample_weight, rows.shape[0])
        if loss.task == "classification":
            classes, targets, weights = _two_classes(y, sample_weights, class_weight)
        elif class_weight is None:
            classes = None
            targets = _inputs.as_targets(y, rows.shape[0])
            weights = sample_weights
        else:
            raise InputError("class_weight has no meaning for a regression loss. Use sample_weight.")
        if not math.isfinite(C * float(weights.max())):
            raise InputError("C times the largest weight overflows. Lower them, or use hard_margin.")
        if kernel._is_precomputed:
            rows = checked_gram_matrix(rows)
        kernel = kernel._given(X, rows)._fitted(rows, sample_weights)
        check_penalty(penalty, kernel, rows)
        intercept = _inputs.as_flag(intercept, "intercept")
        is_centred = check_kernel(kernel, rows, may_centre=intercept)
        self.__dict__.update(
            X=frozen(rows),
            y=frozen(targets),
            classes=classes,
            feature_names=None if kernel._is_precomputed else _inputs.column_names(X),
            loss=loss,
            penalty=penalty,
            kernel=kernel,
            intercept=intercept,
            _is_centred=is_centred,
            C=C,
            budget=None,
            nu=None,
            _family=None,
            _lam=None,
            _weights=frozen(weights),
            _constraints=(),
            _origin=getattr(X, "_origin", None),
        )

    def subject_to(self, **constraints: Callable[[Any], Any]) -> Problem:
        """A new problem with more named constraints.

        Each is a function of `v` that returns a CVXPY constraint or a list of them, on `v.w`, `v.w0`,
        `v.norm` (‖w‖), `v.slack`, `v.scores` (f on the training rows) or `v.f(Z)` (f at other points).
        `v.X` and `v.y` are the rows and targets being fitted.
        """
        if self._is_centred and constraints:  # they can free Σβ
            check_kernel(self.kernel, self.X)
        for name, function in constraints.items():
            if not callable(function):
                raise InputError(
                    f"The constraint {name!r} must be a function, as in {name}=lambda v: v.w >= 0."
                )
            if name in dict(self._constraints):
                raise InputError(f"The problem already has a constraint named {name!r}. Choose another name.")
        return self._replace(_constraints=self._constraints + tuple(constraints.items()))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A problem is immutable. Build a new one with another {name}.")

    def _replace(self, **changes: Any) -> Problem:
        """A variant that shares the data, and is not validated again."""
        variant = copy.copy(self)
        variant.__dict__.update({"_lam": None} | changes if "C" in changes else changes)
        return variant

    @property
    def _kind(self) -> str:
        """The key of its lowering and its statement. It is "soft" for any loss at a given C."""
        return self._family or (
            "budget" if self.budget is not None else "hard" if math.isinf(self.C) else "soft"
        )

    @property
    def _is_sum_over_support(self) -> bool:
        """Whether w is sure to be Σβᵢφ(xᵢ) over the support vectors, and no other point has a say."""
        return type(self.penalty) is Ridge and not (self._constraints or isinstance(self.loss, Custom))

    @property
    def _is_textbook(self) -> bool:
        """Whether it is the hard, soft or budget problem as it stands in a textbook."""
        return self._is_sum_over_support and type(self.loss) is Hinge and not self._family

    @property
    def _level(self) -> float:
        """The value of yf on the margin, unless that is a variable."""
        return 0.0 if self._family == "one_class" else 1.0

    @property
    def _costs(self) -> Array:
        """Cᵢ. A row of zero weight costs nothing even at C = ∞."""
        return np.where(self._weights, self.C, 0.0) * self._weights


def hard_margin(X: Any, y: Any, *, kernel: Kernel = _LINEAR, intercept: bool = True) -> Problem:
    """Minimise ½‖w‖² with yᵢf(xᵢ) ≥ 1."""
    return Problem(X, y, kernel=kernel, intercept=intercept)._replace(C=math.inf)


def soft_margin(
    X: Any,
    y: Any,
    *,
    C: float | None = None,
    lam: float | None = None,
    kernel: Kernel = _LINEAR,
    intercept: bool = True,
    sample_weight: Any = None,
    class_weight: Mapping[Any, float] | str | None = None,
) -> Problem:
    """Minimise ½‖w‖² + Σ Cᵢξᵢ with yᵢf(xᵢ) ≥ 1 − ξᵢ and ξ ≥ 0.

    C is 1 unless given. `lam` means C = lam / (2n), where n is the sum of the sample weights.
    """
    if C is not None and lam is not None:
        raise InputError("Give C or lam, not both: lam means C = lam / (2n).")
    problem = Problem(
        X,
        y,
        C=1.0 if C is None else C,
        kernel=kernel,
        intercept=intercept,
        sample_weight=sample_weight,
        class_weight=class_weight,
    )
    if lam is None:
        return problem
    total = float(_inputs.as_weights(sample_weight, len(problem.y)).sum())
    lam = _inputs.as_number(lam, "lam", above=0)
    return problem._replace(C=lam / (2 * total), _lam=(lam, total))


def slack_budget(
    X: Any, y: Any, *, budget: float, kernel: Kernel = _LINEAR, intercept: bool = True
) -> Problem:
    """Minimise ½‖w‖² with yᵢf(xᵢ) ≥ 1 − ξᵢ, ξ ≥ 0 and Σξ ≤ budget."""
    budget = _inputs.as_number(budget, "budget", at_least=0)
    return hard_margin(X, y, kernel=kernel, intercept=intercept)._replace(budget=budget)


def nu_margin(
    X: Any,
    y: Any,
    *,
    nu: float = 0.5,
    kernel: Kernel = _LINEAR,
    intercept: bool = True,
    sample_weight: Any = None,
) -> Problem:
    """Minimise ½‖w‖² − νρ + Σξᵢ/n with yᵢf(xᵢ) ≥ ρ − ξᵢ, ξ ≥ 0 and ρ ≥ 0.

    At most the share ν of the rows is inside the margin, and at least that share are support vectors.
    """
    problem = Problem(X, y, kernel=kernel, intercept=intercept, sample_weight=sample_weight)
    return with_nu(problem, "nu_margin", nu)


def nu_regression(
    X: Any,
    y: Any,
    *,
    nu: float = 0.5,
    C: float = 1.0,
    kernel: Kernel = _LINEAR,
    intercept: bool = True,
    sample_weight: Any = None,
) -> Problem:
    """Minimise ½‖w‖² + C(νnε + Σξᵢ) with |yᵢ − f(xᵢ)| ≤ ε + ξᵢ, ξ ≥ 0 and ε ≥ 0.

    At most the share ν of the rows is outside the tube, and at least that share are support vectors.
    """
    problem = Problem(
        X, y, loss=Absolute(), C=C, kernel=kernel, intercept=intercept, sample_weight=sample_weight
    )
    return with_nu(problem, "nu_regression", nu)


def one_class(X: Any, *, nu: float = 0.5, kernel: Kernel = _LINEAR, sample_weight: Any = None) -> Problem:
    """Minimise ½‖w‖² − ρ + Σξᵢ/(νn) with ⟨w, φ(xᵢ)⟩ ≥ ρ − ξᵢ and ξ ≥ 0.

    Its model has w₀ = −ρ, and predicts +1 inside and −1 outside, where at most the share ν of the rows is.
    """
    check_vocabulary(kernel=kernel)
    ones = np.ones(kernel._rows(X, "X", copy=False).shape[0])
    problem = Problem(X, ones, loss=Absolute(), kernel=kernel, sample_weight=sample_weight)
    return with_nu(problem, "one_class", nu)


def with_nu(problem: Problem, family: str, nu: object) -> Problem:
    """The ν problem of this family on the same rows. Where its C is not free, the weights' sum sets it."""
    if not 0 < (nu := _inputs.as_number(nu, "nu")) <= 1:
        raise InputError(f"nu is a share of the rows, so it must be above 0 and at most 1, but it is {nu:g}.")
    total = float(problem._weights.sum())
    problem = problem._replace(nu=nu, _family=family)
    if family == "one_class":
        if problem._is_centred:  # its Σβ is 1
            check_kernel(problem.kernel, problem.X)
        return problem._replace(loss=_HINGE, C=1 / (nu * total), classes=frozen(np.array([-1, 1])))
    if family == "nu_regression":
        return problem
    if nu > (largest := largest_nu(problem)) * (1 + 4 * EPS):
        sizes = np.bincount(problem.y > 0, problem._weights)
        raise InputError(
            f"nu = {nu:g} is too large for classes of the sizes {sizes[0]:g} and {sizes[1]:g}: the objective "
            f"falls without limit. The largest nu that works is {largest!r}, twice the smaller share."
        )
    return problem._replace(C=1 / total)


def largest_nu(problem: Problem) -> float:
    """Of `nu_margin` on these rows."""
    sizes = np.bincount(problem.y > 0, problem._weights, 2)
    return float(2 * sizes.min() / sizes.sum()) if problem.intercept else 1.0


def check_penalty(penalty: Penalty, kernel: Kernel, rows: Matrix) -> None:
    if penalty._l1 and kernel._dimension(rows) == math.inf:
        cure = _cure(
            "explicit features",
            "The representer theorem does not apply, because ‖w‖₁ is not a function of ‖w‖. Use Ridge(), "
            "or an explicit feature map with the linear kernel: Polynomial(p).features(X), or "
            "scikit-learn's Nystroem for an approximate RBF map.",
        )
        raise InputError(
            f"{penalty!r} needs the coordinates of w, and {kernel!r} has no finite feature map. " + cure
        )


def check_vocabulary(loss: object = _HINGE, penalty: object = _RIDGE, kernel: object = _LINEAR) -> None:
    for name, value, kind, example in (
        ("loss", loss, Loss, "losses.Hinge()"),
        ("penalty", penalty, Penalty, "penalties.Ridge()"),
        ("kernel", kernel, Kernel, "kernels.RBF()"),
    ):
        if not isinstance(value, kind) or type(value) is kind:
            raise InputError(f"{name} must be an object such as svmqp.{example}, but it is {value!r}.")
    # Nothing reads a formula from a penalty, so any other would quietly be solved as one of these.
    if type(penalty) not in (Ridge, Lasso, ElasticNet, OfNorm):
        raise InputError(
            f"{type(penalty).__name__} is a penalty of your own, whose formula svmqp cannot read. Write it "
            "as penalties.OfNorm(function) if it depends on ‖w‖ alone, and otherwise with svmqp.minimize."
        )
    _check_formula_is_read(loss, "_row", "losses.Custom(function, task=...)")
    _check_formula_is_read(kernel, "_block", "kernels.Custom(function)")


def _check_formula_is_read(value: object, member: str, cure: str) -> None:
    """Solvers read `member`, so a subclass that changes only `__call__` would be solved as its base."""
    for kind in type(value).__mro__:
        if member in vars(kind) or kind.__module__.startswith("svmqp."):
            break
        if "__call__" in vars(kind):
            raise InputError(
                f"{kind.__name__} has its formula in __call__, which no solver reads. Write it as {cure}."
            )
    if type(value).__module__.startswith("svmqp."):
        for part in vars(value).values():
            if isinstance(part, Kernel):  # of a sum, a product or a multiple
                _check_formula_is_read(part, member, cure)


def _two_classes(y: Any, sample_weights: Array, class_weight: Any) -> tuple[Array, Array, Array]:
    classes, codes = _inputs.as_labels(y, len(sample_weights))
    if len(classes) > 2:
        shown = ", ".join(map(repr, classes[:6].tolist())) + (", …" if len(classes) > 6 else "")
        raise InputError(
            f"y has {len(classes)} classes ({shown}), and a problem takes two. For more than two classes use "
            + _cure("many classes", "svmqp.estimators.SVC or svmqp.select")
            + "; for numeric targets, a regression loss."
        )
    weights = sample_weights * _inputs.class_factors(class_weight, classes, codes, sample_weights)[codes]
    _inputs.weighted_classes(classes, codes, weights)
    return frozen(classes), 2.0 * codes - 1.0, weights
