"""The decorators that compile every hot loop, and the array types that kernels take."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Offsets = NDArray[np.int64]
Indices = NDArray[np.int32]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would make `np.isnan` always false.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}


def _source(entry: Traversable) -> bytes:
    if entry.is_dir() and entry.name != "__pycache__":
        return b"".join(map(_source, sorted(entry.iterdir(), key=lambda child: child.name)))
    return entry.read_bytes() if entry.name.endswith(".py") else b""


_DIGEST = hashlib.sha256(
    _source(files("lacunar.compute")) + os.getenv("NUMBA_BOUNDSCHECK", "").encode()
).hexdigest()[:12]


class _OptionalCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, in which a failure to read or to write costs only a compilation."""

    def load_overload(self, types: Any, context: Any) -> Any:
        # Numba would first import its whole compiler. Compiled code needs only its allocator.
        rtsys.initialize(context)
        with self._emptied_on_failure():
            found = self._load_overload(types, context)
            # Two processes that save at once can leave one's code under the other's signature.
            if found is not None and tuple(found.signature.args) != tuple(types):
                raise LookupError("The cached code is for other types.")
            return found

    def save_overload(self, *arguments: Any) -> None:
        with self._emptied_on_failure():
            super().save_overload(*arguments)

    @contextmanager
    def _emptied_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:  # A damaged pickle can raise anything.
            # The index may be damaged, or name a file that still holds another signature's code.
            with suppress(OSError):
                self.flush()


def kernel(function: F) -> F:
    """Compile `function` on first call, and cache it on disk where that is possible."""
    # Numba notices edits to the function's own file only. It names cache files after
    # __qualname__, so the digest also retires them when a callee or an option changes.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError, ValueError):  # Numba finds no place for a cache.
        compiled._cache = _OptionalCache(function)  # What `cache=True` does, with our class.
    return cast(F, compiled)


def inlined(function: F) -> F:
    """Compile `function` into the kernels that call it. Python cannot call it."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


@contextmanager
def announcing_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` the first time in this block that a kernel is not found in the cache."""
    pending = [announce]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            if pending:
                pending.pop()()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
