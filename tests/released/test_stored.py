"""A pickle made today holds kinds and data, and leaves the code free to move."""

import copy
import io
import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest

import svmqp as sq
from svmqp import _migrate, kernels, losses, penalties
from tests.released import analyses, objects
from tests.released.test_released import assert_alike

X, Y = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), [0, 0, 1, 1]


class Watchful(pickle.Unpickler):
    def __init__(self, thing):
        super().__init__(io.BytesIO(pickle.dumps(thing)))
        self.names = set()

    def find_class(self, module, name):
        if module.startswith("svmqp") and not (module == "svmqp.errors" and name in sq.errors.__all__):
            self.names.add(f"{module}.{name}")
        return super().find_class(module, name)


def reopened(thing):
    unpickler = Watchful(thing)
    loaded = unpickler.load()
    assert unpickler.names == {"svmqp._stored.restore"}
    assert type(loaded) is type(thing)
    return loaded


def raised(function):
    with pytest.raises(sq.SvmqpError) as caught:
        function()
    return caught.value


@pytest.mark.filterwarnings("ignore:Scores rebuilt from dual_coef_")
def test_problems_solutions_models_and_estimators_name_only_the_restoring_function():
    for thing, rows in objects.build().values():
        for twin in reopened(thing), copy.deepcopy(thing):
            assert_alike(objects.report(twin, rows), objects.report(thing, rows))


def test_programs_and_analyses_name_only_the_restoring_function():
    for name, thing in analyses.build().items():
        for twin in reopened(thing), copy.deepcopy(thing):
            assert repr(twin) == repr(thing)
            assert_alike(analyses.report(name, twin), analyses.report(name, thing))


def test_the_vocabulary_names_only_the_restoring_function():
    needs = {"Polynomial": [2], "Custom": [objects.huber], "OfNorm": [cp.square]}
    parts = [kernels.RBF(width=2) * kernels.Linear()]
    for module in kernels, losses, penalties:
        for name in set(module.__all__) - {"Kernel", "Loss", "Penalty"}:
            options = {"task": "regression"} if (module, name) == (losses, "Custom") else {}
            parts.append(getattr(module, name)(*needs.get(name, []), **options))
    assert [reopened(part) for part in parts] == parts
    for name in sq.estimators.__all__:
        given = {"state": None} if name.startswith("Formulation") else {}
        copy = reopened(getattr(sq.estimators, name)(tol=1e-7, **given))
        assert repr(copy) == f"{name}({'state=None, ' if given else ''}tol=1e-07)"


def test_what_files_and_keys_carry_names_only_the_restoring_function(tmp_path):
    (tmp_path / "rows.txt").write_text("1 1:1\n-1 2:1\n")
    rows, labels = sq.io.read_data(tmp_path / "rows.txt")
    assert reopened(sq.solve(sq.soft_margin(rows, labels))).predict(reopened(rows)).tolist() == [1, -1]
    key = sq.exact(sq.solve(sq.hard_margin(X, Y, kernel=kernels.Polynomial(2))))
    assert repr(reopened(key.w)) == repr(key.w)
    f = sq.Function()
    f(X)
    loaded = reopened(f)
    assert loaded.w.shape == (2,) and reopened(f.w).shape == (2,)


def test_errors_keep_their_attributes():
    error = raised(lambda: sq.solve(sq.hard_margin(X, Y)))
    assert reopened(error).witness.weights == pytest.approx([0.5] * 4)
    assert str(reopened(error)) == str(error)
    solution = sq.solve(sq.Problem(X, Y, loss=losses.Squared()))
    assert reopened(sq.SolveError("Stuck.", solution=solution)).solution.objective == solution.objective
    error = raised(lambda: solution.alpha)
    assert str(reopened(error)) == str(error)


def test_a_pickle_holds_no_cache():
    problem = sq.soft_margin(*sq.datasets.moons(60), kernel=kernels.RBF(1))
    program, path = sq.dual(problem), sq.regularization_path(problem, C_min=1, C_max=1.1)
    sizes = [len(pickle.dumps(each)) for each in (program, path)]
    sq.solve(program), path.at(1.05), program.cvxpy.solve(solver="OSQP")
    gram = 60 * 60 * 8
    assert sizes[1] == len(pickle.dumps(path)) < gram
    assert len(pickle.dumps(program)) < sizes[0] + gram
    assert reopened(program).cvxpy.value == program.cvxpy.value


class Shifted(kernels.RBF):
    pass


def test_a_subclass_keeps_its_own_name():
    assert repr(pickle.loads(pickle.dumps(Shifted(2.0)))) == "Shifted(gamma=2.0)"


def test_a_later_release_is_named_as_the_cause(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_migrate, "VERSION", _migrate.VERSION + 1)
        newer = pickle.dumps(kernels.Linear())
    for pickled in newer, pickle.dumps(kernels.Linear()).replace(b"Linear", b"Cauchy"):
        with pytest.raises(pickle.UnpicklingError, match="newer svmqp"):
            pickle.loads(pickled)


def test_every_old_name_resolves_in_a_new_process():
    code = """
import pickle
from svmqp._migrate import _OLD_NAMES
for module, kinds in _OLD_NAMES.items():
    for kind in kinds.split():
        assert isinstance(pickle.loads(f"csvmqp.{module}\\n{kind.split('.')[-1]}\\n.".encode()), type)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
