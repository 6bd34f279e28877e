"""Long work on the event loop, in slices between which other requests are answered."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

# A request needs several turns of the loop, so a rest must be a span of time and not one turn.
WORK_SECONDS, REST_SECONDS = 0.005, 0.002


async def paced(things: Iterable[T]) -> AsyncIterator[T]:
    """Yield each thing, and rest whenever the work on them has taken a slice of time."""
    due = time.monotonic() + WORK_SECONDS
    for thing in things:
        if time.monotonic() > due:
            await asyncio.sleep(REST_SECONDS)
            due = time.monotonic() + WORK_SECONDS
        yield thing
