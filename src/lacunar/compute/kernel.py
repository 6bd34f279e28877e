"""The decorators that compile every hot loop, and the array types that kernels take."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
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
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in _SOURCES) + os.getenv("NUMBA_BOUNDSCHECK", "").encode()
).hexdigest()[:12]


def kernel(function: F) -> F:
    """Compile `function` on first call, and cache it on disk where that is possible."""
    # Numba notices edits to the function's own file only. It names cache files after
    # __qualname__, so the digest also retires them when a callee or an option changes.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No writable cache folder.
        return cast(F, numba.njit(**_OPTIONS)(function))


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
