"""Several processes on one socket and one log.

The parent holds the model and answers nothing. Workers are forked from it, and so share its memory
for as long as they write to none of it. To swap a model, the parent loads it once and forks new
workers, and the old ones retire.
"""

import gc
import math
import multiprocessing
import os
import signal
import socket
import time
from contextlib import suppress
from itertools import count
from multiprocessing.process import BaseProcess
from types import FrameType

import uvicorn
from starlette.types import Message, Receive, Scope, Send

from lacunar.online.log.log_file import LogError
from lacunar.server.app import Application
from lacunar.server.metrics import shared_numbers
from lacunar.server.state import POLL_SECONDS, logger

# New users, new items and deletions make each worker copy arrays. This often, they share again.
RENEW_SECONDS = 600.0

_RETIRE_SECONDS = 10.0  # Longer than uvicorn keeps an idle connection open.
_STOP_SECONDS = 15.0  # Longer than it waits for the requests under way.
_STOPS = signal.SIGINT, signal.SIGTERM


class _Stopped(BaseException):
    """The parent got SIGTERM."""


class Workers:
    """Keeps `n` workers answering, until Ctrl-C or SIGTERM.

    Each has a row in shared memory. There are twice as many, for those that are retiring.
    """

    def __init__(
        self, app: Application, config: uvicorn.Config, listener: socket.socket, n: int
    ) -> None:
        self._app, self._config, self._listener, self._n = app, config, listener, n
        self._serving: dict[int, BaseProcess] = {}
        self._retiring: dict[int, BaseProcess] = {}
        self._numbers, self._renewed_at = count(), time.monotonic()
        self._epoch, self._problem = self._basis(), ""
        self._connections, self._must_retire = shared_numbers(2 * n), shared_numbers(2 * n)
        for row in range(2 * n):
            self._connections[row] = math.inf
        app.meter.make_rows(2 * n)

    def run(self) -> None:
        """Serve, and then stop every worker."""
        self._app.service.disconnect()
        usual = signal.signal(signal.SIGTERM, _raise_stopped)
        try:
            with suppress(_Stopped):
                while True:
                    self._tend()
                    time.sleep(POLL_SECONDS)
        finally:
            self._stop()
            signal.signal(signal.SIGTERM, usual)

    def _tend(self) -> None:
        self._bury()
        service, is_due = self._app.service, time.monotonic() > self._renewed_at + RENEW_SECONDS
        swap = not self._retiring and service.has_new_file()
        if not (swap or is_due or len(self._serving) < self._n):
            return
        try:
            service.refresh(swap=swap)
            if is_due:
                self._renewed_at = time.monotonic()
            # New workers also bring the news that a file was refused.
            if swap or (is_due and not self._retiring and self._basis() != self._epoch):
                self._renew()
            while len(self._serving) < self._n:
                self._fork()
        except (LogError, OSError) as error:
            if self._problem != (problem := f"No worker can be started: {error}"):
                logger.warning(problem)
            self._problem = problem
        else:
            self._problem = ""

    def _basis(self) -> object:
        model = self._app.service.loaded.model
        return model.epoch, model.table_.shape

    def _bury(self) -> None:
        for workers in self._serving, self._retiring:
            for row in [row for row, process in workers.items() if not process.is_alive()]:
                process, self._connections[row] = workers.pop(row), math.inf
                if workers is self._serving:
                    logger.warning(
                        "Worker %s ended with status %s. Another takes its place.",
                        process.pid,
                        process.exitcode,
                    )
                    self._app.meter.count_replacement()
                process.close()

    def _renew(self) -> None:
        self._retiring, self._serving, self._epoch = self._serving, {}, self._basis()
        for row in self._retiring:
            self._must_retire[row] = True
        gc.unfreeze()
        gc.collect()  # The old model, or each worker would hold on to it.

    def _fork(self) -> None:
        row = min(set(range(2 * self._n)) - self._serving.keys() - self._retiring.keys())
        self._must_retire[row] = False
        process = multiprocessing.get_context("fork").Process(
            target=self._work, args=(row, next(self._numbers), os.getpid())
        )
        gc.freeze()  # A collection writes to every object, and so would copy them all.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # Until the child has its own handlers.
        try:
            process.start()
            self._serving[row] = process
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)

    def _work(self, row: int, number: int, parent: int) -> None:
        worker = _Worker(self._app, self._config, row, parent, self._connections, self._must_retire)
        for stop in _STOPS:
            signal.signal(stop, worker.handle_exit)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        self._app.meter.row = row
        self._app.service.become_worker(number, self._n)
        worker.run([self._listener])

    def _stop(self) -> None:
        self._listener.close()
        workers = [*self._serving.values(), *self._retiring.values()]
        due = time.monotonic() + _STOP_SECONDS
        try:
            with suppress(_Stopped):
                for process in workers:
                    process.terminate()
                for process in workers:
                    process.join(max(due - time.monotonic(), 0))
        finally:  # Also at a second Ctrl-C.
            for process in workers:
                process.kill()
                process.join()
        with suppress(LogError):
            self._app.service.tidy_log()


def _raise_stopped(*_: object) -> None:
    raise _Stopped


class _Worker(uvicorn.Server):
    """Ends a connection only by saying so in a reply, since closing one could drop a request.

    That is how it retires, and how it sheds connections: the kernel often gives one worker all.
    """

    def __init__(
        self,
        app: Application,
        config: uvicorn.Config,
        row: int,
        parent: int,
        connections: "memoryview[float]",
        must_retire: "memoryview[float]",
    ) -> None:
        super().__init__(config)
        self._app, self._row, self._parent = app, row, parent
        self._connections, self._must_retire = connections, must_retire
        self._was_broken = app.service.loaded.live.is_broken
        self._n_to_shed, self._retired_at = 0.0, math.inf
        config.app, config.interface = self._answer, "asgi3"

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Ctrl-C reaches a worker twice, from the terminal and through the parent."""
        self.should_exit = True

    async def on_tick(self, counter: int) -> bool:
        n_open, now = len(self.server_state.connections), time.monotonic()
        if now > self._retired_at:
            self.should_exit |= not n_open or now > self._retired_at + _RETIRE_SECONDS
        elif (
            self._must_retire[self._row]
            or self._app.service.loaded.live.is_broken > self._was_broken
        ):
            self._retired_at, self._n_to_shed, self._connections[self._row] = (
                now,
                math.inf,
                math.inf,
            )
            for server in self.servers:
                server.close()
        else:
            self._connections[self._row] = n_open
            self._n_to_shed = (n_open - min(self._connections)) // 2
        self.should_exit |= os.getppid() != self._parent
        return await super().on_tick(counter)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._n_to_shed < 1 or scope["type"] != "http":
            return await self._app(scope, receive, send)
        self._n_to_shed -= 1

        async def closing(message: Message) -> None:
            if "headers" in message:
                message = {**message, "headers": [*message["headers"], (b"connection", b"close")]}
            await send(message)

        return await self._app(scope, receive, closing)
