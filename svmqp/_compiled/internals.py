"""Every private part of numba that we use. Losing one costs the cache or the engines, and never an answer."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba

from svmqp._process import failure_ignored

# Options of `njit` that its manual leaves out.
BARE = {"_nrt": False, "no_cfunc_wrapper": True}  # no reference counts, and no entry for C
NO_PYTHON_ENTRY = {"no_cpython_wrapper": True}
_NEWEST_TRIED = 0, 68


def data_pointer(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def lean_compiler() -> dict[str, Any]:
    """Options of `njit` under which only the functions that Python calls are optimised and assembled.

    numba does both for every function, and again inside each caller. That is half of its time. A mistake
    here would crash, so a numba that is newer than any we have tried keeps its own way.
    """
    if numba.version_info.short > _NEWEST_TRIED:
        return {}
    from numba.core.compiler import Compiler

    class Lean(Compiler):
        def compile_extra(self, function: Any) -> Any:
            state = self.state
            library = state.library = state.targetctx.codegen().create_library(function.__qualname__)
            library.enable_object_caching()
            library.add_llvm_module = library._final_module.link_in
            if state.flags.no_cpython_wrapper:
                library._optimize_final_module = partial(_leave_to_callers, library)
            return super().compile_extra(function)

    return {"pipeline_class": Lean, "no_rewrites": True}


def _leave_to_callers(library: Any) -> None:
    library._shared_module = library._final_module.clone()
    for module, linkage in (
        (library._shared_module, "linkonce_odr"),
        (library._final_module, "available_externally"),
    ):
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = linkage


def with_twin(dispatcher: Any, twin: Any) -> Any:
    """Python calls the first, and compiled code the second. So no entry is built that Python never uses."""
    entry: Any = partial(dispatcher)
    entry.twin, entry._numba_type_ = twin, numba.typeof(twin)
    return entry


def use_store(dispatcher: Any, make_store: Callable[[str, Callable[[Any], bytes]], Any]) -> None:
    """Keep the compiled code in a store with `load(key)` and `save(key, data)`, made for numba's folder.

    numba's own files notice edits only to a function's own source, and raise errors where they are damaged.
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


def wait_for_compiler_at_fork() -> None:
    """A child that is forked while another thread compiles would inherit a lock that nobody releases."""
    with suppress(ImportError, AttributeError):
        from numba.core.compiler_lock import global_compiler_lock

        lock = global_compiler_lock._lock
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
