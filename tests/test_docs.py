"""The code in the README and the docs runs, and the recipes solve what they say."""

import re
import shlex
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from svmqp._cli import main
from svmqp._display.statements import KINDS
from svmqp._form.lower import LOWERINGS
from tests.references import optimum, root

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTIONAL = {"dask": "dask.distributed", "Playground": "anywidget"}


def blocks(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_page(page, with_cluster=False):
    names = {"__name__": "docs"}
    for language, code in blocks(page):
        if "dask" in code and not with_cluster:
            continue
        for word, module in OPTIONAL.items():
            if word in code:
                pytest.importorskip(module)
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        for line in code.splitlines() if language == "console" else ():
            assert main(shlex.split(line)[1:]) == 0, line
    return names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with patch.dict(KINDS), patch.dict(LOWERINGS):  # a page adds a formulation
        run_page(page)


@pytest.mark.servers
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any("dask" in code for _, code in blocks(page))],
    ids=lambda page: page.name,
)
def test_code_runs_with_its_cluster(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page, with_cluster=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.fixture(scope="module")
def recipes():
    return run_page(ROOT / "docs" / "recipes.md")


def linear_recipe(names, name, loosened):
    X, y = names["X"], np.where(names["y"] == "malignant", 1, -1)
    w, w0, t = cp.Variable(X.shape[1]), cp.Variable(), loosened
    f, group = X @ w + w0, 1.0 * (X[:, 1] > 0)
    noise = 0.3 * cp.norm(w) - t if name == "noise" else 0
    covariance = group @ f / len(y) - group.mean() * cp.sum(f) / len(y)
    limits = {
        "signs": [w >= -t, w <= 0.8],
        "cap": [w >= 0, w <= 0.8 + t],
        "parity": [cp.abs(covariance) <= 0.1 + t],
    }
    loss = cp.sum(cp.pos(1 - cp.multiply(y, f) + noise))
    return optimum(cp.sum_squares(w) / 2 + loss, limits.get(name, []))


def monotone_recipe(names, _, loosened):
    points = np.vstack([names["dose"], names["grid"]])
    features = root(np.exp(-2 * cdist(points, points) ** 2))
    w = cp.Variable(features.shape[1])
    f = features @ w + cp.Variable()
    loss = cp.sum_squares(names["response"] - f[:60])
    return optimum(cp.sum_squares(w) / 2 + 5 * loss, [f[61:] >= f[60:-1] - loosened])


@pytest.mark.parametrize(
    ("recipe", "name", "by_hand"),
    [
        ("bounded", "signs", linear_recipe),
        ("bounded", "cap", linear_recipe),
        ("fair", "parity", linear_recipe),
        ("robust", "noise", linear_recipe),
        ("monotone", "rising", monotone_recipe),
    ],
)
def test_a_constrained_recipe_and_its_multiplier(recipes, recipe, name, by_hand):
    solution, step = recipes[recipe], 1e-3
    tighter, objective, looser = (by_hand(recipes, name, t) for t in (-step, 0, step))
    assert solution.objective == pytest.approx(objective, rel=1e-8)
    assert (
        0 < (objective - looser) / step <= np.sum(solution.multipliers[name]) <= (tighter - objective) / step
    )


def test_the_quantile_recipe(recipes):
    features = root(np.exp(-0.5 * cdist(recipes["dose"], recipes["dose"]) ** 2))
    w = cp.Variable(features.shape[1])
    error = recipes["response"] - features @ w - cp.Variable()
    expected = optimum(cp.sum_squares(w) / 2 + 5 * cp.sum(0.5 * cp.abs(error) + 0.4 * error))
    assert recipes["quantile"].objective == pytest.approx(expected, rel=1e-8)


def test_the_string_recipe(recipes):
    counts = [Counter(word[i : i + 2] for i in range(len(word) - 1)) for word in recipes["words"]]
    features = np.array([[count[pair] for pair in sorted(set().union(*counts))] for count in counts])
    w = cp.Variable(features.shape[1])
    loss = cp.sum(cp.pos(1 - cp.multiply(np.repeat([1, -1], 4), features @ w + cp.Variable())))
    assert recipes["strings"].objective == pytest.approx(optimum(cp.sum_squares(w) / 2 + 10 * loss), rel=1e-8)
