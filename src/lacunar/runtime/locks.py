"""A readers-writer lock for each model: queries run together, and an update runs alone."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

F = TypeVar("F", bound=Callable[..., Any])


class _SharedLock:
    """Held by many readers, or by one writer. A waiting writer goes before later readers."""

    def __init__(self) -> None:
        self._entrance, self._left = threading.Lock(), threading.Condition()
        self._holders: set[int] = set()

    @contextmanager
    def holding(self, alone: bool) -> Iterator[None]:
        if (thread := threading.get_ident()) in self._holders:
            yield
            return
        try:
            with self._entrance:
                if alone:
                    with self._left:
                        self._left.wait_for(lambda: not self._holders)
                self._holders.add(thread)
                if alone:
                    yield
            if not alone:
                yield
        finally:
            with self._left:
                self._holders.discard(thread)
                self._left.notify()


# Kept outside the objects, since a lock cannot be copied or pickled.
_locks: WeakKeyDictionary[Any, _SharedLock] = WeakKeyDictionary()


def _locked(method: F, alone: bool) -> F:
    @wraps(method)
    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        lock = _locks.get(self) or _locks.setdefault(self, _SharedLock())
        with lock.holding(alone):
            return method(self, *arguments, **keywords)

    return cast(F, call)


def shared(method: F) -> F:
    """Mark a method that only reads its object, and so may run beside other readers."""
    return _locked(method, alone=False)


def exclusive(method: F) -> F:
    """Mark a method that changes its object, and so runs alone."""
    return _locked(method, alone=True)
