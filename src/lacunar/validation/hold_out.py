"""Setting cells aside, to choose a setting on data that the fit has not seen.

The numbers here are judgements: more held-out cells make a choice surer and slower, and leave
fewer to fit to.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.ranking.heap import Top
from lacunar.compute.ranking.top_n import top_in_blocks
from lacunar.compute.sampling import pick_cells
from lacunar.compute.sparse.cells import Cells
from lacunar.data.clock import require_clock
from lacunar.validation.backtest import cut_at, cut_rows_at, last_baskets, period_ends
from lacunar.validation.metrics import Hits

_SAMPLE_CELLS = 25_000_000
_POOLED_CELLS = 10_000  # A smaller table is divided once more for each time that it fits in this.
_LIST_LENGTH = 10


@dataclass(frozen=True)
class HoldOut:
    """Cells to `train` on, and other cells to `test` on, which are in this process."""

    train: Cells
    test: Cells
    sample: Indices | None = None

    @cached_property
    def asked(self) -> Indices:
        """The rows that have training cells, and whose test cells are here if they have any."""
        known = np.flatnonzero(self.train.counts).astype(np.int32)
        return known if self.sample is None else known[np.isin(known, self.sample)]

    @cached_property
    def rows(self) -> Indices:
        """The rows that have a test cell."""
        return np.flatnonzero(self.test.counts).astype(np.int32)

    def ndcg(self, rank: Callable[[int, Cells, Flags], Top]) -> float:
        """Return the mean nDCG@10 of the lists that `rank(n, hidden, allowed)` makes for `rows`."""
        top = rank(_LIST_LENGTH, self._histories, np.ones(self.train.shape[1], np.bool_))
        return float(Hits(top.indices, self.test.take(self.rows), _LIST_LENGTH).ndcg.mean())

    def ndcg_of_scores(self, add_scores: Callable[[Cells, Floats], None]) -> float:
        """Return the same of the scores that `add_scores(histories, zeros)` writes."""

        def scores(span: slice) -> Floats:
            out = np.zeros((span.stop - span.start, self.train.shape[1]), np.float32)
            add_scores(self._histories.part(span), out)
            return out

        return self.ndcg(lambda *request: top_in_blocks(scores, *request))

    @cached_property
    def _histories(self) -> Cells:
        return self.train.take(self.rows)


@dataclass(frozen=True, kw_only=True)
class HoldOutPolicy:
    """Which cells are set aside. Every "auto" parameter, `Auto` and `Imputer` go through it.

    Parameters
    ----------
    by
        "cells" takes a random `share` of each row's cells, and keeps the table's shape. "rows"
        takes that share of the rows whole, so that each part has only its own rows. "periods" cuts
        the lines at each of the last `max_folds` periods. "last" takes the last basket of `share`
        of the rows.
    horizon, adds
        For a cut by time: the seconds in a period, and whether a pair's lines add up.
    share, max_cells, max_rows
        How much is held out: this share, but at most about so many cells, from so many rows.
    max_folds
        A small table is divided up to this many times, and the results are pooled.
    min_cells, min_rows
        With fewer test cells, or fewer rows that have one, the table is too small to judge by.
    """

    by: Literal["cells", "rows", "periods", "last"] = "cells"
    share: float
    horizon: float = 0.0
    adds: bool = True
    max_cells: float = np.inf
    max_rows: int | None = None
    max_folds: int = 1
    min_cells: int = 1
    min_rows: int = 1

    def folds(self, cells: Cells, random: np.random.Generator) -> list[HoldOut]:
        """Divide `cells` with draws from `random`. Too small a table gives no folds."""
        n_folds = min(self.max_folds, 1 + _POOLED_CELLS // max(cells.size, 1))
        return self.divided(cells, n_folds, random)

    def divided(self, cells: Cells, n_folds: int, random: np.random.Generator) -> list[HoldOut]:
        """As `folds`, for a caller whose fits are cheap enough to choose their number."""
        folds = [fold for fold in self._divide(cells, n_folds, random) if fold.test.size]
        return folds if self.is_enough(*(fold.test for fold in folds)) else []

    def is_enough(self, *tests: Cells) -> bool:
        """Say whether the cells of `tests` are enough to judge by."""
        n_rows = sum(int(np.count_nonzero(test.counts)) for test in tests)
        return n_rows >= self.min_rows and sum(test.size for test in tests) >= self.min_cells

    def _netted(self, cells: Cells) -> Cells:
        return cells.where(lambda totals: totals > 0) if self.adds else cells

    def _divide(self, cells: Cells, n_folds: int, random: np.random.Generator) -> Iterator[HoldOut]:
        share = min(self.share, self.max_cells / max(cells.size, 1))
        match self.by:
            case "cells":
                for _ in range(n_folds):
                    yield _random_cells(cells, share, self.max_rows, random)
            case "rows":
                order = random.permutation(cells.shape[0])
                for fold in range(n_folds):
                    yield _whole_rows(cells, order[fold :: round(1 / share)][: self.max_rows])
            case "periods":
                clock = require_clock(cells, "A cut by time")
                for cut, stop in period_ends(clock, self.horizon, self.max_folds):
                    if cut >= clock.start + self.horizon / 2:
                        train, test = map(self._netted, cut_at(cells, cut, stop, adds=self.adds))
                        sample = random.permutation(np.flatnonzero(train.counts))[: self.max_rows]
                        yield HoldOut(train, _only(test, sample), sample.astype(np.int32))
            case "last":
                cuts = last_baskets(cells, adds=self.adds)
                ordered = random.permutation(np.flatnonzero(cuts < np.inf))
                cuts[ordered[min(int(share * len(ordered)), self.max_rows or len(cuts)) :]] = np.inf
                train, test = map(self._netted, cut_rows_at(cells, cuts, adds=self.adds))
                yield HoldOut(train, test.gathered())


FOR_ERRORS = HoldOutPolicy(share=0.1, max_cells=200_000, max_folds=5)
"""For a choice by the error of predictions."""

FOR_LISTS = HoldOutPolicy(share=0.2, max_rows=5000, min_rows=30)
"""For a choice by the nDCG of lists. Each held-out row costs a ranking of all the items."""


def sample_rows(
    cells: Cells, random: np.random.Generator, *, most: int = _SAMPLE_CELLS, per_column: int = 0
) -> Cells:
    """Return `cells`, or of a huge table enough rows, drawn by `random`, to choose a penalty by.

    The columns keep at least `per_column` cells on average.
    """
    enough = max(most, per_column * cells.shape[1])
    if cells.size <= enough:
        return cells
    kept = random.random(cells.shape[0]) < enough / cells.size
    return cells.restricted(kept, np.ones(cells.shape[1], np.bool_))


def _random_cells(
    cells: Cells, share: float, max_rows: int | None, random: np.random.Generator
) -> HoldOut:
    wanted = share_of_rows(cells, share, random)
    giving = np.flatnonzero(wanted)
    if max_rows is not None and len(giving) > max_rows:
        wanted[random.permutation(giving)[max_rows:]] = 0
    seed = _seed(cells, random)

    def part(is_test: bool) -> Cells:
        return cells.rewrite(
            lambda block, rows: block.keep(
                pick_cells(block, wanted[rows], seed, rows.start) == is_test
            )
        )

    return HoldOut(part(False), part(True).gathered())


def _only(cells: Cells, rows: Offsets) -> Cells:
    """Bring the cells of some rows to this process, in a table of the same shape."""
    kept = np.isin(np.arange(cells.shape[0]), rows)
    return cells.rewrite(lambda block, span: block.keep(kept[span].repeat(block.counts))).gathered()


def _whole_rows(cells: Cells, held: Offsets) -> HoldOut:
    kept, columns = ~np.isin(np.arange(cells.shape[0]), held), np.ones(cells.shape[1], np.bool_)
    return HoldOut(cells.restricted(kept, columns), cells.take(np.sort(held).astype(np.int32)))


def share_of_rows(cells: Cells, share: float, random: np.random.Generator) -> Offsets:
    """Return `share` of each row's number of cells, rounded at random, and never all of them."""
    wanted = (share * cells.counts + random.random(cells.shape[0])).astype(np.int64)
    return np.minimum(wanted, np.maximum(cells.counts - 1, 0))


def pick(cells: Cells, per_row: Offsets, random: np.random.Generator) -> Flags:
    """Flag `per_row[i]` random cells of each row i."""
    return pick_cells(cells, per_row, _seed(cells, random))


def _seed(cells: Cells, random: np.random.Generator) -> int:
    """Mix in the size: with the same seed, a split of a split would see only high draws."""
    return int(np.random.default_rng([int(random.integers(2**63)), cells.size]).integers(2**63))
