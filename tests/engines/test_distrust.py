"""No answer depends on numba, its cache or its compiler being in order."""

import ast
import gc
import inspect
import shutil
import time
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.sparse as sp

import svmqp as sq
from svmqp._compiled import internals, tiles
from svmqp._compiled.jit import loop
from svmqp._compiled.store import Store
from svmqp._gram import tiled
from svmqp._gram.tiled import Tiled
from svmqp._watch import Watch, off_the_clock
from svmqp.kernels import RBF, Laplacian
from tests.engines import reference
from tests.engines.problems import gap, make
from tests.engines.processes import ROOT, python

ROUTES = [
    (manhattan, rows, centres, dtype)
    for manhattan, centres in [(False, np.array), (False, sp.csr_array), (True, np.array)]
    for rows in (np.array, sp.csr_array)
    for dtype in (np.float64, np.float32)
] + [
    ("power", rows, centres, np.float64)
    for rows in (np.array, sp.csr_array)
    for centres in (np.array, sp.csr_array)
]


def is_used(manhattan, rows, centres, dtype):
    return (
        Tiled(
            rows(np.eye(2)), centres(np.eye(2)), 1.0, manhattan is True, 2 * (manhattan == "power")
        ).compiled(dtype)
        is not None
    )


@pytest.fixture
def spoil(monkeypatch):
    """Pass what the compiled kernel writes through `fault(out, arguments)`."""
    evaluate = tiles.evaluate
    signature = inspect.signature(evaluate.func.py_func)

    def install(fault):
        def spoiled(*arguments):
            evaluate(*arguments)
            fault(arguments[-1], signature.bind(*arguments).arguments | arguments[0]._asdict())

        monkeypatch.setattr(tiles, "evaluate", spoiled)
        tiled._works.cache_clear()

    yield install
    tiled._works.cache_clear()


def test_every_route_of_the_real_kernel_is_used():
    assert all(is_used(*route) for route in ROUTES)


@pytest.mark.parametrize("route", ROUTES)
def test_a_fault_in_one_route_closes_that_route_alone(route, spoil):
    manhattan, rows, centres, dtype = route
    spoiled = manhattan, rows is np.array, centres is np.array, dtype

    def fault(out, given):
        if (
            "power" if given["degree"] else given["manhattan"],
            given["X"].is_dense,
            given["Z"].is_dense,
            out.dtype,
        ) == spoiled:
            out *= 1 + 100 * np.finfo(dtype).eps

    spoil(fault)
    assert [each for each in ROUTES if not is_used(*each)] == [route]


FAULTS = {
    "last entry": lambda out, given: out.put(-1, out.flat[-1] + 1e-9),
    "tiny entries": lambda out, given: np.putmask(out, np.abs(out) < 1e-100, 0.0),
    "not a number": lambda out, given: out.put(5, np.nan),
    "odd widths": lambda out, given: given["X"].width % 2 and out.fill(0.5),
    "dense coefficients": lambda out, given: given["table"].width and given["table"].is_dense and out.fill(0),
    "sparse coefficients": lambda out, given: given["table"].is_dense or out.fill(0),
    "an error": lambda out, given: 1 / 0,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_one_part_is_found(fault, spoil):
    spoil(FAULTS[fault])
    assert not is_used(False, np.array, np.array, np.float64)


@pytest.mark.parametrize(("kernel", "power"), [(RBF(0.3), 2), (Laplacian(0.3), 1)], ids=repr)
def test_a_spoiled_kernel_reaches_neither_certificate_nor_prediction(kernel, power, spoil):
    spoil(lambda out, given: np.multiply(out, 1.01, out))  # still a kernel, so its own gap would close
    problem = make(rows=1000, kernel=kernel)
    solution = sq.solve(problem)
    assert solution.certificate.ok and solution.route.solver == "native"
    assert gap(problem, reference.Answer(solution.beta)) <= 1e-9
    scores = reference.radial(problem.X, 0.3, power) @ solution.beta + solution.w0
    assert solution.decision_function(problem.X) == pytest.approx(scores, abs=1e-10)


def test_the_judges_import_nothing_of_ours():
    nodes = list(ast.walk(ast.parse(Path(reference.__file__).read_text())))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert "numpy" in names and not {"svmqp", "tests"} & {name.partition(".")[0] for name in names}


@pytest.mark.parametrize(
    ("first", "environment"), [("sys.modules['numba'] = None", {}), ("", {"NUMBA_DISABLE_JIT": "1"})]
)
def test_without_a_working_numba(first, environment):
    script = f"""
import sys
{first}
import numpy as np, svmqp as sq
from svmqp._gram import expansion
expansion._WORTH_LOADING = 0
X = np.random.default_rng(0).normal(size=(3100, 2))
solution = sq.solve(sq.soft_margin(X, X[:, 0] > 0))
print(solution.certificate.ok, solution.route.attempts[0].status.split(":")[0])
problem = sq.soft_margin(X[:40], X[:40, 0] > 0, kernel=sq.kernels.RBF())
print(sq.solve(problem).predict([[-1, 0], [1, 0]]).tolist() == [False, True])
print(sq.solve(problem, solver="native").route.solver)
"""
    assert python(script, **environment).split() == ["True", "failed", "True", "newton"]


def test_an_engine_that_raises_falls_to_the_next_step(monkeypatch):
    monkeypatch.setattr("svmqp._methods.engines.run_engine", lambda *_, **__: 1 / 0)
    problem = make(rows=2100, columns=2)
    solution = sq.solve(problem)
    assert solution.certificate.ok and solution.route.solver != "native"
    assert solution.route.attempts[0].status.startswith("failed: ZeroDivisionError")
    assert sq.solve(problem, solver="native").route.solver == "newton"


def twice(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def is_loaded():
    """Whether a new dispatcher finds its code on disk."""
    compiled = loop(twice)
    assert compiled(21) == 42
    return bool(compiled.func.stats.cache_hits)


@pytest.mark.parametrize(
    "damage",
    [lambda code: b"", lambda code: code[:-100], lambda code: code[:500] + bytes(50) + code[550:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_cache_is_made_again(damage, cache):
    assert not is_loaded() and is_loaded()
    for path in cache.rglob("*.nb?"):
        path.write_bytes(damage(path.read_bytes()))
    assert not is_loaded() and is_loaded()


def test_a_cache_file_that_cannot_be_read_or_written(cache):
    assert not is_loaded()
    for path in list(cache.rglob("*.nb?")):  # a folder in its place stops even the superuser
        path.unlink()
        path.mkdir()
    assert not is_loaded() and not is_loaded()


def test_compiles_where_no_folder_is_writable(tmp_path):
    # A file in the place of each folder stops even the superuser.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "twice.py").write_text(
        "from svmqp._compiled.jit import loop\n@loop\ndef twice(x): return 2 * x\n"
    )
    blocked = str(tmp_path / "__pycache__" / "cache")
    script = "from twice import twice; print(twice(21), twice.func.stats.cache_path)"
    folders = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], blocked)
    assert python(script, PYTHONPATH=str(tmp_path), **folders).split() == ["42", "None"]


def test_an_edit_to_a_called_function_reaches_its_caller(tmp_path):
    package = shutil.copytree(ROOT / "svmqp", tmp_path / "svmqp", ignore=shutil.ignore_patterns("*.nb?"))
    script = """
import numpy as np
from svmqp._compiled.features import Features
print(Features(np.array([[3.0], [4.0]])).combine(np.array([3.0, 4.0]))[0])
"""
    assert python(script, tmp_path).split() == ["25.0"]
    lanes = package / "_compiled/lanes.py"
    lanes.write_text(lanes.read_text() + "\nfrom numba import njit\nat = njit(lambda array, offset: 1)\n")
    assert python(script, tmp_path).split() == ["7.0"]


def test_the_private_parts_of_numba_that_we_use(cache):
    from numba.core.base import BaseContext
    from numba.core.caching import FunctionCache
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.cpu import CPUTargetOptions
    from numba.core.serialize import dumps

    options = internals.BARE | internals.NO_PYTHON_ENTRY
    assert all(hasattr(CPUTargetOptions, option) for option in options)
    assert callable(BaseContext.make_array) and callable(dumps) and global_compiler_lock._lock.acquire
    ours = loop(twice).func._cache
    assert isinstance(ours, FunctionCache) and isinstance(ours._cache_file, Store)
    users = [path.name for path in (ROOT / "svmqp").rglob("*.py") if "numba.core" in path.read_text()]
    assert users == ["internals.py"]


@pytest.mark.parametrize("is_collecting", [True, False])
def test_the_compiler_leaves_the_collector_as_it_was(cache, monkeypatch, is_collecting):
    during = []
    monkeypatch.setattr(Store, "save", lambda *_: during.append(gc.isenabled()))
    (gc.enable if is_collecting else gc.disable)()
    try:
        assert loop(twice)(21) == 42 and during == [False] and gc.isenabled() == is_collecting
    finally:
        gc.enable()


def test_compilation_is_not_counted_against_the_time_limit(cache, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr("svmqp._watch._pauses", [])
    monkeypatch.setattr(Store, "save", lambda *_: now.__setitem__(0, now[0] + 100))  # its last stage
    watch = Watch(10)
    now[0] += 3
    assert loop(twice)(21) == 42
    assert (watch.seconds, watch.remaining) == (103, 7)
    with off_the_clock():
        now[0] += 1
        with off_the_clock():
            now[0] += 50
            assert watch.remaining == 7
    now[0] += 8
    assert watch.expired and Watch(10).remaining == 10
