"""Every documented name and signature is a promise. A change that breaks one belongs in CHANGELOG.md.

To see the current surface: python -m tests.test_public_api
"""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
import sklearn.svm

import svmqp as sq
from svmqp._cli.arguments import build_parser

MODULES = [
    "",
    ".datasets",
    ".errors",
    ".estimators",
    ".io",
    ".kernels",
    ".losses",
    ".penalties",
    ".plot",
    ".widgets",
]
PINNED = Path(__file__).with_name("public_api.txt")
DOCS = Path(__file__).parents[1] / "docs"
DOCUMENTED = {
    word
    for page in DOCS.glob("*.md")
    if page.name != "architecture.md"  # which is for contributors
    for word in re.findall(r"\w+", page.read_text("utf-8"))
}


def signature(function):
    found = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in found.parameters.items()
        if name != "self" and not name.startswith("_")
    ]
    return str(found.replace(parameters=parameters, return_annotation=found.empty))


def members(name, cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("svmqp")]
    names = {member for base in own for member in [*vars(base), *vars(base).get("__annotations__", ())]}
    for member in sorted(names):
        # The docs promise an estimator whatever its namesake in scikit-learn has.
        is_shown = member in DOCUMENTED or hasattr(getattr(sklearn.svm, cls.__name__, None), member)
        if is_shown and not member.startswith("_") and not member.endswith("_request"):
            value = getattr(cls, member, None)
            yield f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"


def returned():
    """Results that users get, under a label. The names of their classes are private."""
    solution = sq.solve(problem := sq.soft_margin([[0], [1], [2], [3]], [0, 0, 1, 1]))
    selection = sq.select(problem.X, problem.y, C=[1], kernels=[sq.kernels.Linear()], cv=2)
    with pytest.raises(sq.NotSeparableError) as caught:
        sq.solve(sq.hard_margin([[0], [0]], [0, 1]))
    return {
        "Attempt": solution.route.attempts[0],
        "Best": selection.best,
        "Comparison": sq.compare(solution),
        "Derivation": sq.derivation(problem),
        "Exact": sq.exact(solution),
        "Marking": sq.mark(problem, w0=0),
        "Path": sq.regularization_path(problem, C_min=1, C_max=3),
        "Route": solution.route,
        "Selection": selection,
        "Witness": caught.value.witness,
    }


def surface():
    for module in MODULES:
        namespace = import_module(f"svmqp{module}")
        for short in sorted(namespace.__all__):
            name, value = f"svmqp{module}.{short}", getattr(namespace, short)
            if inspect.ismodule(value) or (inspect.isclass(value) and issubclass(value, Exception)):
                yield name
            elif not inspect.isclass(value):
                yield name + signature(value)
            else:
                is_result = dataclasses.is_dataclass(value) and not module  # svmqp makes these, not the user
                yield (
                    name if is_result else name + signature(value.__init__).replace("(*args, **kwargs)", "()")
                )
                yield from members(name, value)
    for label, result in returned().items():
        yield from members(label, type(result))
    for command, parser in build_parser()[1].items():
        for action in parser._actions:
            yield f"svmqp {command} {' '.join(action.option_strings) or action.metavar} = {action.default!r}"


def test_the_surface_is_the_pinned_one():
    pytest.importorskip("anywidget")
    now, pinned = set(surface()), set(PINNED.read_text("utf-8").splitlines())
    assert now <= pinned
    # A signature may gain keywords at its end. Its earlier line stays, as the promise to earlier programs.
    assert [old for old in pinned - now if not any(new.startswith(old[:-1] + ", ") for new in now)] == []


def test_every_top_level_name_is_documented():
    page = (DOCS / "api.md").read_text("utf-8")
    assert [name for name in sq.__all__ if not re.search(rf"`(sq\.)?{name}\b", page)] == []


if __name__ == "__main__":
    print("\n".join(surface()))
