"""Pickles that name a kind of object and hold its data, so that its class is free to move.

Every pickle names `restore`, so this module and that function keep their names for good.
"""

from __future__ import annotations

import copyreg
import pickle
from importlib import import_module
from typing import Any, ClassVar, Self

from svmqp import _migrate

# The kinds with these prefixes bring a heavy library with them, so their module loads on first use.
_LOADED_ON_USE = {"estimators": "svmqp.estimators", "placeholders": "svmqp._programs.placeholders"}
_CLASSES: dict[str, type] = {}


class Stored:
    """`class Route(Stored, kind="Route")` pickles as that kind, a version, and its attributes.

    A kind never changes. A subclass without one, such as a user's, pickles under its own name.
    """

    _stored_as: ClassVar[str] = ""
    _caches: ClassVar[tuple[str, ...]] = ()  # attributes that are left out

    def __init_subclass__(cls, kind: str = "", **rest: Any) -> None:
        super().__init_subclass__(**rest)
        if kind:
            cls._stored_as = kind
            register(cls, kind)

    def __getstate__(self) -> dict[str, Any]:
        data = {name: value for name, value in vars(self).items() if name not in self._caches}
        return data | {"_version": _migrate.VERSION}

    def __setstate__(self, data: Any) -> None:
        vars(self).update(_migrate.upgraded(self._stored_as, data))

    def __copy__(self) -> Self:
        # Not by way of `__setstate__`, which may change what the two would share.
        twin = type(self).__new__(type(self), *_arguments(self))
        vars(twin).update(vars(self))
        return twin


def register(cls: type, kind: str) -> None:
    """Call this for a NamedTuple, which can have no base class."""
    _CLASSES[kind] = cls
    copyreg.pickle(cls, lambda thing: (restore, (kind, *_arguments(thing)), thing.__getstate__()))
    OLD_NAMES.serve()  # the class may be in a module that has only now been loaded


def restore(kind: str, *arguments: Any) -> Any:
    """An empty object. Pickle fills it afterwards, which lets objects refer to each other."""
    cls: Any = _class_of(kind)
    return cls.__new__(cls, *arguments)


def _arguments(thing: Any) -> tuple[Any, ...]:
    """What a tuple or a string is made of."""
    return getattr(thing, "__getnewargs__", tuple)()


def _class_of(kind: str) -> type:
    import_module(_LOADED_ON_USE.get(kind.partition(".")[0], "svmqp._public"))
    if kind in _migrate.RETIRED:
        return _migrate.Retired
    if kind not in _CLASSES:
        raise pickle.UnpicklingError(_migrate.TOO_NEW)
    return _CLASSES[kind]


OLD_NAMES = _migrate.OldNames(_class_of)
