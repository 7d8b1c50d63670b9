"""Which CVXPY objects are the same. Their ids cannot say, since each process counts them from 1."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter
from typing import Any, TypeAlias
from uuid import uuid4

from svmqp._programs.lock import CVXPY_LOCK

Key: TypeAlias = tuple[str, int]


def key_of(leaf: Any) -> Key:
    """What a variable or parameter shares with the copies that pickle and deepcopy make of it from now on."""
    return vars(leaf).setdefault("_svmqp_key", (uuid4().hex, leaf.id))


def by_id(parts: Iterable[Any]) -> list[Any]:
    """In the order in which they were made."""
    return sorted(parts, key=attrgetter("id"))


def leaves_of(trees: Iterable[Any]) -> list[Any]:
    """The variables and parameters, each once."""
    return list(dict.fromkeys(leaf for tree in trees for leaf in tree.variables() + tree.parameters()))


def keep_apart(trees: list[Any]) -> None:
    """Make sure that no two leaves have one id, and that no later variable gets one of theirs."""
    from svmqp._programs.cvxpy_internals import skip_ids

    ids = [leaf.id for leaf in leaves_of(trees)]
    with CVXPY_LOCK:
        skip_ids(max(ids, default=0))
    if len(set(ids)) < len(ids):
        renumber(trees)


def renumber(trees: list[Any]) -> None:
    """Give every part an id of this process, in the same order."""
    from svmqp._programs.cvxpy_internals import give_new_id
    from svmqp._programs.expressions import parts_of

    parts = {part: None for tree in (*trees, *leaves_of(trees)) for part in parts_of(tree)}
    with CVXPY_LOCK:
        for part in by_id(each for each in parts if hasattr(each, "id")):
            give_new_id(part)
