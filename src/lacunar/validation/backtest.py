"""Dividing lines by time: at a date, or before each user's last basket."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.sparse.assemble import from_lines
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import Lines
from lacunar.data.clock import DAY, Clock, Duration, require_clock, spelled, to_seconds
from lacunar.data.table import Table
from lacunar.runtime.errors import TableError

FEWEST_USERS = 30
"""A judgement: fewer cannot tell one list from another."""

_FEWEST_RETURNING = 0.05  # Of a period's users. Below it, they are visits that straddle the cut.
_LONGER_HORIZONS = DAY * np.array([7, 14, 28, 91])

Chooser = Callable[[Indices, Floats], Flags]
"""Flags some of a block's lines, given their rows in the table and their times."""


@dataclass(frozen=True)
class Task:
    """What lists should predict.

    Attributes
    ----------
    horizon
        What users take within so many seconds. At 0 it is their next item or basket, and with
        None, time is ignored.
    reason
        Why, in a sentence.
    """

    horizon: float | None
    reason: str

    @classmethod
    def of(cls, table: Table, horizon: Duration | None) -> "Task":
        """Settle the parameter `horizon`, which may be "auto", "next" or None too."""
        if horizon is None:
            return cls(None, "Time is ignored, as asked.")
        if horizon == "auto":
            return cls._suited_to(table)
        clock = require_clock(table.cells, f"horizon={horizon!r}")
        if horizon == "next":
            return cls(0.0, "Lists are for each user's next item or basket, as asked.")
        if clock.in_steps:
            raise TableError(
                f"horizon={horizon!r} needs dates, and the table's times ({clock.start:g} to "
                f"{clock.now:g}) are only an order. Use horizon='next', or name a field of dates."
            )
        seconds = clock.counting("horizon", horizon).unit
        return cls(seconds, f"Lists are for the next {spelled(seconds)}, as asked.")

    @classmethod
    def _suited_to(cls, table: Table) -> "Task":
        if (clock := Clock.of(table.cells)) is None:
            fault = (
                "its times are all equal or mostly missing"
                if table.cells.has_times
                else "it has none"
            )
            return cls(None, f"The table's times are not used: {fault}.")
        first, last = time_spans(table.cells)
        n_ordered = int(np.sum(last > first))
        if clock.in_steps:
            why = "the times are an order, and not dates"
        else:
            usual, n_back = clock.usual_horizon, 0
            for seconds in usual, *_LONGER_HORIZONS[usual < _LONGER_HORIZONS].tolist():
                if clock.now - clock.start >= 3 * seconds:
                    is_active = last > clock.now - seconds
                    n_back = int(np.sum(is_active & (first <= clock.now - seconds)))
                    if n_back >= max(FEWEST_USERS, _FEWEST_RETURNING * is_active.sum()):
                        came = f"{n_back:,} users came back in the last such period"
                        return cls(seconds, f"Lists are for the next {spelled(seconds)}: {came}.")
            why = f"only {n_back:,} users came back in the last period"
        # The order in which someone rates old films, at one sitting, is not what they take next.
        if n_ordered >= FEWEST_USERS and (clock.in_steps or table.kind == "counts"):
            return cls(0.0, f"Lists are for each user's next item or basket: {why}.")
        why = f"only {n_ordered:,} users have more than one time" if clock.in_steps else why
        return cls(
            None, f"The table's times are not used: {why}. horizon= / --horizon overrides this."
        )


def check_horizon(horizon: Duration | None) -> None:
    """Refuse what is neither a duration nor one of the words."""
    if horizon is not None and horizon not in ("auto", "next"):
        to_seconds("horizon, unless it is 'auto', 'next' or None,", horizon)


def time_spans(cells: Cells, *, skips_returns: bool = False) -> tuple[Floats, Floats]:
    """Return each row's first and last known time, or NaN."""

    def ends(block: Cells, _: slice) -> Floats:
        out = np.full((2, block.shape[0]), np.nan)
        rows, _columns, values, times = block.lines()
        if times is not None:
            times = np.where((values < 0) & skips_returns, np.nan, times)
            np.fmin.at(out[0], rows, times)
            np.fmax.at(out[1], rows, times)
        return out

    first, last = np.hstack(cells.each(ends))
    return first, last


def cut_at(cells: Cells, cut: float, stop: float, *, adds: bool) -> tuple[Cells, Cells]:
    """Return the cells of the lines before `cut` or with no time, and of those up to `stop`."""
    return _divided(cells, adds, lambda _, t: ~(t >= cut), lambda _, t: (t >= cut) & (t < stop))


def cut_rows_at(cells: Cells, cuts: Floats, *, adds: bool) -> tuple[Cells, Cells]:
    """Return the cells of the lines before each row's own cut or with no time, and of the rest."""
    return _divided(cells, adds, lambda i, t: ~(t >= cuts[i]), lambda i, t: t >= cuts[i])


def last_baskets(cells: Cells, *, adds: bool) -> Floats:
    """Return the time of each row's last basket, or infinity if it has no earlier one."""
    first, last = time_spans(cells, skips_returns=adds)
    return np.where(last > first, last, np.inf)


def period_ends(clock: Clock, horizon: float, n_periods: int) -> list[tuple[float, float]]:
    """Return the cut and the stop of the last periods, the latest first."""
    ends = np.nextafter(clock.now - horizon * np.arange(n_periods + 1), np.inf).tolist()
    return list(zip(ends[1:], ends, strict=False))


def _divided(cells: Cells, adds: bool, *choosers: Chooser) -> tuple[Cells, Cells]:
    """The lines are divided first and merged then, so a pair may be on both sides."""
    train, test = (cells.rewrite(partial(_chosen, chooser, adds)) for chooser in choosers)
    return train, test


def _chosen(chooser: Chooser, add: bool, block: Cells, span: slice) -> Cells:
    rows, columns, values, times = block.lines()
    times = np.full(len(rows), np.nan) if times is None else times
    kept = chooser(rows + np.int32(span.start), times)
    lines = Lines(rows[kept], columns[kept], values[kept], times[kept])
    return from_lines(lines, block.shape, add=add)


def with_cells(table: Table, cells: Cells) -> Table:
    """Return `table` with some of its lines, on the same scale."""
    return replace(table, cells=cells, returns={}).with_scale(table.scale)
