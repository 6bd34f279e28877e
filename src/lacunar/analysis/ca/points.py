"""One side of a correspondence analysis, as points on its axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from lacunar.analysis.base import Side, by_axis
from lacunar.analysis.ca.margins import Margin
from lacunar.compute.kernel import Flags, Floats
from lacunar.compute.linalg.dense import reciprocal
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import Labels

if TYPE_CHECKING:
    import pandas as pd

Scaling = Literal["principal", "standard", "row-principal", "column-principal", "contribution"]

_AT_CENTRE = 1e-24  # A squared distance below this is rounding.


@dataclass(frozen=True, eq=False)
class Points:
    """The rows, or the columns. Arrays have a line for each label, whether active or not.

    Attributes
    ----------
    values
        The singular value d of each axis.
    vectors
        This side's unit vectors, p or q.
    projections
        The points' products with the other side's unit vectors.
    squares
        The points' squared distances from the centre.
    is_weightless
        The points that stand for nobody, and have totals only so as to be placed.
    """

    side: Side
    labels: Labels
    margin: Margin
    values: Floats
    vectors: Floats
    projections: Floats
    squares: Floats
    is_weightless: Flags | bool = False

    @property
    def masses(self) -> Floats:
        """Each point's total, as a share of the table's. Supplementary ones have theirs too."""
        return np.where(self.is_weightless, 0, self.margin.totals / self.margin.grand_total)

    @cached_property
    def stretch(self) -> Floats:
        """The factors that give the projections the variance d². They are 1 in plain CA."""
        return self.values * reciprocal(np.sqrt(self.margin.weights @ self.projections**2))

    @cached_property
    def principal(self) -> Floats:
        """The principal coordinates."""
        return self.projections * self.stretch

    @cached_property
    def cos2(self) -> Floats:
        """The squared cosine between each point and each axis. It is 0 at the centre."""
        inverse = reciprocal(np.where(self.squares > _AT_CENTRE, self.squares, 0))
        return np.minimum(self.projections**2 * inverse[:, None], 1)

    @property
    def weights(self) -> Floats:
        """dp / √r, or dq / √c. In plain CA, these are the principal coordinates."""
        return self.vectors * self.values * self.margin.standardiser[:, None]

    @property
    def placed(self) -> Flags:
        """The points of the map: the active and the supplementary ones."""
        return self.margin.active | self.margin.supplementary

    @property
    def roles(self) -> NDArray[np.str_]:
        """Whether each point is "active", "passive" or "supplementary"."""
        flags = [self.margin.active, self.margin.passive]
        return np.select(flags, ["active", "passive"], "supplementary")

    def scaled(self, scaling: Scaling) -> Floats:
        """Return this side's coordinates under `scaling`."""
        leading = "columns" if scaling == "column-principal" else "rows"
        if scaling == "principal" or (scaling != "standard" and self.side == leading):
            return self.principal
        standard = self.principal / self.values
        if scaling != "contribution" or self.margin.is_response:
            return standard
        weights = self.margin.divisors(self.margin.totals) / self.margin.grand_total
        return np.asarray(standard * np.sqrt(weights)[:, None])

    def centred_standard(self) -> Floats:
        """Return the scores whose average over a profile is that profile's projection."""
        scores: Floats = self.vectors * self.margin.standardiser[:, None]
        scores[self.margin.counted] -= self.margin.masses @ scores
        return scores

    def active(self, values: Floats) -> "pd.DataFrame":
        """Return the active points' lines of an array by axis, as a labelled frame."""
        return self._frame(values, self.margin.active)

    def supplementary(self, values: Floats) -> "pd.DataFrame":
        """Return the supplementary points' lines of an array by axis, as a labelled frame."""
        return self._frame(values, self.margin.supplementary)

    def statistics(self) -> "pd.DataFrame":
        """Return each active point's mass, distance from the centre, and inertia."""
        margin = self.margin
        values = margin.masses, np.sqrt(self.squares), margin.weights * self.squares
        return self.active(np.column_stack(values)).set_axis(
            ["mass", "distance", "inertia"], axis=1
        )

    def to_frame(self) -> "pd.DataFrame":
        """Return a line for each point that is not empty, with all that is known of it."""
        import pandas as pd

        margin = self.margin
        fields: dict[str, Any] = {
            "role": self.roles,
            "mass": self.masses,
            "distance": np.sqrt(self.squares),
        }
        by_name = {"axis": self.principal, "contribution": self.vectors**2, "cos2": self.cos2}
        for name, values in by_name.items():
            fields |= {f"{name}_{k + 1}": column for k, column in enumerate(values.T)}
        labels = list(map(str, self.labels))
        return pd.DataFrame({"side": self.side[:-1], "label": labels, **fields})[margin.totals > 0]

    def ellipses(
        self, cells: Cells, other: "Points", pair: list[int], level: float
    ) -> "pd.DataFrame":
        """Return the ellipses that hold `level` of the replicates, if those are normal.

        A point is the mean score of its n observations, so its covariance is theirs over n.
        """
        x, y = (other.centred_standard() * self.stretch)[:, pair].T
        inverse = reciprocal(self.margin.divisors(self.margin.totals))[:, None]
        moments = (SparsePlusLowRank(cells) @ np.column_stack([x * x, x * y, y * y])) * inverse
        x, y = self.principal[:, pair].T
        xx, xy, yy = ((moments - np.column_stack([x * x, x * y, y * y])) * inverse).T
        mean, gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
        lengths = np.sqrt(-2 * np.log1p(-level) * np.maximum([mean + gap, mean - gap], 0))
        angle = np.degrees(np.arctan2(2 * xy, xx - yy) / 2)
        frame = self._frame(np.column_stack([x, y, *lengths, angle]), self.placed)
        return frame.set_axis(["x", "y", "major", "minor", "angle"], axis=1)

    def _frame(self, values: Floats, chosen: Flags) -> "pd.DataFrame":
        return by_axis(values[chosen], self.labels.take(np.flatnonzero(chosen)), self.side)


def orthogonality(sides: Sequence[Points]) -> "pd.DataFrame":
    """Return the inner products and cosines of each pair of axes, in weights and coordinates."""
    import pandas as pd

    spreads = sides[0].values
    first, second = np.triu_indices(len(spreads), 1)
    norms = spreads[first] * spreads[second]
    frames = []
    for points in sides:
        by_name = {"weights": points.weights, "coordinates": points.principal}
        for name, values in by_name.items():
            inner = (values.T @ (values * points.margin.weights[:, None]))[first, second]
            pairs = {"of": f"{points.side[:-1]} {name}", "axis": first + 1, "other": second + 1}
            frames.append(pd.DataFrame(pairs).assign(inner_product=inner, cosine=inner / norms))
    return pd.concat(frames, ignore_index=True)
