"""How well one field's hidden cells were filled, beside what a person would do by hand."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.models.completion.stack.forecast import Forecast
from lacunar.models.completion.stack.sheet import Sheet
from lacunar.models.completion.stack.timeline import Gaps

_LEAST_CELLS = 5  # A judgement: fewer say nothing of the error.
_OF_NUMBERS = "the mean", "the group's mean", "a straight line"
_OF_CLASSES = "the commonest value", "the group's commonest", "the nearest value"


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
    def of(cls, sheet: Sheet, j: int, gaps: Gaps, forecast: Forecast, by_row: Floats) -> Self:
        """Judge a `forecast` for some observed cells, and the Gaussian's targets for them."""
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
        sums, counts = timeline.totals(targets, seen, gaps)
        levels = np.where(counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], usual)
        anchors = timeline.anchors(seen, gaps, 1)
        line = anchors.weighed(anchors.line(), targets, levels)
        applies = True, timeline.groups[-1] > 0, len(timeline.follows) > 0
        errors = np.where(applies, [error(usual), error(levels), error(line)], np.inf)
        return cls(
            len(truth),
            loss(forecast.fills()),
            (_OF_CLASSES if domain.is_nominal else _OF_NUMBERS)[errors.argmin()],
            float(errors.min()),
            float(errors[0]),
            error(by_row if domain.is_nominal else domain.values(by_row)),
        )


def _weights(is_hole: Flags, groups: Offsets, rows: Offsets) -> Floats:
    """Count each group by its holes, lest the errors of cities stand for those of small towns."""
    weights = np.bincount(groups, is_hole)[groups[rows]] / np.bincount(groups[rows])[groups[rows]]
    if np.count_nonzero(weights) < _LEAST_CELLS:
        weights = np.ones(len(rows))
    return np.asarray(weights / weights.sum())
