"""Checking that a table suits correspondence analysis, and wording what is odd about it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lacunar.analysis.base import SIDES, Side, Sides
from lacunar.analysis.ca.margins import Margin
from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.notes import Note, topic_of
from lacunar.data.table import Table
from lacunar.io.corner import CORNER, read_counts
from lacunar.io.layouts.totals import without_totals
from lacunar.io.options import option
from lacunar.io.surveys.field_lists import expanded
from lacunar.runtime.errors import TableError, UnknownLabelError, counted, listed, suggestion

_BLOCKS_SHOWN = 4
# A point with this share of an axis and less than this mass brings a warning. A judgement.
_OWNING_SHARE, _RARE_MASS = 0.5, 0.03


def as_counts(source: Any, expects_corner: bool = False, **options: Any) -> Table:
    """Read `source` as counts, and refuse ratings and negative cells."""
    table = read_counts(source, expects_corner, **options)
    if table.kind != "counts":
        raise TableError(
            "Correspondence analysis needs counts, and this table holds ratings. "
            f"To take an absent cell as zero, read it with {option('kind', 'counts')}."
        )
    if table.cells.count(lambda values: values < 0):
        negative = table.cells.where(lambda values: values < 0)
        row = np.flatnonzero(negative.counts)[:1].astype(np.int32)
        line = SparsePlusLowRank(negative).block(row, np.arange(table.shape[1], dtype=np.int32))[0]
        column = np.flatnonzero(line)[0]
        more = f", and so are {negative.size - 1:,} more" if negative.size > 1 else ""
        raise TableError(
            f"The count in row {listed([table.rows[row[0]]])}, column "
            f"{listed([table.columns[column]])} is negative ({line[column]:g}){more}. "
            "Correspondence analysis needs counts of 0 or more."
        )
    return table


def without_margins(table: Table) -> Table:
    """Leave out a Total row and column. One has half of the sum, so 30% is a safe first test."""
    sums = SparsePlusLowRank(table.cells) @ np.ones(table.shape[1])
    column_sums = SparsePlusLowRank(table.cells.T) @ np.ones(table.shape[0])
    if not sums.sum() < 1e300:
        raise TableError("The counts are too large to add up. Divide them all by one number.")
    largest = max(sums.max(initial=0), column_sums.max(initial=0))
    return without_totals(table) if largest > 0.3 * sums.sum() else table


def tells_of_total(note: str) -> bool:
    """Say whether a table's note reports a margin that was left out."""
    return topic_of(note) == "margin"


def all_but(labels: Labels, left_out: Sequence[Any], side: Side) -> Flags:
    """Flag the labels other than the supplementary ones, which may come as lists and ranges."""

    def find(label: Any) -> int:
        if (position := int(labels.find([label])[0])) == UNKNOWN:
            raise UnknownLabelError(
                f"The table has no {side[:-1]} {listed([label])} to make supplementary."
                f"{suggestion(str(label), map(str, labels[:10_000]))}"
            )
        return position

    wanted, flags = list(left_out), np.ones(len(labels), np.bool_)
    for label, position in zip(wanted, labels.find(wanted) if wanted else (), strict=True):
        is_plain = position != UNKNOWN or not isinstance(label, str)
        flags[find(label) if is_plain else expanded(label, list(map(str, labels)), find)] = False
    return flags


def without_corner(table: Table, allowed: Sides[Flags]) -> Sides[Flags]:
    """Make supplementary the last rows and columns, if the reader found that they never meet.

    Any other cell without a number must lie where a supplementary row and column do.
    """
    for note in (n for n in table.notes if isinstance(n, Note) and n.topic == CORNER):
        *spelled, is_evident = note.value
        rows, columns = (
            np.isin(np.arange(len(labels)), labels.find(names))
            for labels, names in zip((table.rows, table.columns), spelled, strict=True)
        )
        if not is_evident and ((allowed.rows & rows).any() or (allowed.columns & columns).any()):
            raise TableError(
                f"The count in row {named(table.rows, rows)}, column "
                f"{named(table.columns, columns)} is missing. Write 0 there, or make both "
                "supplementary."
            )
        allowed = Sides(allowed.rows & ~rows, allowed.columns & ~columns)
    return allowed


def require_two_way(margins: Sides[Margin]) -> None:
    """Refuse a table with fewer than two active rows or columns."""
    rows, columns = (margin.size for margin in margins)
    if min(rows, columns) < 2:
        raise TableError(
            "Correspondence analysis needs at least 2 rows and 2 columns that hold counts. "
            f"This table has {counted(rows, 'such row')} and {counted(columns, 'such column')}."
        )


def named(labels: Labels, flagged: Flags, limit: int = 5) -> str:
    """Quote the first few of the flagged labels."""
    return listed(labels.take(np.flatnonzero(flagged)), limit)


def why_not_counts(table: Table, margins: Sides[Margin]) -> str | None:
    """Say why the cells cannot be numbers of observations, if so.

    Totals may miss 100% by half a point for each cell, as rounding does, and by a judged 3 at most.
    """
    is_whole = not table.cells.count(lambda values: values != np.floor(values))
    for side, own, other in zip(SIDES, margins, reversed(margins), strict=True):
        totals, slack = own.totals[own.active], min(0.005 * other.size, 0.03)
        for whole in (100,) if is_whole else (100, 1):
            if np.abs(totals / whole - 1).max() <= slack + 1e-9:
                return (
                    f"Every {side[:-1]} adds up to {whole}, so the cells look like "
                    f"{side[:-1]} {'percentages' if whole == 100 else 'shares'}: "
                    f"all {side} weigh the same"
                )
    return None if is_whole else "Some cells are not whole numbers"


def share_of_low_expected(margins: Sides[Margin]) -> float:
    """Return the share of cells whose expected count is below 5, as in Cochran's rule."""
    rows, columns = (np.sort(margin.totals[margin.active]) for margin in margins)
    n_thin = np.searchsorted(columns, 5 * margins.rows.grand_total / rows).sum()
    return float(n_thin / (len(rows) * len(columns)))


def describe_blocks(table: Table, blocks: Sides[Offsets]) -> str:
    """List the first few blocks, which are numbered from the heaviest."""
    n_blocks = blocks.rows.max() + 1
    shown = [
        f"({number + 1}) rows {named(table.rows, blocks.rows == number, 3)} with columns "
        f"{named(table.columns, blocks.columns == number, 3)}"
        for number in range(min(int(n_blocks), _BLOCKS_SHOWN))
    ]
    more = f"; and {n_blocks - len(shown):,} more" if n_blocks > len(shown) else ""
    return f"{n_blocks:,} blocks that share no row or column: {'; '.join(shown)}{more}"


def dominant_rare_points(
    labels: Labels, margin: Margin, vectors: Floats, side: Side
) -> list[tuple[Any, str]]:
    """Name up to three light rows, or columns, that each make most of an axis, and word that."""
    found = []
    for axis, owner in np.argwhere(vectors.T**2 > _OWNING_SHARE).tolist():
        share, mass = vectors[owner, axis] ** 2, margin.masses[owner]
        if mass < _RARE_MASS:
            label = labels[owner]
            finding = (
                f"The rare {side[:-1]} {listed([label])} ({100 * mass:.2g}% of the counts) makes "
                f"{share:.0%} of axis {axis + 1}."
            )
            found.append((label, finding))
    return found[:3]
