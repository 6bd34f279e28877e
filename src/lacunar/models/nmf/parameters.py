"""The parameters of `NMF`, which choose among its variants."""

from collections.abc import Sequence
from typing import Any, Literal

from lacunar.estimator.base import Estimator, estimator
from lacunar.models.nmf.engine import Penalty, Side, Solver
from lacunar.models.nmf.target import Loss
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import Automatic, Count, NonNegative, Positive, Share


@estimator
class Variant(Estimator):
    """Which objective a non-negative factorisation lowers, and how.

    Parameters
    ----------
    n_components
        The rank. "auto" raises it, up to 64, while factors help to predict held-out cells.
    loss
        `½ Σ (x - y)²`, or the Kullback-Leibler divergence `Σ x log(x / y) - x + y`.
    solver
        Coordinate descent, multiplicative updates, exact solutions of each side in turn, or
        projected gradient.
    init, n_starts
        The first start. Any others are random, and the lowest objective wins.
    penalty
        Adds `½ penalty (n ‖x‖² + 60 ‖x - mean x‖²)` for each row or column x with n cells that
        count. "auto" chooses it on held-out cells if some cells are unknown and no other penalty
        is given, and is otherwise 0.
    row_l1, row_l2, row_overlap, column_l1, column_l2, column_overlap
        Add `l1 Σ W + ½ l2 ‖W‖² + ½ overlap Σ_{a≠b} w_a·w_b`, and the same for H. If only one side
        has a penalty, the other side's factors have unit length, so rescaling cannot dodge it.
    offset
        Give each row, or each column, a constant of its own. It is stored as one more factor.
    smoothing
        The θ of nonsmooth NMF, which fits `W S Hᵀ` with `S = (1 - θ) I + θ 11ᵀ / k`.
    column_groups, group_weight
        A group's name for each column. The first group weighs 1, and group g weighs
        `group_weight ‖X₁‖² / ‖X_g‖²`, or under the KL loss the same with sums.
    stop, tol, max_iter
        Stop when a sweep gains less than the share `tol`, or when no column has changed its
        largest factor for 400 sweeps. "auto" is 1e-5, and 1e-8 on a table of up to 50,000 cells.
        With `tol=0`, run exactly `max_iter` sweeps and one more step on W.
    """

    n_components: Count | Automatic = "auto"
    loss: Loss = "frobenius"
    solver: Solver = "cd"
    init: Literal["nndsvd", "random"] = "nndsvd"
    n_starts: Count = 1
    penalty: NonNegative | Automatic = "auto"
    row_l1: NonNegative = 0.0
    row_l2: NonNegative = 0.0
    row_overlap: NonNegative = 0.0
    column_l1: NonNegative = 0.0
    column_l2: NonNegative = 0.0
    column_overlap: NonNegative = 0.0
    offset: Side | None = None
    smoothing: Share = 0.0
    column_groups: Sequence[Any] | None = None
    group_weight: Positive = 1.0
    stop: Literal["objective", "clusters"] = "objective"
    tol: NonNegative | Automatic = "auto"
    max_iter: Count = 2000

    def check_params(self) -> None:
        """Also refuse the one combination that has no minimum."""
        super().check_params()
        if self.smoothing and any(self.penalties[0]) != any(self.penalties[1]):
            raise ParameterError(
                "With smoothing, a penalty on one side alone is dodged by growing the other. "
                "Give both sides a penalty, or neither."
            )

    @property
    def penalties(self) -> tuple[Penalty, Penalty]:
        """Those on W, and those on H."""
        rows = Penalty(self.row_l1, self.row_l2, self.row_overlap)
        return rows, Penalty(self.column_l1, self.column_l2, self.column_overlap)
