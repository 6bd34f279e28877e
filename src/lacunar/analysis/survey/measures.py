"""The numeric variables of a survey, set against its axes and its clusters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lacunar.analysis.survey.significance import of_means
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.linalg.dense import reciprocal


class Measures(NamedTuple):
    """Lines by numeric variables, with NaN for no answer, and what each line counts for.

    Each variable is judged on those who answered it.
    """

    names: list[str]
    numbers: Floats
    frequencies: Floats

    @property
    def n_answers(self) -> Floats:
        """The weight of the lines that answered each variable."""
        return np.asarray(self.frequencies @ ~np.isnan(self.numbers))

    def correlations(self, coordinates: Floats) -> Floats:
        """Return the weighted correlations of the variables with the axes. A constant has 0."""
        out = np.zeros((len(self.names), coordinates.shape[1]))
        for k, (shares, _, centred, spread) in enumerate(self._each()):
            axes = coordinates - shares @ coordinates
            out[k] = (shares * centred) @ axes * reciprocal(spread * np.sqrt(shares @ axes**2))
        return out.clip(-1, 1)

    def by_group(self, groups: Offsets, n_groups: int) -> Floats:
        """Return the means, the overall means and the test values, each as groups by variables."""
        out = np.zeros((3, n_groups, len(self.names)))
        for k, (shares, mean, centred, spread) in enumerate(self._each()):
            sizes = np.bincount(groups, shares, n_groups).astype(np.float64)
            gaps = np.bincount(groups, shares * centred, n_groups) * reciprocal(sizes)
            total = float(self.frequencies[shares > 0].sum())
            out[0, :, k], out[1, :, k] = np.where(sizes > 0, mean + gaps, np.nan), mean
            out[2, :, k] = of_means(gaps / (spread or np.inf), sizes * total, total)
        return out

    def _each(self) -> Iterator[tuple[Floats, float, Floats, float]]:
        """Yield each variable's weights, which add up to 1, its mean, deviations and spread."""
        for values in self.numbers.T:
            weights = np.where(np.isnan(values), 0, self.frequencies)
            shares = weights / (weights.sum() or 1)
            origin = np.nan_to_num(values[shares.argmax()])  # So that a constant is exactly 0.
            offsets = np.where(shares > 0, values - origin, 0)
            centred = offsets - shares @ offsets
            yield (
                shares,
                float(origin + shares @ offsets),
                centred,
                float(np.sqrt(shares @ centred**2)),
            )
