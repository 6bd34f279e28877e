"""Dates and durations, and the stretch of time that a table covers."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from time import time
from typing import Any

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.sparse.cells import Cells
from lacunar.data.occasions import Occasions
from lacunar.runtime.errors import ParameterError, TableError, listed
from lacunar.runtime.parameters import Positive

Duration = str | timedelta | Positive
"""Text such as "28d", a timedelta, or on a table with only an order, a number of steps."""

DAY = 86_400.0

_CALENDAR = 1e8, 1e10  # Times in this range, 1973 to 2286, are seconds since 1970.
_UNITS = {"s": 1, "min": 60, "h": 3600, "d": DAY, "w": 7 * DAY, "mo": 30 * DAY, "y": 365 * DAY}
_DURATION = re.compile(r"(\d+\.?\d*) ?(s|min|h|d|w|mo|y)(?:ec(?:ond)?|ute|our|ay|eek|nth|ear)?s?")


@dataclass(frozen=True)
class Clock:
    """Tells how long ago something happened.

    Attributes
    ----------
    start, now
        The first and last times of the bulk of the lines. A line after `now` is of age 0, and one
        before `start`, or with no time, is as old as `start`.
    unit
        Ages are counted in this many seconds, or steps.
    in_steps
        An age is the number of the user's own occasions that came later, whatever their dates.
    """

    start: float
    now: float
    unit: float = 1.0
    in_steps: bool = False

    @classmethod
    def of(cls, cells: Cells) -> "Clock | None":
        """Return the clock of a table, or None if its times do not tell most lines apart."""
        if cells.has_times and "clock" not in cells.memo:  # It sorts every line's time.
            cells.memo["clock"] = cls._measured(cells)
        clock: Clock | None = cells.memo.get("clock")
        return clock

    @classmethod
    def _measured(cls, cells: Cells) -> "Clock | None":
        parts = cells.each(lambda block, _: _histogram(block))
        times, counts, n_unknown = (np.concatenate(side) for side in zip(*parts, strict=True))
        order = np.argsort(times)
        times, counts = times[order], counts[order]
        if counts.sum() <= n_unknown.sum() or times[0] == times[-1]:
            return None
        middle = times[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
        if not _CALENDAR[0] < middle < _CALENDAR[1]:
            return cls(float(times[0]), float(times[-1]), in_steps=True)
        start, now = -_end_of_bulk(-times[::-1], counts[::-1]), _end_of_bulk(times, counts)
        return cls(start, now) if now > start else None

    @property
    def usual_horizon(self) -> float:
        """About a thirteenth of the span, as four weeks are of a year, in round days."""
        usual = DAY * np.array([1, 7, 14, 28])
        return float(usual[np.abs(np.log(usual * 13 / (self.now - self.start))).argmin()])

    def counting(self, name: str, duration: Duration) -> "Clock":
        """Return the clock whose unit is the parameter `name`."""
        if not self.in_steps:
            return replace(self, unit=to_seconds(name, duration))
        if isinstance(duration, str | timedelta):
            raise TableError(
                f"{name}={duration!r} needs dates, and the table's times ({self.start:g} to "
                f"{self.now:g}) are only an order. Give a number of steps, or a field of dates."
            )
        return replace(self, unit=float(duration))

    def ages(self, occasions: Occasions) -> Floats:
        """Return the age of each occasion."""
        if self.in_steps:
            return occasions.steps / self.unit
        times = np.minimum(np.fmax(occasions.times, self.start), self.now)
        ages: Floats = (self.now - times) / self.unit
        return ages


def require_clock(cells: Cells, purpose: str) -> Clock:
    """Return the table's clock, or say why it has none."""
    if (clock := Clock.of(cells)) is not None:
        return clock
    fault = "its times are all equal or mostly missing" if cells.has_times else "it has none"
    raise TableError(
        f"{purpose} needs the table's times, and {fault}. Name their field: time= / --time-field."
    )


def to_seconds(name: str, duration: Duration) -> float:
    """Return the length of the parameter `name`.

    >>> to_seconds("horizon", "2 weeks") == to_seconds("horizon", "14d") == 14 * DAY
    True
    """
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else 0.0
    if isinstance(duration, str) and (found := _DURATION.fullmatch(duration.strip().lower())):
        seconds = float(found[1]) * _UNITS[found[2]]
    if seconds <= 0:
        raise ParameterError(
            f"{name} must be a duration with its unit, such as '12h', '28d' or '6w', "
            f"not {listed([duration])}."
        )
    return seconds


def spelled(seconds: float) -> str:
    """Write a duration in days, or in hours if it is shorter than one."""
    number, unit = (seconds / DAY, "day") if seconds >= DAY else (seconds / 3600, "hour")
    return f"{number:.4g} {unit}{'s' * (number != 1)}"


def spelled_time(moment: float) -> str:
    """Write a time as a date, if it is one."""
    is_date = _CALENDAR[0] < moment < _CALENDAR[1]
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}" if is_date else f"{moment:.15g}"


def to_time(name: str, moment: Any) -> float:
    """Return one time as a table holds it. With no zone it is in UTC, as the reader takes it."""
    try:
        if isinstance(moment, str | date | np.datetime64):
            parsed = datetime.fromisoformat(str(moment).strip())
            return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        if not isinstance(moment, bool) and np.isfinite(moment):
            return float(in_seconds(np.array([moment], np.float64))[0])
    except (ValueError, TypeError, OverflowError):
        pass
    raise ParameterError(
        f"{name} must be a date such as '2024-03-01' or '2024-03-01T14:30Z', or a number, "
        f"not {listed([moment])}."
    )


def just_now(earlier: Cells | None = None) -> float:
    """Return the time of an event that has none: the present, and after all `earlier` lines."""
    times = earlier and earlier.times
    return max(time(), float(np.fmax.reduce(times.when, initial=0)) + 1e-3 if times else 0)


def in_seconds(numbers: Floats) -> Floats:
    """Return numeric times, with milli-, micro- and nanoseconds since 1970 as seconds."""
    if not (numbers >= 1e11).any():
        return numbers
    seconds: Floats = numbers / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], numbers, "right")
    return seconds


def _histogram(block: Cells) -> tuple[Floats, Floats, list[int]]:
    """Return the first time and each hour's last, their counts of lines, and how many have none."""
    when = np.empty(0) if block.times is None else block.times.when
    known = np.sort(when[~np.isnan(when)])
    is_last = np.diff(known // 3600, append=np.inf) > 0
    is_last[:1] = True
    lasts = np.flatnonzero(is_last)
    return known[lasts], np.diff(lasts, prepend=-1.0), [len(when) - len(known)]


def _end_of_bulk(times: Floats, counts: Floats) -> float:
    """Return the last of some rising times, leaving out any few that a long gap sets apart.

    A judgement: a share s of the lines, up to a tenth, is set apart by a gap of 10 s times the
    span of the rest. One line dated 2099 is, and so is one a month late. A holiday is no such gap.
    """
    later = 1 - counts.cumsum() / counts.sum()
    spans = times - times[np.argmax(later <= 0.9)]
    is_end = (later[:-1] <= 0.1) & (np.diff(times) > (spans * np.maximum(10 * later, 0.01))[:-1])
    is_end &= np.diff(times) > 3 * DAY
    return float(times[np.argmax(np.append(is_end, True))])
