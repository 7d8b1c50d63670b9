"""What is certified is what the user gets: at any offset, and in every field."""

import dataclasses
import warnings

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from svmqp import kernels, losses, penalties
from tests.references import LOSSES, sample

X, Y = sample()
RBF = kernels.RBF(gamma=0.5)
CONIC = losses.Custom(lambda y, f: cp.norm(y - f), task="regression")
SQUARE = losses.Custom(lambda y, f: cp.square(y - f), task="regression")


def far_targets(mean, rows=40):
    """Targets whose offset can be taken off again without rounding."""
    points, y = sample("regression", n=rows)
    return points, (y + mean), (y + mean) - mean


@pytest.mark.parametrize("mean", [1e6, -1e10, 1e14])
@pytest.mark.parametrize(
    ("loss", "rows"),
    [(losses.Squared(), 700), (losses.Squared(), 40), (losses.Absolute(), 40), (SQUARE, 40), (CONIC, 40)],
)
def test_a_large_mean_gives_the_centred_answer_or_a_warning(loss, rows, mean):
    points, far, near = far_targets(mean, rows)
    centred = sq.solve(sq.Problem(points, near, loss=loss, kernel=RBF))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            solution = sq.solve(sq.Problem(points, far, loss=loss, kernel=RBF))
        except sq.SolveError as error:
            solution, caught = error.solution, [error]
    assert solution.certificate.ok != bool(caught)
    if solution.certificate.ok:
        assert solution.objective == pytest.approx(centred.objective, rel=2e-9)
    else:
        assert "subtract their mean" in str(getattr(caught[0], "message", caught[0])).lower()
    assert 1 / solution.margin == pytest.approx(1 / centred.margin, rel=1e-4)


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Absolute(), CONIC])
def test_a_large_mean_does_not_make_w_of_zero_look_good(loss):
    points, far, _ = far_targets(1.7e15)
    assert sq.certify(sq.Problem(points, far, loss=loss), w=np.zeros(3), w0=float(np.median(far))).gap > 0.1


@pytest.mark.parametrize(
    "rule",
    [
        lambda v: cp.multiply(Y, v.scores) >= 1 - v.slack + 0.3 * cp.norm(v.w),
        lambda v: cp.norm(v.slack[Y < 0]) <= 1.0,
        lambda v: cp.sum(v.slack[Y < 0]) <= 1.5,
    ],
)
def test_mu_is_the_multiplier_of_the_slacks_in_the_primal(rule):
    class Plain:
        w, slack = cp.Variable(3), cp.Variable(len(Y))
        scores = X @ w + cp.Variable()

    floor = Plain.slack >= 0
    constraints = [cp.multiply(Y, Plain.scores) >= 1 - Plain.slack, floor, rule(Plain)]
    cp.Problem(cp.Minimize(cp.sum_squares(Plain.w) / 2 + cp.sum(Plain.slack)), constraints).solve("CLARABEL")
    solution = sq.solve(sq.soft_margin(X, Y).subject_to(rule=rule))
    np.testing.assert_allclose(solution.mu, floor.dual_value, atol=1e-3)
    assert solution.mu.min() == 0 and not (solution.mu * solution.slack).any()
    assert not solution.mu[solution.bounded].any() and solution.mu[solution.free].all()


@pytest.mark.parametrize("base", [penalties.Penalty, penalties.Ridge])
def test_a_penalty_of_the_users_own_is_refused(base):
    class Quartic(base):
        def __call__(self, w):
            return np.sum(w**4)

    for state in (
        lambda: sq.Problem(X, Y, penalty=Quartic()),
        lambda: sq.estimators.SVC(penalty=Quartic()).fit(X, Y),
    ):
        with pytest.raises(sq.InputError, match="Quartic.*OfNorm.*minimize"):
            state()


@pytest.mark.parametrize(("base", "options"), [(kernels.Kernel, ()), (kernels.RBF, (0.5,))])
def test_a_kernel_that_overrides_only_its_call_is_refused(base, options):
    class Doubled(base):
        def __call__(self, A, B=None):
            return 2 * RBF(A, B)

    for kernel in (Doubled(*options), RBF + 3 * Doubled(*options)):
        with pytest.raises(sq.InputError, match="Doubled.*kernels.Custom"):
            sq.soft_margin(X, Y, kernel=kernel)
        with pytest.raises(sq.InputError, match="Doubled.*kernels.Custom"):
            sq.Function(kernel)


@pytest.mark.parametrize("base", [losses.Loss, losses.Hinge])
def test_a_loss_that_overrides_only_its_call_is_refused(base):
    class Wider(base):
        task = "classification"

        def __call__(self, y, f):
            return np.maximum(0, 2 - y * f)

    with pytest.raises(sq.InputError, match="Wider.*losses.Custom"):
        sq.Problem(X, Y, loss=Wider())


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss != losses.Logistic()], ids=repr)
def test_a_loss_written_by_hand_has_the_roles_of_the_built_in_one(loss):
    y, weights = sample(loss.task)[1], np.resize([1.0, 0.0, 3.0], len(Y))
    built_in, by_hand = (
        sq.solve(sq.Problem(X, y, loss=each, kernel=RBF, sample_weight=weights))
        for each in (loss, losses.Custom(LOSSES[loss], task=loss.task))
    )
    for field in ("beta", "mu", "free", "bounded", "w0", "objective"):
        np.testing.assert_allclose(
            getattr(by_hand, field), getattr(built_in, field), atol=1e-9, err_msg=field
        )
    assert by_hand.certificate.basis == "independent"


def test_roles_that_are_not_known_are_not_made_up():
    solution = sq.solve(sq.Problem(*sample("regression"), loss=CONIC))
    assert np.isnan(solution.mu).all() and len(solution.support) == 40
    assert len(solution.free) == len(solution.bounded) == 0


def test_the_cvxpy_problem_of_a_program_cannot_be_swapped():
    program = sq.dual(sq.soft_margin([[0], [2]], [0, 1], C=10))
    with pytest.raises(AttributeError):
        program.cvxpy = None
    with pytest.raises(TypeError):
        dataclasses.replace(program, cvxpy=None)


@pytest.mark.parametrize("kind", ["boolean", "integer"])
def test_an_integer_variable_is_named(kind):
    problem = sq.soft_margin(X, Y).subject_to(pick=lambda v: v.w[0] <= cp.Variable(name="on", **{kind: True}))
    with pytest.raises(sq.InputError, match=f"'pick' holds the {kind} variable 'on'.*continuous"):
        sq.solve(problem)


def test_the_multiplier_of_a_matrix_cone_is_a_matrix():
    def cone(w):
        return cp.bmat([[0.5, w[0]], [w[0], 0.5]]) >> 0

    w = cp.Variable(3)
    plain = cone(w)
    loss = cp.sum(LOSSES[losses.Hinge()](Y, X @ w + cp.Variable()))
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), [plain]).solve("CLARABEL")
    multiplier = sq.solve(sq.soft_margin(X, Y).subject_to(cone=lambda v: cone(v.w))).multipliers["cone"]
    assert multiplier.shape == (2, 2)
    np.testing.assert_allclose(multiplier, plain.dual_value, rtol=1e-3)
