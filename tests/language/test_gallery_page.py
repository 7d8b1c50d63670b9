"""The gallery page's own code, against each textbook's slack form in plain CVXPY over a root of G."""

import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import svmqp as sq
from tests.references import optimum, root, solved_alone

PAGE = (Path(__file__).parents[2] / "docs" / "gallery.md").read_text("utf-8")
SETUP = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]
ENTRIES = dict(re.findall(r"^### (.*?)\n.*?```python\n(.*?)```", PAGE, re.M | re.S))
X, Y = sq.datasets.moons(40, noise=0.3)
GRADE = (X.sum(axis=1) >= -0.5).astype(int) + (X.sum(axis=1) >= 0.5)
NEW, N, C = sq.datasets.moons(10, noise=0.3, seed=1)[0], 40, 2.0


def coordinates(*sets, gamma=1.0):
    """Of each set of rows, in one RBF feature space."""
    points = np.vstack(sets)
    features = root(np.exp(-gamma * cdist(points, points, "sqeuclidean")))
    return np.split(features, np.cumsum([len(each) for each in sets])[:-1])


def unknowns(features):
    return cp.Variable(features.shape[1]), cp.Variable(), cp.Variable(N, nonneg=True)


def powers(rows):
    return np.hstack([rows, rows**2, rows**3])


F, F_NEW = coordinates(X, NEW)


# Each gives its objective, its constraints, and its scores on the new rows.
def nu_svm():
    (w, b, xi), rho = unknowns(F), cp.Variable()
    constraints = [np.diag(Y) @ (F @ w + b) + xi >= rho, rho >= 0]
    return cp.sum_squares(w) / 2 - 0.43 * rho + cp.sum(xi) / N, constraints, F_NEW @ w + b


def one_class():
    w, rho, xi = unknowns(F)
    return cp.sum_squares(w) / 2 + cp.sum(xi) / (0.23 * N) - rho, [F @ w >= rho - xi], F_NEW @ w


def svdd():
    points = np.vstack([X, NEW])
    features = root((1 + points @ points.T) ** 2)
    centre, squared_radius, xi = unknowns(features)
    inside = [cp.sum_squares(features[i] - centre) <= squared_radius + xi[i] for i in range(N)]
    return squared_radius + 0.15 * cp.sum(xi), inside, features[N:] @ centre


def least_squares():
    w, b, _ = unknowns(F)
    return cp.sum_squares(w) / 2 + C / 2 * cp.sum_squares(Y - F @ w - b), [], F_NEW @ w + b


def ranking():
    differences = np.array([F[i] - F[j] for i in range(N) for j in range(N) if GRADE[i] - GRADE[j] == 1])
    w, xi = cp.Variable(F.shape[1]), cp.Variable(len(differences), nonneg=True)
    return cp.sum_squares(w) / 2 + C * cp.sum(xi), [differences @ w >= 1 - xi], F_NEW @ w


def ordinal():
    w, b, xi = cp.Variable(F.shape[1]), cp.Variable(2), cp.Variable((N, 2), nonneg=True)
    lower = [F[k >= GRADE] @ w - b[k] <= -1 + xi[k >= GRADE, k] for k in range(2)]
    upper = [F[k < GRADE] @ w - b[k] >= 1 - xi[k < GRADE, k] for k in range(2)]
    return cp.sum_squares(w) / 2 + C * cp.sum(xi), lower + upper, F_NEW @ w


def universum():
    train, between, new = coordinates(X, (X[Y > 0][:8] + X[Y < 0][:8]) / 2, NEW)
    (w, b, xi), psi = unknowns(train), cp.Variable((2, 8), nonneg=True)
    constraints = [np.diag(Y) @ (train @ w + b) >= 1 - xi]
    constraints += [between @ w + b <= 0.1 + psi[0], between @ w + b >= -0.1 - psi[1]]
    return cp.sum_squares(w) / 2 + C * cp.sum(xi) + cp.sum(psi), constraints, new @ w + b


def svm_plus():
    (star,) = coordinates(X - sq.datasets.moons(N, noise=0)[0], gamma=5)
    (w, b, xi), (v, d, _) = unknowns(F), unknowns(star)
    constraints = [np.diag(Y) @ (F @ w + b) >= 1 - xi, xi == star @ v + d]
    return (cp.sum_squares(w) + 0.1 * cp.sum_squares(v)) / 2 + C * cp.sum(xi), constraints, F_NEW @ w + b


def many_classes(slacks, b):
    W = cp.Variable((F.shape[1], 3))
    constraints = [
        F[own == GRADE] @ (W[:, own] - W[:, k]) + b[own] - b[k] >= 1 - slacks[k][own == GRADE]
        for own in range(3)
        for k in range(3)
        if k != own
    ]
    return cp.sum_squares(W) / 2, constraints, F_NEW @ W + cp.vstack([b] * len(NEW))


def weston_watkins():
    xi = cp.Variable((3, N), nonneg=True)
    penalty, constraints, scores = many_classes(xi, cp.Variable(3))
    return penalty + C * cp.sum(xi), constraints, scores


def crammer_singer():
    xi = cp.Variable(N, nonneg=True)
    penalty, constraints, scores = many_classes([xi] * 3, np.zeros(3))
    return penalty + C * cp.sum(xi), constraints, scores


def distance_weighted():
    (w, b, xi), rho, sigma = unknowns(F), cp.Variable(N), cp.Variable(N)
    cones = [cp.SOC(rho, cp.vstack([sigma, np.ones(N)])), cp.SOC(cp.Constant(1), w)]  # ρ + σ ≥ 1/(ρ − σ)
    distances = rho - sigma == np.diag(Y) @ (F @ w + b) + xi
    return cp.sum(rho + sigma) + 20 * cp.sum(xi), [*cones, distances], F_NEW @ w + b


def group_lasso():
    (w, b, xi), t = unknowns(powers(X)), cp.Variable(3)
    cones = [cp.SOC(t[k], w[2 * k : 2 * k + 2]) for k in range(3)]
    margins = np.diag(Y) @ (powers(X) @ w + b) >= 1 - xi
    return cp.sum(xi) + 3 * cp.sum(t), [*cones, margins], powers(NEW) @ w + b


def robust():
    (w, b, xi), t = unknowns(F), cp.Variable()
    margins = np.diag(Y) @ (F @ w + b) >= 1 - xi + (0.06 + 0.04 * Y) * t
    return cp.sum_squares(w) / 2 + C * cp.sum(xi), [margins, cp.SOC(t, w)], F_NEW @ w + b


KERNEL_WEIGHTS = cp.Variable(3, nonneg=True)


def multiple_kernels():
    """With the kernels' weights as variables."""
    spaces = [np.vstack(coordinates(X, NEW, gamma=gamma)) for gamma in (1, 10, 0.01)]
    ws, (_, b, xi) = [cp.Variable(each.shape[1]) for each in spaces], unknowns(F)
    scores = sum(features @ w for features, w in zip(spaces, ws, strict=True)) + b
    t = cp.Variable(3)  # each at least ‖wₘ‖²/dₘ
    constraints = [np.diag(Y) @ scores[:N] >= 1 - xi, cp.sum(KERNEL_WEIGHTS) == 1]
    for w, bound, d in zip(ws, t, KERNEL_WEIGHTS, strict=True):
        constraints.append(cp.SOC(bound + d, cp.hstack([2 * w, bound - d])))
    return cp.sum(t) / 2 + C * cp.sum(xi), constraints, scores[N:]


def wasserstein():
    (w, b, xi), price = unknowns(F), cp.Variable()
    margins = np.diag(Y) @ (F @ w + b)
    constraints = [1 - margins <= xi, 1 + margins - 0.5 * price <= xi, cp.SOC(price, w)]
    return 0.01 * price + cp.sum(xi) / N, constraints, F_NEW @ w + b


def minimax_probability():
    """Over the roots of the two covariance matrices."""
    w, classes = cp.Variable(2), [X[side == Y] for side in (1, -1)]
    spreads = [cp.norm(np.linalg.cholesky(np.cov(rows.T, bias=True)).T @ w) for rows in classes]
    return sum(spreads), [(classes[0].mean(axis=0) - classes[1].mean(axis=0)) @ w == 1], NEW @ w


def top_k():
    (w, b, xi), level = unknowns(F), cp.Variable(nonneg=True)
    margins = np.diag(Y) @ (F @ w + b) >= 1 - level - xi
    return cp.sum_squares(w) / 2 + C * (15 * level + cp.sum(xi)), [margins], F_NEW @ w + b


def softmax():
    W, b, t = cp.Variable((F.shape[1], 3)), cp.Variable(3), cp.Variable(N)
    normalised = sum(cp.exp(F @ W[:, k] + b[k] - t) for k in range(3)) <= 1
    own = sum(cp.sum(F[k == GRADE] @ W[:, k] + b[k]) for k in range(3))
    return cp.sum_squares(W) / 2 + C * (cp.sum(t) - own), [normalised], F_NEW @ W + cp.vstack([b] * len(NEW))


def support_matrix():
    """With the nuclear norm as a semidefinite program."""
    (w, b, xi), Z = unknowns(powers(X)), cp.Variable((5, 5), PSD=True)
    constraints = [Z[:3, 3:] == cp.reshape(w, (3, 2), order="C"), np.diag(Y) @ (powers(X) @ w + b) >= 1 - xi]
    return cp.sum_squares(w) / 2 + 3 * cp.trace(Z) / 2 + C * cp.sum(xi), constraints, powers(NEW) @ w + b


def one_norm():
    (up, down), b, xi = cp.Variable((2, N), nonneg=True), cp.Variable(), cp.Variable(N, nonneg=True)
    margins = np.diag(Y) @ (F @ F.T @ (up - down) + b) >= 1 - xi
    return cp.sum(up + down) + C * cp.sum(xi), [margins], F_NEW @ F.T @ (up - down) + b


TEXTBOOK = {
    "ν-SVM": nu_svm,
    "One-class": one_class,
    "SVDD": svdd,
    "Least-squares SVM": least_squares,
    "Ranking": ranking,
    "Ordinal": ordinal,
    "Universum": universum,
    "SVM+": svm_plus,
    "Weston–Watkins": weston_watkins,
    "Crammer–Singer": crammer_singer,
    "The k largest losses": top_k,
    "1-norm kernel SVM": one_norm,
    "Distance-weighted discrimination": distance_weighted,
    "Group lasso": group_lasso,
    "Robust kernel SVM": robust,
    "Multiple kernel learning": multiple_kernels,
    "Wasserstein SVM": wasserstein,
    "Minimax probability machine": minimax_probability,
    "Softmax": softmax,
    "Support matrix machine": support_matrix,
}


def test_every_entry_is_compared():
    assert list(ENTRIES) == list(TEXTBOOK)


@pytest.mark.parametrize("title", TEXTBOOK, ids=[each.__name__ for each in TEXTBOOK.values()])
def test_an_entry_is_the_textbooks_program(title):
    exec(SETUP + ENTRIES[title], names := {})
    ours, (objective, constraints, scores) = names["optimum"], TEXTBOOK[title]()
    expected, theirs = optimum(objective, constraints), scores.value
    assert ours.certificate.ok
    assert ours.objective == pytest.approx(expected, rel=1e-8)

    rows = powers(NEW) if "wide" in names else F_NEW @ F.T if "similarities" in names else NEW
    predicted = sum(ours.model(f).decision_function(rows) for f in names.get("parts") or [names["f"]])
    if title in ("Weston–Watkins", "Softmax"):  # the same number may be added to every intercept
        predicted, theirs = np.diff(predicted), np.diff(theirs)
    np.testing.assert_allclose(predicted, theirs, atol=1e-4 * np.abs(theirs).max())

    assert ours.certificate.basis == "independent"
    assert solved_alone(sq.dual(ours.formulation)) == pytest.approx(expected, rel=1e-6)
    if "weights" in names:
        assert np.count_nonzero(KERNEL_WEIGHTS.value > 0.01) == 2
        np.testing.assert_allclose(names["weights"], KERNEL_WEIGHTS.value, atol=1e-4)
