"""What `CA` and `SparseCA` share: a table of counts, analysed as it is or robustly."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lacunar.analysis.base import Side, Sides
from lacunar.analysis.ca import contingency
from lacunar.analysis.ca.capture import N_AXES, Capture, find_capture, may_be_captured
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.ca.margins import residuals
from lacunar.compute.kernel import Flags
from lacunar.compute.linalg.svd import truncated_svd
from lacunar.data.notes import decided, option
from lacunar.estimator.base import estimator
from lacunar.runtime.parameters import Automatic

_ROUGH = 1e-3  # Shares of an axis are wanted to a per cent or so.
_ROBUST = (
    "each count n is damped to log(1 + n), and light {} and {} are drawn towards the centre. "
    "Its inertia has no chi-square reading"
)


@estimator
class TwoWay(Correspondence):
    """The analysis of a contingency table.

    Parameters
    ----------
    response
        The side that the other predicts. It makes the analysis non-symmetric (Lauro and D'Ambra,
        1984): X is then not divided by that side's margin, so rare responses count for little.
    robust
        Keep a few odd rows from capturing the axes: take log(1 + n) for each count n, and add the
        mean mass to each mass that X is divided by (Qin and Rohe, 2013). "auto" does so if, in a
        large and mostly empty table, ten rows would make much of one of the first five axes.
    """

    response: Side | None = None
    robust: bool | Automatic = False

    def _analyse_counts(self, source: Any, watched: Sequence[Side]) -> None:
        """Check and fit a table. Warn if a rare point of the `watched` sides owns an axis."""
        expects_corner = bool(len(self.supplementary_rows) and len(self.supplementary_columns))
        table = contingency.without_margins(contingency.as_counts(source, expects_corner))
        for note in filter(contingency.tells_of_total, table.notes):
            self._warn(note)
        allowed = Sides(
            contingency.all_but(table.rows, self.supplementary_rows, "rows"),
            contingency.all_but(table.columns, self.supplementary_columns, "columns"),
        )
        allowed = contingency.without_corner(table, allowed)
        self.table_, self._response, self._passive_columns = table, self.response, None
        self._choose_robustness(allowed)
        self._analyse(allowed)
        self._judge_counts(allowed)
        is_at_risk = not self.robust_ and may_be_captured(table.cells)
        self._name_dominant_rare_points(watched, option("robust", True) if is_at_risk else None)
        if is_at_risk and not self.caveats:
            self._warn_of_capture()

    def _choose_robustness(self, allowed: Sides[Flags]) -> None:
        self.robust_, reason = False, ""
        if self.robust == "auto" and (capture := self._plain_capture(allowed)):
            reason = f"In the textbook's analysis, {capture.told(self.noun('rows'))}. "
        self.robust_ = bool(reason) if self.robust == "auto" else bool(self.robust)
        if self.robust_:
            finding = f"{reason}This one is robust: " if reason else "The analysis is robust: "
            self._note(decided(finding + _ROBUST.format(*self.nouns), "robust", True))

    def _plain_capture(self, allowed: Sides[Flags]) -> Capture | None:
        cells = self.table_.cells
        if not may_be_captured(cells):
            return None
        margins = self._find_margins(cells, allowed)
        contingency.require_two_way(margins)
        axes = truncated_svd(residuals(cells, *margins), N_AXES, tol=_ROUGH, seed=self.random_state)
        return find_capture(axes.left, margins.rows)

    def _warn_of_capture(self) -> None:
        """Warn if ten rows make most of an axis: by coordinates, since weights may be sparse."""
        rows = self._points.rows
        spread = rows.principal * np.sqrt(rows.margin.weights)[:, None] / self.singular_values_
        if (capture := find_capture(spread, rows.margin)) and capture.share > 0.5:
            self._warn(
                f"Only {capture.told(self.noun('rows'))}.",
                advice=f"For axes that many share, pass {option('robust', True)}.",
            )

    def _judge_counts(self, allowed: Sides[Flags]) -> None:
        cells = self.table_.cells
        margins = self._find_margins(cells, allowed) if self.robust_ else self._margins
        self._why_not_counts = contingency.why_not_counts(self.table_, margins)
        if self.robust_:
            return
        if self._why_not_counts:
            self._note(f"{self._why_not_counts}, and there is no chi-square test.")
        elif (thin := contingency.share_of_low_expected(margins)) > 0.2:
            self._note(f"{thin:.0%} of the expected counts are below 5: the p-value is rough.")
