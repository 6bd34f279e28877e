"""The thread pool that runs kernels.

Work is cut into pieces by the data alone, and BLAS runs on one thread inside each piece.
A result therefore never depends on the number of threads.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from lacunar.runtime.cgroups import cpu_quotas

T = TypeVar("T")
R = TypeVar("R")

_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


def available_cores() -> int:
    """Return the number of cores that this process may run on, within any CPU quota."""
    if sys.platform == "linux":
        return min([len(os.sched_getaffinity(0)), *cpu_quotas()])
    return os.cpu_count() or 1


@contextmanager
def using_threads(n_threads: int | None = None) -> Iterator[None]:
    """Let `parallel_map` use `n_threads` threads (None: all cores) inside this block.

    The outermost block decides. Threads start on first use and end with the block, so that
    forking and concurrent calls are safe.
    """
    if _pool.get() is not None:
        yield
        return
    n_threads = n_threads or available_cores()
    with _single_threaded_blas, ThreadPoolExecutor(n_threads, "lacunar") as executor:
        token = _pool.set((executor, n_threads))
        try:
            yield
        finally:
            _pool.reset(token)


def parallel_map(task: Callable[[T], R], pieces: Sequence[T]) -> list[R]:
    """Return `[task(piece) for piece in pieces]`, computed on the pool.

    The calling thread works too, so Ctrl-C is noticed as soon as its current piece ends.
    """
    if len(pieces) <= 1:
        return [task(piece) for piece in pieces]
    pool = _pool.get()
    if pool is None:
        with using_threads():
            return parallel_map(task, pieces)
    executor, n_threads = pool
    results: list[Any] = [None] * len(pieces)
    waiting = iter(range(len(pieces)))

    def work() -> None:
        token = _pool.set((executor, 1))  # A task that maps again must not wait for the pool.
        try:
            for position in waiting:
                results[position] = task(pieces[position])
        finally:
            _pool.reset(token)
            for _ in waiting:  # After an error, drain the queue so that the other threads stop.
                pass

    helpers = [executor.submit(work) for _ in range(min(n_threads, len(pieces)) - 1)]
    try:
        work()
    finally:
        wait(helpers)
    for helper in helpers:
        helper.result()
    return results


def parallel_sum(task: Callable[[T], Any], pieces: Sequence[T]) -> Any:
    """Add up, in order, what `parallel_map` would return. The sum of Nones is None.

    Each part is added as soon as those before it are, so that few are in memory at once.
    """
    ready: dict[int, Any] = {}
    lock, total, n_added = threading.Lock(), None, 0

    def work(position: int) -> None:
        nonlocal total, n_added
        ready[position] = task(pieces[position])
        with lock:
            while n_added in ready:
                part = ready.pop(n_added)
                total, n_added = part if total is None else total + part, n_added + 1

    parallel_map(work, range(len(pieces)))
    return total


def spans(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into slices of at most `size`, and at least 1.

    >>> spans(2, 0)
    [slice(0, 1, None), slice(1, 2, None)]
    """
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class _SingleThreadedBlas:
    """BLAS's thread limit is process-wide: the first caller in sets it, the last out restores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = [(blas, blas.get_num_threads()) for blas in _blas_libraries()]
                for blas, _ in self._before:
                    blas.set_num_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for blas, n_threads in self._before:
                    blas.set_num_threads(n_threads)


@cache
def _blas_libraries() -> Any:
    import scipy

    # SciPy has its own BLAS, found only once it is loaded. Importing `scipy.linalg` takes 0.2 s.
    linked = PathFinder.find_spec("cython_blas", [str(Path(scipy.__path__[0], "linalg"))])
    assert linked is not None
    ctypes.CDLL(linked.origin)
    return ThreadpoolController().select(user_api="blas").lib_controllers


_single_threaded_blas = _SingleThreadedBlas()
