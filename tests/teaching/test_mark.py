from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp as sq
from svmqp import kernels

# w = (2/5, 4/5), w₀ = −11/5 and α = (2/5, 0, 2/5).
THREE = sq.hard_margin([[1, 1], [2, 0], [2, 3]], [-1, -1, 1])
SQUARE = sq.hard_margin([[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1])
XOR = sq.hard_margin([[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, -1, -1], kernel=kernels.Polynomial(2))


def notes(problem, **answer):
    marking = sq.mark(problem, **answer)
    assert not marking.correct
    assert not marking
    return " ".join(marking.notes)


@st.composite
def homework(draw):
    """A problem built around its answer: the margins are x₁ = ±1, before a shift, a turn and a stretch.

    Rows face each other in pairs, so any split of their weight between two pairs is optimal.
    """
    whole = st.integers
    height, C = draw(whole(1, 3)), draw(st.sampled_from([None, 2, 5]))
    far = [[side * draw(whole(2, 4)), draw(whole(-3, 3))] for side in [-1, 1] * draw(whole(1, 3))]
    X = np.array([[-1, 0], [1, 0], [-1, height], [1, height], *far])
    a, b = draw(st.sampled_from([(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (-1, 2)]))
    shift = np.array([draw(whole(-3, 3)), draw(whole(-3, 3))])
    y, X, size = np.sign(X[:, 0]), X @ [[a, b], [-b, a]] + shift, a * a + b * b
    share = draw(whole(0, 7)) / 7
    alpha = np.array([share, share, 1 - share, 1 - share] + [0] * len(far)) / (2 * size)
    w = np.array([a, b]) / size
    return (sq.soft_margin(X, y, C=C) if C else sq.hard_margin(X, y)), alpha, w, -w @ shift


@given(homework(), st.integers(2, 4))
def test_every_optimum_is_accepted_and_every_slip_is_named(case, digits):
    problem, alpha, w, w0 = case
    y, is_hard, unit = problem.y, np.isinf(problem.C), np.eye(len(alpha))

    def told(**answer):
        return notes(problem, digits=4, **{name: np.round(value, 4) for name, value in answer.items()})

    key = sq.exact(sq.solve(problem))
    for answer in (alpha, w, w0), (key.alpha, key.w, key.w0):
        a, b, c = (np.round(np.array(part, float), digits) for part in answer)
        marking = sq.mark(problem, alpha=a, w=b, w0=c, digits=digits)
        assert (marking.correct, marking.notes) == (True, ())
    assert "α of row 4 is −0.1, below 0" in told(alpha=alpha - 0.1 * (unit[4] + unit[5]))
    assert "Σαy is 0.1, not 0" in told(alpha=alpha + 0.1 * unit[1])
    assert "w is not Σαyx: entry 2" in told(alpha=alpha, w=w + np.array([0, 0.1]))
    assert "slackness fails in row 4" in told(alpha=alpha + 0.1 * (unit[4] + unit[5]), w=w, w0=w0)
    assert "right boundary at the wrong scale: w is too long" in told(w=3 * w, w0=3 * w0)
    assert "w points the wrong way" in told(w=-w, w0=-w0)
    assert "α is feasible but not optimal" in told(alpha=alpha / 2)
    assert "not α·y" in told(alpha=alpha * y)
    if abs(w0) > 0.01:
        assert "w₀ has the wrong sign" in told(w=w, w0=-w0)
    if is_hard:
        assert "Row 0 does not meet its margin: y·f(x) is 0.5" in told(w=w, w0=w0 + 0.5)
    else:
        assert "α of row 0 is 9, above its limit C" in told(alpha=9 * (unit[0] + unit[1]))
    tilted = 4 * w + 0.1 * np.array([-w[1], w[0]])
    assert "w is feasible but not optimal" in told(w=tilted, w0=-tilted @ problem.X[:2].mean(axis=0))


@given(st.integers(0, 10_000), st.sampled_from(["C", "budget"]), st.integers(1, 2), st.booleans())
def test_rounded_keys_of_overlapping_classes(seed, kind, degree, intercept):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-2, 3, (7, 2)), np.arange(7) % 2
    options = {"kernel": kernels.Polynomial(2) if degree == 2 else kernels.Linear(), "intercept": intercept}
    solution = sq.solve(problem := sq.soft_margin(X, y, C=0.5, **options))
    if kind == "budget" and 0 < (budget := np.ceil(solution.slack.sum() + 1e-6)) < 6:
        solution = sq.solve(problem := sq.slack_budget(X, y, budget=budget, **options))
    key = sq.exact(solution)
    alpha, w = (np.round(np.array(part, float), 3) for part in (key.alpha, key.w))
    for w0 in key.w0_interval:
        assert sq.mark(problem, alpha=alpha, w=w, w0=round(w0, 3)).correct
    assert notes(problem, alpha=alpha + 2 * np.eye(7)[seed % 7] * (1 + alpha.max()))
    assert notes(problem, w=w + 0.002)
    assert notes(problem, w0=key.w0_interval[1] + F(1, 500))


def test_the_right_line_at_the_wrong_scale():
    assert sq.mark(THREE, w=[0.4, 0.8], w0=-2.2)
    halved = notes(THREE, w=[0.2, 0.4], w0=-1.1)
    assert "wrong scale: w is too short" in halved
    assert "Row 0 does not meet its margin: y·f(x) is 0.5, below 1. Likewise rows 1 and 2." in halved
    assert "wrong scale: w is too long" in notes(THREE, w=[1, 2], w0=-5.5)
    assert "y·f(x) is 0.5 with the best w₀" in notes(THREE, alpha=[0.2, 0, 0.2])
    assert "right direction" in notes(THREE, w=[1, 2], w0=-5)


def test_a_rounded_alpha_under_a_large_kernel():
    problem = sq.soft_margin(
        [[1], [2], [4], [5], [6]], [1, 1, -1, -1, 1], C=100, kernel=kernels.Polynomial(2)
    )
    alpha = [0, 2.5, 0, 7.333, 4.833]  # 22/3 and 29/6
    assert sq.mark(problem, alpha=alpha, w=[0, -5.333, 0.667], w0=9)
    assert "is close, but not right to 4 decimals" in notes(problem, alpha=alpha, digits=4)
    assert "α of row 3 is close" in notes(problem, alpha=[0, 2.5, 0, 7.334, 4.833])


def test_each_entry_may_be_optimal_and_the_whole_not():
    assert sq.mark(SQUARE, alpha=[0.5, 0, 0.5, 0])
    assert "feasible but not optimal" in notes(SQUARE, alpha=[0.5, 0, 0, 0.5])
    assert "below 0" in notes(SQUARE, alpha=[0.6, -0.1, 0.6, -0.1])
    capped = sq.soft_margin(SQUARE.X, SQUARE.y, C=0.3)
    assert sq.mark(capped, alpha=[0.3, 0.2, 0.3, 0.2])
    assert "above its limit" in notes(capped, alpha=[0.31, 0.19, 0.31, 0.19])


def test_a_kernel_without_w():
    # Two copies of one row share 1/(1 − e⁻¹) = 1.58198.
    problem = sq.hard_margin([[0], [0], [1]], [0, 0, 1], kernel=kernels.RBF(1))
    assert sq.mark(problem, alpha=[0.582, 1, 1.582], w0=0)
    assert "not optimal" in notes(problem, alpha=[0.5, 1, 1.5])


def test_a_budget_has_many_prices():
    # At w = 1/2 the outer rows are on the margin: C + 2α = 1/4 for any outer α from 0 to C.
    problem = sq.slack_budget([[-2], [-1], [1], [2]], [0, 0, 1, 1], budget=1)
    assert sq.mark(problem, alpha=[0, 0.25, 0.25, 0])
    assert sq.mark(problem, alpha=["1/12"] * 4)
    assert notes(problem, alpha=[0.1, 0.05, 0.05, 0.1])
    assert "The slack adds up to 2.5, above the budget of 1" in notes(problem, w=[0.25], w0=0)


def test_a_budget_of_zero_limits_no_alpha():
    assert sq.mark(sq.slack_budget(SQUARE.X, SQUARE.y, budget=0), alpha=[0.5, 0, 0.5, 0])


def test_keys_fractions_and_text():
    key = sq.exact(solution := sq.solve(XOR))
    assert sq.mark(XOR, key, digits=8)
    assert sq.mark(XOR, w=[0, 0, 0, 0, 0.707, 0])
    assert sq.mark(XOR, w=solution.w[None], alpha=["⅛", "1/8", " 0.125", F(1, 8)])
    assert sq.mark(THREE, w=("2/5", F(4, 5)), w0="−11/5")
    assert not sq.mark(SQUARE, sq.exact(sq.solve(sq.soft_margin(SQUARE.X, SQUARE.y, C=0.1))))
    assert notes(SQUARE, alpha=[1e300, 0, 0, 0], w=[1e300, -1e300], w0=1e300)


def test_a_marking_displays():
    marking = sq.mark(sq.hard_margin([[0], [2]], ["<b>$", "<i>$"]), alpha=[0.5, 0.5], w=[-1])
    assert [line.split() for line in repr(marking).splitlines()[2:4]] == [
        ["α", "✓", "right"],
        ["w", "✗", "wrong"],
    ]
    assert "Not correct to 3 decimals" in marking._repr_html_()
    assert "&lt;i&gt;<span>$</span>" in marking._repr_html_()


@pytest.mark.parametrize(
    ("problem", "answer", "message"),
    [
        (THREE, {}, "needs an answer"),
        (THREE, {"key": [1, 2, 3]}, "by name"),
        (THREE, {"alpha": [1, 2]}, "3 rows"),
        (THREE, {"w": [1, np.nan]}, "w holds nan, which is not one number"),
        (THREE, {"w": [1, None]}, "w holds None, which is not one number"),
        (THREE, {"alpha": ...}, "alpha holds Ellipsis, which is not one number"),
        (THREE, {"alpha": {0: 0.4, 2: 0.4}}, "not one number"),
        (
            sq.hard_margin([[0], [1]], [0, 1], kernel=kernels.Polynomial(2)),
            {"w": [1, 2]},
            r"3 features \(1, x, x²\)",
        ),
        (THREE, {"w": "0.4, 0.8"}, "not one number"),
        (THREE, {"w0": "1½"}, "not one number"),
        (THREE, {"w0": "1/0"}, "not one number"),
        (THREE, {"w0": [1, 2]}, "one number"),
        (THREE, {"w0": 1, "digits": 9}, "at most 8"),
        (sq.slack_budget(THREE.X, THREE.y, budget=1), {"w0": 1, "digits": 6}, "at most 5"),
        (sq.nu_margin(SQUARE.X, SQUARE.y), {"w0": 1}, "use certify"),
        (sq.soft_margin(*sq.datasets.blobs(301)), {"w0": 1}, "at most 300 rows"),
        (sq.hard_margin(THREE.X, THREE.y, kernel=kernels.RBF()), {"w": [1, 2]}, "no finite feature map"),
    ],
)
def test_refusals(problem, answer, message):
    with pytest.raises(sq.InputError, match=message):
        sq.mark(problem, **answer)
