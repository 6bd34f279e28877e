"""Recommenders for which an interaction counts for less as it ages."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.sparse.cells import Cells
from lacunar.data.clock import Clock, Duration, require_clock, to_seconds
from lacunar.data.occasions import Occasions
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.state import learned

STEPS_A_PERIOD = 4.0
"""On a table with only an order, this many baskets stand for a period. A judgement."""

_MOST_HALVINGS = 20  # An older interaction keeps this little weight, far from underflow.


@estimator
class Fading(Recommender):
    """An interaction of age t weighs `2 ** (-t / half_life)`. Ages are counted from the fit's end.

    Parameters
    ----------
    half_life
        A duration such as "7d". On a table with only an order, it is a number of the user's own
        baskets. "auto" follows the table's span, and None ignores time.

    Attributes
    ----------
    clock_
        Counts ages in half-lives, or is None.
    """

    usual_periods: ClassVar[float] = 3.0
    """The half-life that "auto" stands for, in the table's usual horizons."""

    half_life: Duration | None = None

    clock_: Clock | None = learned()

    @property
    def uses_time(self) -> bool:
        """Whether the fit reads the cells' times."""
        return self.half_life is not None

    def check_params(self) -> None:
        """Also refuse a half-life that is no duration."""
        super().check_params()
        if isinstance(self.half_life, str) and self.half_life != "auto":
            to_seconds("half_life", self.half_life)

    def _set_clock(self, table: Table) -> None:
        self.clock_ = None
        if self.half_life == "auto":
            self.clock_ = usual_clock(table.cells, self.usual_periods)
        elif self.half_life is not None:
            clock = require_clock(table.cells, "half_life")
            self.clock_ = clock.counting("half_life", self.half_life)

    def _faded(self, cells: Cells, *, from_latest: bool = False) -> Cells:
        """Return each interaction's weight. Ages may be counted from the user's latest."""
        return cells.rewrite(partial(_faded_block, self.clock_, self.liked_, from_latest))


def usual_clock(cells: Cells, n_periods: float) -> Clock | None:
    """Return the table's clock, with this many of its usual horizons as the unit."""
    if (clock := Clock.of(cells)) is None:
        return None
    return replace(
        clock, unit=n_periods * (STEPS_A_PERIOD if clock.in_steps else clock.usual_horizon)
    )


def fades(occasions: Occasions, clock: Clock | None, *, from_latest: bool = False) -> Floats:
    """Return the weight that is left of each occasion. With no times, it is all left."""
    if clock is None or not occasions.cells.has_times:
        return occasions.weights
    ages = clock.ages(occasions)
    ages = occasions.since_latest(ages) if from_latest else ages
    left: Floats = occasions.weights * np.exp2(-np.minimum(ages, _MOST_HALVINGS))
    return left


def recent_shares(cells: Cells, clock: Clock | None, liked: float | None) -> Floats:
    """Return the share of the users who took each item, with each user fading."""

    def total(block: Cells, rows: slice) -> Floats:
        faded = _faded_block(clock, liked, False, block, rows)
        return np.bincount(faded.indices, faded.values, block.shape[1]).astype(np.float64)

    shares: Floats = np.sum(cells.each(total), axis=0) / cells.shape[0]
    return shares


def _faded_block(
    clock: Clock | None, liked: float | None, from_latest: bool, block: Cells, _: slice
) -> Cells:
    occasions = Occasions(block, liked)
    return occasions.with_values(occasions.maxima(fades(occasions, clock, from_latest=from_latest)))
