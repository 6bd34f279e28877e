"""Dividing a table's cells into training and test."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Literal

import numpy as np

from lacunar.compute.kernel import Flags, Floats
from lacunar.data.clock import Clock, Duration, require_clock, spelled, spelled_time, to_time
from lacunar.data.returns import with_returns
from lacunar.data.table import Table
from lacunar.runtime.docstrings import documented
from lacunar.runtime.errors import ParameterError, TableError, counted, warn
from lacunar.runtime.parameters import Count, Natural, Positive, check_fields
from lacunar.validation.backtest import (
    Task,
    cut_at,
    cut_rows_at,
    last_baskets,
    period_ends,
    time_spans,
)
from lacunar.validation.folds import Fold, backtest_fold
from lacunar.validation.hold_out import pick, share_of_rows

Method = Literal["random", "k-fold", "leave-n-out", "time", "last", "users"]

_USUAL_SHARE, _USUAL_FOLDS = 0.2, 5
_FATES = "Took {0} with no time as older than the cut.", "Left out {0} dated long after {1}."
_FEWEST_RETURNING = 20  # A judgement: with fewer, a backtest is too noisy to be the default.


@documented
@dataclass(frozen=True)
class Split:
    """A way to hold cells out.

    Parameters
    ----------
    method
        - "random": `test_share` of each user's cells, and never all of them.
        - "k-fold": each cell is tested once, with each user's cells dealt evenly over `n_folds`.
        - "leave-n-out": `n_held_out` random cells of each user who has more.
        - "time": fit on the lines before a cut, and test on those in the `horizon` after it.
          `n_folds` periods follow each other. Lines at the time of the cut are all test.
        - "last": each user's last item or basket.
        - "users": `test_share` of the users are left out of the fit. They are then folded in
          from their other cells, and tested on `test_share` of their own.
    test_share, n_folds, n_held_out
        How much is held out, as each method above says. By default the share is 0.2, and there
        are five folds, or one period. For "time", a share puts the cut before so many of the cells.
    random_state
        The seed.
    horizon
        The length of a period, such as "28d". By default it is the one that `Auto` would take.
    cut
        The date of the first cut. By default the last period ends with the table.

    Examples
    --------
    >>> import lacunar as lc
    >>> table = lc.read(np.ones((3, 10)), kind="counts")
    >>> [(fold.train.n_cells, fold.test.size) for fold in Split("k-fold", n_folds=3).folds(table)]
    [(20, 10), (20, 10), (20, 10)]
    """

    method: Method = "random"
    test_share: Positive | None = None
    n_folds: Count | None = None
    n_held_out: Count = 1
    random_state: Natural = 0
    horizon: Duration | None = None
    cut: str | date | np.datetime64 | float | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        if self._share >= 1 or (self.method == "k-fold" and self.n_folds == 1):
            raise ParameterError("A split needs a test_share below 1, and n_folds of 2 or more.")
        if self.method != "time" and (self.horizon, self.cut) != (None, None):
            raise ParameterError(f"A horizon or a cut needs the split 'time', not {self.method!r}.")

    @classmethod
    def suited_to(cls, table: Table) -> "Split":
        """Return a backtest if the table's times allow one, and otherwise the random split.

        Parameters
        ----------
        table
            The `Table` to divide.
        """
        if (horizon := Task.of(table, "auto").horizon) is not None:
            return cls("time" if horizon else "last")
        if (clock := Clock.of(table.cells)) is None or clock.in_steps or not table.cells.is_local:
            return cls()
        (first, last), cut = time_spans(table.cells), cls("time")._periods(table, clock)[0][0]
        return cls(
            "time" if np.sum((first < cut) & (last >= cut)) >= _FEWEST_RETURNING else "random"
        )

    def describe(self, table: Table) -> str:
        """Say what is held out.

        Parameters
        ----------
        table
            The `Table` to divide.
        """
        if self.method == "time":
            periods = self._periods(table, clock := require_clock(table.cells, "A split by time"))
            (cut, stop), since = periods[0], spelled_time(min(periods)[0])
            if clock.in_steps:
                return f"the lines from time {since}"
            return (
                f"{counted(len(periods), 'period')} of {spelled(round(stop - cut))}, from {since}"
            )
        return {
            "random": f"{self._share:.0%} of each user's cells, at random",
            "k-fold": f"every cell once, in {self.n_folds or _USUAL_FOLDS} folds",
            "leave-n-out": f"{self.n_held_out} of each user's cells, at random",
            "last": "each user's last item or basket",
            "users": f"some cells of {self._share:.0%} of the users, who were left out of the fit",
        }[self.method]

    def folds(self, table: Table) -> Iterator[Fold]:
        """Yield the folds: `n_folds` of them for "k-fold" and "time", and otherwise one.

        Parameters
        ----------
        table
            The `Table` to divide.
        """
        cells, random = table.cells, np.random.default_rng(self.random_state)
        match self.method:
            case "random":
                yield self._fold(
                    table, pick(cells, share_of_rows(cells, self._share, random), random)
                )
            case "leave-n-out":
                wanted = np.where(cells.counts > self.n_held_out, self.n_held_out, 0)
                yield self._fold(table, pick(cells, wanted, random))
            case "k-fold":
                rows, turns = cells.row_indices(), np.empty(cells.size, np.int64)
                turns[np.argsort(rows + random.random(cells.size) / 2)] = np.arange(cells.size)
                for number in range(n_folds := self.n_folds or _USUAL_FOLDS):
                    yield self._fold(table, turns % n_folds == number)
            case "time" | "last":
                yield from self._backtests(table)
            case "users":
                eligible = random.permutation(np.flatnonzero(cells.counts > 1))
                is_out = np.zeros(table.shape[0], np.bool_)
                is_out[eligible[: max(round(self._share * len(eligible)), 1)]] = True
                wanted = np.maximum(share_of_rows(cells, self._share, random), 1) * is_out
                tested, unfitted = pick(cells, wanted, random), np.repeat(is_out, cells.counts)
                train = self._fold(table, unfitted).train
                yield Fold(train, table.cells.keep(tested), table.keep(unfitted & ~tested))

    def _fold(self, table: Table, tested: Flags) -> Fold:
        if tested.all() or not tested.any():
            raise TableError(
                f"The {self.method} split of {counted(table.n_cells, 'cell')} leaves nothing to "
                f"{'train' if tested.any() else 'test'} on. Choose another, or give more data."
            )
        return Fold(table.keep(~tested), table.cells.keep(tested))

    def _backtests(self, table: Table) -> Iterator[Fold]:
        whole, adds = with_returns(table), table.kind == "counts"
        clock = require_clock(table.cells, f"The split {self.method!r}")
        if self.method == "last":
            yield backtest_fold(whole, *cut_rows_at(whole.cells, _cuts(table, whole), adds=adds))
            return
        counts = table.cells.each(lambda block, _: _n_undated(block.lines().times, clock))
        for n, fate in zip(np.sum(counts, axis=0), _FATES, strict=True):
            if n:
                warn(fate.format(counted(int(n), "line"), spelled_time(clock.now)))
        for cut, stop in self._periods(table, clock):
            yield backtest_fold(whole, *cut_at(whole.cells, cut, stop, adds=adds))

    def _periods(self, table: Table, clock: Clock) -> list[tuple[float, float]]:
        """Return each period's cut and stop."""
        end, n_periods = float(np.nextafter(clock.now, np.inf)), self.n_folds or 1
        horizon = self.horizon and clock.counting("horizon", self.horizon).unit
        if (
            self.cut is None
            and self.test_share is None
            and (horizon := horizon or Task.of(table, "auto").horizon)
        ):
            return period_ends(clock, float(horizon), n_periods)
        if self.cut is None:
            times = np.minimum(np.asarray(table.times), clock.now)
            cut = float(np.nanquantile(times, 1 - self._share, method="higher"))
        else:
            cut = to_time("cut", self.cut)
        ends = cut + np.arange(n_periods + 1) * (horizon or (end - cut) / n_periods)
        ends[-1] = ends[-1] if horizon else end
        return list(pairwise(ends.tolist()))

    @property
    def _share(self) -> float:
        return self.test_share or _USUAL_SHARE


def _cuts(table: Table, whole: Table) -> Floats:
    """Return the time of each user's last basket. A later return is not one."""
    return np.pad(
        last_baskets(table.cells, adds=table.kind == "counts"),
        (0, whole.shape[0] - table.shape[0]),
        constant_values=np.inf,
    )


def _n_undated(times: Floats | None, clock: Clock) -> list[int]:
    """Count the lines with no time, and those far later than the rest."""
    return [0, 0] if times is None else [int(np.isnan(times).sum()), int((times > clock.now).sum())]
