"""When the lines behind some cells happened."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets


class Lines(NamedTuple):
    """Cells before they are merged: in any order, and perhaps repeated."""

    rows: Indices
    columns: Indices
    values: Floats
    times: Floats | None = None

    @classmethod
    def joined(cls, *parts: "Lines") -> "Lines":
        """Return the lines of all `parts`. They have times if all the parts do."""
        fields = zip(*parts, strict=True)
        return cls(*(None if any(x is None for x in f) else np.concatenate(f) for f in fields))  # type: ignore[arg-type]


class Times(NamedTuple):
    """Cell k has the lines `starts[k]:starts[k + 1]`, oldest first. NaN, for unknown, is oldest.

    If each cell has one line, `amounts` and `starts` are None.
    """

    when: Floats
    amounts: Floats | None = None
    starts: Offsets | None = None

    @classmethod
    def stacked(cls, parts: Sequence["Times"], values: Sequence[Floats]) -> "Times":
        """Join the times of several runs of cells, which have these `values`."""
        when = np.concatenate([part.when for part in parts])
        if all(part.starts is None for part in parts):
            return cls(when)
        pairs = zip(parts, values, strict=True)
        amounts = np.concatenate([own if p.amounts is None else p.amounts for p, own in pairs])
        return cls(when, amounts, np.cumsum(np.concatenate([[0], *(p.counts for p in parts)])))

    @property
    def counts(self) -> Offsets:
        """The number of lines of each cell."""
        return np.ones(len(self.when), np.int64) if self.starts is None else np.diff(self.starts)

    @property
    def latest(self) -> Floats:
        """The time of each cell's last line."""
        return self.when if self.starts is None else self.when[self.starts[1:] - 1]

    def take(self, cells: Offsets | slice) -> "Times":
        """Return the times of the cells at some positions."""
        if self.starts is None or self.amounts is None:
            return Times(self.when[cells])
        if isinstance(cells, slice):
            starts = self.starts[cells.start : cells.stop + 1]
            run = slice(starts[0], starts[-1])
            return Times(self.when[run], self.amounts[run], starts - starts[0])
        starts, lines = spanned(self.starts[:-1][cells], self.starts[1:][cells])
        return Times(self.when[lines], self.amounts[lines], starts)


def by_group_and_time(groups: Offsets | Indices, times: Floats) -> Offsets:
    """Return the stable order by rising `groups`, which are in order, and within each by time."""
    # Complex numbers sort by one part and then the other, and groups in order need no merging.
    keys = np.column_stack([groups, np.fmax(times, -np.inf, dtype=np.float64)])
    return np.argsort(keys.view(np.complex128).ravel(), kind="stable")


def spanned(starts: Offsets, stops: Offsets) -> tuple[Offsets, Offsets]:
    """Return where each run begins once the runs are joined, and all the positions in them."""
    joined = np.concatenate([[0], np.cumsum(stops - starts)])
    return joined, np.repeat(starts - joined[:-1], stops - starts) + np.arange(joined[-1])
