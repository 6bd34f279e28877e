"""How well one field's hidden cells were filled, beside what a person would do by hand."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.models.completion.stack.cases import Cases
from lacunar.models.completion.stack.forecast import Forecast
from lacunar.models.completion.stack.sheet import Sheet
from lacunar.models.completion.stack.timeline import Gaps, sums_by

_LEAST_CELLS = 5  # A judgement: fewer say nothing of the error.
_CLEARLY = 0.97  # A judgement: the best of many categories gains a little by chance.
_OF_NUMBERS = "the mean", "the group's mean", "a straight line", "a category's mean"
_OF_CLASSES = (
    "the commonest value",
    "the group's commonest",
    "the nearest value",
    "a category's commonest",
)


@dataclass(frozen=True)
class HeldOut:
    """Errors in the field's own units: the RMSE of a number, or the share of wrong classes.

    Attributes
    ----------
    simple, simple_error
        The best simple guess, in words, and its error.
    usual_error, gaussian_error
        Those of the mean or commonest value, and of the row's Gaussian alone.
    """

    n_cells: int = 0
    error: float = np.nan
    simple: str = _OF_NUMBERS[0]
    simple_error: float = np.nan
    usual_error: float = np.nan
    gaussian_error: float = np.nan

    @classmethod
    def of(cls, sheet: Sheet, j: int, cases: Cases, forecast: Forecast, by_row: Floats) -> Self:
        """Judge a `forecast` for the typical `cases`, and the Gaussian's targets for them."""
        gaps = Gaps(*(part[: cases.n_typical] for part in cases.gaps))
        domain, timeline, values = forecast.domain, sheet.timeline, sheet.values[:, j]
        truth, seen = values[gaps.rows], np.flatnonzero(~np.isnan(values))
        if len(truth) < _LEAST_CELLS:
            return cls()
        targets = sheet.encoding.targets(j, values) if domain.is_nominal else values[:, None]
        targets = np.nan_to_num(targets)

        weights = _weights(np.isnan(values), timeline.groups, gaps.rows)

        def loss(fills: Floats) -> float:
            if domain.is_nominal:
                return float(weights @ (fills != truth))
            return float(np.sqrt(weights @ (fills - truth) ** 2))

        def error(guesses: Floats) -> float:
            return loss(
                domain.levels[guesses.argmax(axis=1)] if domain.is_nominal else guesses[:, 0]
            )

        usual = np.tile(targets[seen].mean(axis=0), (len(truth), 1))
        levels = _means(*timeline.totals(targets, seen, gaps), usual)
        anchors = timeline.anchors(seen, gaps, 1)
        line = anchors.weighed(anchors.line(), targets, levels)
        applies = True, timeline.groups[-1] > 0, len(timeline.follows) > 0
        errors = np.where(applies, [error(usual), error(levels), error(line)], np.inf)
        means = _by_category(
            sheet, gaps.rows, cases.hidden[: len(truth)], targets[gaps.rows], usual
        )
        by_category = min(map(error, means), default=np.inf)
        if by_category < _CLEARLY * errors.min():
            errors = np.append(errors, by_category)
        return cls(
            len(truth),
            loss(forecast.fills()),
            (_OF_CLASSES if domain.is_nominal else _OF_NUMBERS)[errors.argmin()],
            float(errors.min()),
            float(errors[0]),
            error(by_row if domain.is_nominal else domain.values(by_row)),
        )


def _means(sums: Floats, counts: Offsets, usual: Floats) -> Floats:
    return np.where(counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], usual)


def _by_category(
    sheet: Sheet, rows: Offsets, hidden: Flags, targets: Floats, usual: Floats
) -> Iterator[Floats]:
    """Yield for each category the mean `targets` of the other `rows` that are of the same class."""
    groups = sheet.timeline.groups
    for k, domain in enumerate(sheet.encoding.domains):
        if not domain.is_nominal or not (shown := np.flatnonzero(~hidden[:, k])).size:
            continue
        codes = domain.codes(sheet.values[rows[shown], k]).astype(np.int64)
        sizes, homes = np.bincount(codes), np.zeros(codes.max() + 1)
        homes[codes] = groups[rows[shown]]
        if groups[-1] and (homes[codes] == groups[rows[shown]]).all():
            continue  # It names the groups, and would see the rows that a gap hides.
        means, own = usual.copy(), targets[shown]
        means[shown] = _means(sums_by(codes, own)[codes] - own, sizes[codes] - 1, usual[shown])
        yield means


def _weights(is_hole: Flags, groups: Offsets, rows: Offsets) -> Floats:
    """Count each group by its holes, lest the errors of cities stand for those of small towns."""
    weights = np.bincount(groups, is_hole)[groups[rows]] / np.bincount(groups[rows])[groups[rows]]
    if np.count_nonzero(weights) < _LEAST_CELLS:
        weights = np.ones(len(rows))
    return np.asarray(weights / weights.sum())
