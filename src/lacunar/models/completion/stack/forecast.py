"""What some cells of a field may hold: a best guess, its error, an interval and draws."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from lacunar.compute.kernel import Floats, Offsets
from lacunar.models.completion.stack.domain import Domain
from lacunar.models.completion.stack.spread import GRID

_COARSE = 20  # A judgement: means over this many slices of the errors are near enough.
_WIDEST = 1.5  # A judgement: the standard deviation of a logarithm whose mean is still of use.


@dataclass(frozen=True)
class Forecast:
    """A distribution for each cell.

    A number's score is its centre plus its spread times one of the `quantiles`. A category has a
    centre for each class, which is about its probability.
    """

    domain: Domain
    centres: Floats
    spreads: Floats
    quantiles: Floats
    persistence: Floats

    def take(self, cells: Offsets | slice) -> Self:
        """Return the forecast of some of the cells."""
        return replace(
            self,
            centres=self.centres[cells],
            spreads=self.spreads[cells],
            persistence=self.persistence[cells],
        )

    def probabilities(self) -> Floats:
        """Return the chance of each class."""
        chances = np.maximum(self.centres, 1e-6)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def fills(self) -> Floats:
        """Return the likeliest class, or the possible value that is nearest to the mean."""
        if self.domain.is_nominal:
            return np.asarray(self.domain.levels[self.centres.argmax(axis=1)])
        slices = self.quantiles.reshape(_COARSE, -1).mean(axis=1)
        errors = slices - slices.mean() if self.domain.side else np.zeros(1)
        # Past a width, the last slice alone would settle the mean, so it gives way to the centre.
        widths = self.spreads[:, None] * errors.std() * self.domain.spread
        errors = errors * (_WIDEST / np.maximum(widths, _WIDEST)) ** 2
        return self.domain.nearest(self._values(errors).mean(axis=1))

    def standard_errors(self) -> Floats:
        """Return the root mean square distance from the fill to what the cell may hold."""
        fills = self.fills()[:, None]
        if self.domain.is_nominal:
            squares = self.probabilities() * (self.domain.levels - fills) ** 2
            return np.asarray(np.sqrt(squares.sum(axis=1)))
        slices = self.quantiles.reshape(_COARSE, -1)
        errors = np.sign(slices.mean(axis=1)) * np.sqrt((slices**2).mean(axis=1))
        return np.asarray(np.sqrt(((self._values(errors) - fills) ** 2).mean(axis=1)))

    def interval(self, level: float) -> tuple[Floats, Floats]:
        """Return the ends of a central interval, which always holds the fill."""
        tail, fills = (1 - level) / 2, self.fills()
        if self.domain.is_nominal:
            below = self.probabilities().cumsum(axis=1)[:, :-1]
            lower, upper = (self.domain.levels[(below < p).sum(axis=1)] for p in (tail, 1 - tail))
        else:
            ends = self._values(np.interp([tail, 1 - tail], GRID, self.quantiles))
            lower, upper = self.domain.within(*ends.T)
        return np.minimum(lower, fills), np.maximum(upper, fills)

    def draws(self, normals: Floats) -> Floats:
        """Turn a standard normal number for each cell into one of its possible values."""
        shares = ndtr(normals)[:, None]
        if self.domain.is_nominal:
            below = self.probabilities().cumsum(axis=1)[:, :-1]
            return np.asarray(self.domain.levels[(below < shares).sum(axis=1)])
        return self.domain.nearest(self._values(np.interp(shares, GRID, self.quantiles))[:, 0])

    def _values(self, errors: Floats) -> Floats:
        return self.domain.values(self.centres + self.spreads[:, None] * errors)
