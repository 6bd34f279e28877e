"""Progress bars on standard error."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def showing_progress(enabled: bool) -> Iterator[None]:
    """Draw a bar for each `track` loop inside this block."""
    if not enabled or _display.get() is not None:
        yield
        return
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    token = _display.set(display)
    try:
        with display:
            yield
    finally:
        _display.reset(token)


def track(steps: Iterable[T], description: str, *, open_ended: bool = False) -> Iterator[T]:
    """Yield `steps`, with a bar if progress is shown. An open-ended loop shows no total."""
    display = _display.get()
    if display is None:
        yield from steps
        return
    total = len(steps) if isinstance(steps, Sized) and not open_ended else None
    task = display.add_task(description, total=total)
    try:
        for step in steps:
            yield step
            display.advance(task)
    finally:
        display.remove_task(task)
