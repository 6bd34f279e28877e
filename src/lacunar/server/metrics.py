"""Counting and timing requests, for Prometheus and the access log. Neither ever holds an id.

prometheus-client's own mode for several processes needs a variable that is set before it is
imported, and a folder to clean. Here each worker counts in its own row of shared memory.
"""

import json
import logging
import mmap
import os
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from logging.handlers import WatchedFileHandler
from typing import NamedTuple

import numpy as np
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lacunar.runtime.files import PathLike
from lacunar.server.guard import route_path

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
# A route's line holds a count for each bucket, the seconds in all, and a count for each status.
_SECONDS, _FIRST_STATUS, _WIDTH = len(_BOUNDS) + 1, 100, 600
_OTHER = "other", "other"


class Figures(NamedTuple):
    """The state of the model and the log. `_state` says what each means."""

    entries: dict[str, int]
    problems: dict[str, bool]
    shape: tuple[int, int]
    written: float
    loaded: float
    unfitted: int
    backlog: int
    workers: int


def shared_numbers(length: int) -> "memoryview[float]":
    """Return zeros that processes which are forked later share, and that outlive each of them."""
    return memoryview(mmap.mmap(-1, 8 * length)).cast("d")


class Meter:
    """Measures the requests of an application.

    Attributes
    ----------
    row
        Where this process counts. No other that is alive may count there.
    """

    def __init__(self, access_log: PathLike | None = None) -> None:
        # It opens the file again once logrotate has moved it.
        self._file = None if access_log is None else WatchedFileHandler(access_log)
        self._names, self.row, self._n_replaced = [_OTHER], 0, shared_numbers(1)

    def around(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> ASGIApp:
        """Return `app`, measured by route. A request goes by its route's template alone."""
        known = [(m, r) for r in routes if isinstance(r, Route) for m in sorted(r.methods or ())]
        self._names += [(method, route.path_format) for method, route in known]
        self.make_rows(1)
        lines = {(method, route.path): k for k, (method, route) in enumerate(known, 1)}
        patterns = [(k, m, r.path_regex) for k, (m, r) in enumerate(known, 1) if r.param_convertors]

        def line_of(method: str, path: str) -> int:
            return lines.get((method, path)) or next(
                (k for k, own, pattern in patterns if own == method and pattern.match(path)), 0
            )

        async def measured(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                return await app(scope, receive, send)
            line, status = line_of(scope["method"], route_path(scope)), 500
            began = time.perf_counter()

            async def noting(message: Message) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                return await app(scope, receive, noting)
            finally:
                self._count(line, status, time.perf_counter() - began)

        return measured

    def make_rows(self, n_rows: int) -> None:
        """Start afresh, with room for this many processes."""
        self._counts = shared_numbers(n_rows * len(self._names) * _WIDTH)

    def count_replacement(self) -> None:
        """Take note that a worker died."""
        self._n_replaced[0] += 1

    def exposition(self, figures: Figures) -> bytes:
        """Return the text that Prometheus reads."""
        replaced = CounterMetricFamily(
            "lacunar_workers_replaced", "Workers that died, and were replaced.", self._n_replaced[0]
        )
        return generate_latest(_Collected([*self._requests(), *_state(figures), replaced]))

    def close(self) -> None:
        """Close the access log."""
        if self._file is not None:
            self._file.close()

    def _count(self, line: int, status: int, seconds: float) -> None:
        counts, start = self._counts, (self.row * len(self._names) + line) * _WIDTH
        counts[start + bisect_left(_BOUNDS, seconds)] += 1
        counts[start + _SECONDS] += seconds
        counts[start + status] += 1
        if self._file is not None:
            method, route = self._names[line]
            entry = {
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "method": method,
                "route": route,
                "status": status,
                "seconds": round(seconds, 6),
                "worker": os.getpid(),
            }
            self._file.handle(logging.makeLogRecord({"msg": json.dumps(entry)}))

    def _requests(self) -> Iterator[Metric]:
        totals = np.asarray(self._counts).reshape(-1, len(self._names), _WIDTH).sum(axis=0)
        requests = CounterMetricFamily(
            "lacunar_requests", "Requests answered.", labels=["method", "route", "status"]
        )
        durations = HistogramMetricFamily(
            "lacunar_request_duration_seconds", "The time to answer.", labels=["method", "route"]
        )
        for name, line in zip(self._names, totals, strict=True):
            for status in (np.flatnonzero(line[_FIRST_STATUS:]) + _FIRST_STATUS).tolist():
                requests.add_metric([*name, str(status)], line[status])
            if line.any():
                buckets = zip([*map(str, _BOUNDS), "+Inf"], line[:_SECONDS].cumsum(), strict=True)
                durations.add_metric(name, list(buckets), line[_SECONDS])
        yield from (requests, durations)


@dataclass
class _Collected(Collector):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _state(figures: Figures) -> Iterator[Metric]:
    entries = CounterMetricFamily("lacunar_log_entries", "Entries ever logged.", labels=["table"])
    for table, count in figures.entries.items():
        entries.add_metric([table], count)
    problems = GaugeMetricFamily("lacunar_problem", "1 if /health names one.", labels=["part"])
    for part, is_present in figures.problems.items():
        problems.add_metric([part], is_present)
    yield from (entries, problems)
    for name, meaning, value in (
        ("users", "The users of the model.", figures.shape[0]),
        ("items", "The items of the model.", figures.shape[1]),
        ("model_written_timestamp_seconds", "When its file was written.", figures.written),
        ("model_loaded_timestamp_seconds", "When its file was read.", figures.loaded),
        ("unfitted_events", "The events logged since its fit.", figures.unfitted),
        ("waiting_events", "The events that this worker has yet to take in.", figures.backlog),
        ("workers", "The processes that answer.", figures.workers),
    ):
        yield GaugeMetricFamily(f"lacunar_{name}", meaning, value)
