"""Fields that others settle exactly, as a total is settled by its parts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.models.completion.stack.forecast import Forecast
from lacunar.models.completion.stack.guesses import Clues

# Judgements. A relation has at most this many terms, and holds in this many more rows than that.
_MOST_TERMS, _SPARE_ROWS, _MOST_ROWS = 12, 10, 2000
# It misses by no more than the field's own step, kept within these shares of its spread.
_FLOAT_NOISE, _LOOSEST = 1e-6, 0.02


@dataclass(frozen=True)
class Relation:
    """A field as `offset` plus `slopes` times the `terms`, which seldom misses by over `error`.

    The Gaussians blur such a relation, since they are shrunk and may take logarithms.
    """

    terms: Offsets
    slopes: Floats
    offset: float
    error: float

    @classmethod
    def find(cls, clues: Clues, j: int) -> Self | None:
        """Return the relation that settles field `j` of the fitted rows up to rounding, if any."""
        sheet = clues.sheet
        if j not in sheet.number_fields:
            return None
        rows = np.flatnonzero(~sheet.holes[:, j])
        values = sheet.values[rows[:: len(rows) // _MOST_ROWS + 1]]
        spread, step = values[:, j].std(), np.diff(np.unique(values[:, j])).min(initial=np.inf)
        limit = float(np.clip(step, _FLOAT_NOISE * spread, _LOOSEST * spread))
        likeliest = _likeliest(clues, j)
        tries = (cls._fit(values, j, likeliest[: n + 1], limit) for n in range(len(likeliest)))
        if found := next(filter(None, tries), None):
            for term in found.terms[::-1]:  # A needless term would only bring its holes along.
                found = cls._fit(values, j, found.terms[found.terms != term], limit) or found
        return found

    def settle(self, forecast: Forecast, values: Floats, hidden: Flags) -> Forecast:
        """Replace the forecast of each row of `values` in which none of the terms is `hidden`."""
        exact, scores = values[:, self.terms] @ self.slopes + self.offset, forecast.domain.scores
        is_open = np.asarray(hidden[:, self.terms].any(axis=1))
        return replace(
            forecast,
            centres=np.where(is_open[:, None], forecast.centres, scores(exact)[:, None]),
            spreads=np.where(is_open, forecast.spreads, scores(exact + self.error) - scores(exact)),
        )

    @classmethod
    def _fit(cls, values: Floats, j: int, terms: Offsets, limit: float) -> Self | None:
        known = values[:, [j, *terms]]
        known = known[~np.isnan(known).any(axis=1)]
        # Rows that repeat a value, such as 0, would let a few others be fitted by chance.
        if len(np.unique(known[:, 0])) < len(terms) + _SPARE_ROWS:
            return None
        means, spreads = known.mean(axis=0), known[:, 1:].std(axis=0) + 1e-300
        target, design = known[:, 0] - means[0], known[:, 1:] - means[1:]
        slopes = np.linalg.lstsq(design / spreads, target)[0] / spreads
        misses = target - design @ slopes
        if misses @ misses >= limit**2 * (len(known) - len(terms) - 1):
            return None
        # Rounding mostly misses by nothing, so the mean miss would give too narrow an interval.
        error = np.quantile(np.abs(misses), 0.95) + _FLOAT_NOISE * limit
        return cls(terms, slopes, means[0] - means[1:] @ slopes, error)


def _likeliest(clues: Clues, j: int) -> Offsets:
    """Order the other numbers by their partial correlation with field `j`."""
    fields, rows, plain = clues.sheet.number_fields, clues.gaussians.rows, clues.gaussians.plain
    own = np.flatnonzero(clues.sheet.encoding.is_number)
    precision = np.linalg.inv(plain.covariance if plain else rows.covariance[np.ix_(own, own)])
    ties = np.abs(precision[np.searchsorted(fields, j)]) / np.sqrt(precision.diagonal())
    ordered = fields[np.argsort(-ties, kind="stable")]
    return np.asarray(ordered[ordered != j][:_MOST_TERMS])
