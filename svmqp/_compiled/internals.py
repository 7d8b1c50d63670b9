"""Every private part of numba that we use. Losing one costs the cache or the engines, and never an answer."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from svmqp._process import failure_ignored

# Options of `njit` that its manual leaves out.
NO_REFERENCE_COUNTS = {"_nrt": False}
NO_C_ENTRY = {"no_cfunc_wrapper": True}
NO_PYTHON_ENTRY = {"no_cpython_wrapper": True}


def data_pointer(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def use_store(dispatcher: Any, make_store: Callable[[str, Callable[[Any], bytes]], Any]) -> Any:
    """Keep the compiled code in a store with `load(key)` and `save(key, data)`, made for numba's folder.

    numba's own files notice edits only to a function's own source, and raise errors where they are damaged.
    Returns the store, or None.
    """
    with failure_ignored():  # no writable folder, say, so compile once in each process
        from numba.core.caching import FunctionCache
        from numba.core.serialize import dumps

        class Cache(FunctionCache):
            def load_overload(self, *arguments: Any) -> Any:
                with failure_ignored():  # compile again
                    return super().load_overload(*arguments)

            def save_overload(self, *arguments: Any) -> None:
                with failure_ignored():
                    super().save_overload(*arguments)

        cache = Cache(dispatcher.py_func)
        if hasattr(cache, "_cache_file"):
            cache._cache_file = make_store(cache.cache_path, dumps)
            dispatcher._cache = cache
            return cache._cache_file
    return None


def wait_for_compiler_at_fork() -> None:
    """A child that is forked while another thread compiles would inherit a lock that nobody releases."""
    with suppress(ImportError, AttributeError):
        from numba.core.compiler_lock import global_compiler_lock

        lock = global_compiler_lock._lock
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
