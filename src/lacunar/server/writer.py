"""Durable writes that do not hold up the event loop."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from lacunar.online.log.event_log import Checkpoint, Entry, EventLog

T = TypeVar("T")


class Writer:
    """Commits on a thread of its own. Requests that arrive meanwhile share the next sync.

    `after_commit` runs on the loop before any of them is answered, even if its client has left.
    """

    def __init__(self, log: EventLog, after_commit: Callable[[], None]) -> None:
        self._log, self._after_commit = log, after_commit
        self._thread = ThreadPoolExecutor(1, "lacunar-log")
        self._waiting: list[tuple[Sequence[Entry], asyncio.Future[list[bool]]]] = []
        self._task: asyncio.Task[None] | None = None

    async def write(self, entries: Sequence[Entry]) -> list[bool]:
        """Return, once they are on disk, whether each entry is new."""
        future: asyncio.Future[list[bool]] = asyncio.get_running_loop().create_future()
        self._waiting.append((entries, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await future

    async def call(self, change: Callable[[EventLog], T]) -> T:
        """Make any other change to the log, in turn with the entries."""
        result = await asyncio.wrap_future(self._thread.submit(change, self._log))
        self._after_commit()
        return result

    def keep(self, checkpoint: Checkpoint) -> None:
        """Store a checkpoint when there is time. If that fails, a start only replays more."""
        self._thread.submit(self._log.set_checkpoint, checkpoint)

    def flush(self) -> None:
        """Empty the -wal file, if a reader kept the last write from doing so."""
        if (self._task is None or self._task.done()) and self._log.needs_flush():
            self._thread.submit(self._log.flush)

    async def finish(self) -> None:
        """Wait for the entries under way."""
        if self._task is not None:
            await self._task

    def close(self) -> None:
        """Close the log, once the thread has nothing left to do."""
        self._thread.shutdown()
        self._log.close()

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            batch, self._waiting = self._waiting, []
            requests = [entries for entries, _ in batch]
            outcomes: Sequence[list[bool] | Exception]
            try:
                outcomes = await loop.run_in_executor(self._thread, self._log.append, requests)
                self._after_commit()
            except Exception as error:  # Each request reports it.
                outcomes = [error] * len(batch)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
