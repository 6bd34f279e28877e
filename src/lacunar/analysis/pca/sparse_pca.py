"""Principal components with few non-zero loadings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lacunar.analysis.base import Sides
from lacunar.analysis.pca.components import Components
from lacunar.analysis.pca.covariance import Covariance
from lacunar.analysis.pca.elastic_net import ElasticNet
from lacunar.analysis.sparse.penalized import Deflation, Penalized, stacked
from lacunar.analysis.sparse.sparsity import Bound
from lacunar.analysis.sparse.tuning import default_counts
from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import Decomposition
from lacunar.compute.sparse_svd.alternation import Axis
from lacunar.compute.sparse_svd.orthogonal import (
    ORTHOGONAL,
    overlap,
)
from lacunar.compute.sparse_svd.projection import BOUND, FREE, HARD, SOFT, Limit
from lacunar.estimator.base import estimator
from lacunar.estimator.state import learned
from lacunar.report.factor_view import FactorView
from lacunar.report.surface import Criterion, Surface
from lacunar.runtime.errors import ConvergenceWarning, ParameterError, counted
from lacunar.runtime.parameters import Count, NonNegative, Positive

if TYPE_CHECKING:
    import pandas as pd

Method = Literal["elastic-net", "scotlass", "pmd"]

_LIMITS = ("penalty", "bound", "n_nonzero", "criterion")
_METHODS = {
    "pmd": "Each component adds as much variance as it can to those before it, by the penalized "
    "matrix decomposition of Witten, Tibshirani and Hastie (2009).",
    "scotlass": "Each component has as much variance as it can, with loadings orthogonal to the "
    "earlier ones: SCoTLASS, of Jolliffe, Trendafilov and Uddin (2003).",
    "elastic-net": "The components are fitted together, by the elastic net of Zou, Hastie and "
    "Tibshirani (2006).",
}


@estimator
class SparsePCA(Components):
    """Find components that each use a few columns, and keep as much variance as they can.

    Give at most one of `penalty`, `bound`, `n_nonzero` and `criterion`; the first three may be a
    list with a value for each component. The problem has local optima. A sparse table is centred
    implicitly, so a step takes time O(stored cells).

    Parameters
    ----------
    method
        "pmd" maximises the variance that each component adds (Witten, Tibshirani and Hastie,
        2009). "scotlass" maximises its own variance, with orthogonal loadings (Jolliffe,
        Trendafilov and Uddin, 2003). "elastic-net" fits all by regression (Zou, Hastie and
        Tibshirani, 2006). "auto" is "elastic-net" with a `penalty`, and otherwise "pmd".
    penalty, ridge
        The elastic net's λ₁, on the covariance matrix, and its λ, in mean variances.
    bound
        The largest L1 norm of a unit vector of loadings. Not for the elastic net.
    n_nonzero, threshold
        The number of non-zero loadings. "soft" shrinks those that it keeps, as a bound does.
    criterion
        Choose counts from 2 to 50 by the index of sparseness, the default, or by BIC. The elastic
        net takes the counts that "pmd" chooses.
    tol, max_iter
        Stop when a step moves the loadings by less than `tol`, or after `max_iter` steps.

    Attributes
    ----------
    method_, surfaces_
        The method that ran, and what any search found at each count.

    Examples
    --------
    >>> correlations = [[1, 0.9, 0.1], [0.9, 1, 0.2], [0.1, 0.2, 1]]
    >>> pca = SparsePCA(n_components=1, n_nonzero=2).fit_covariance(correlations)
    >>> pca.loadings_["axis_1"].round(3).tolist(), pca.adjusted_variance_.round(3).tolist()
    ([0.707, 0.707, 0.0], [0.633])
    """

    method: Method | Literal["auto"] = "auto"
    penalty: NonNegative | Sequence[NonNegative] | None = None
    ridge: Positive = 1e-6
    bound: Bound | Sequence[Bound] | None = None
    n_nonzero: Count | Sequence[Count] | None = None
    threshold: Literal["hard", "soft"] = "hard"
    criterion: Criterion | None = None
    tol: Positive = 1e-9
    max_iter: Count = 5000

    method_: Method = learned()
    surfaces_: list[Surface] = learned()

    @property
    def tuning_(self) -> "pd.DataFrame":
        """A line for each component and count that the search tried."""
        import pandas as pd

        frames = [surface.to_frame() for surface in self.surfaces_]
        if not frames:
            return pd.DataFrame()
        lines = pd.concat(frames, ignore_index=True).rename(columns={"column_level": "n_nonzero"})
        return lines[["axis", "n_nonzero", "is", "bic", "chosen"]].astype({"n_nonzero": int})

    def view(self) -> FactorView:
        """Return the record from which plots, the page and the command describe the fit."""
        view, name = super().view(), "Sparse principal components"
        method = f"{_METHODS[self.method_]} {view.method}"
        return replace(view, name=name, method=method, surfaces=self.surfaces_)

    def check_params(self) -> None:
        """Raise `ParameterError` for an impossible parameter, or combination of them."""
        super().check_params()
        given = [name for name in _LIMITS if getattr(self, name) is not None]
        if len(given) > 1:
            raise ParameterError(f"Give one of {' and '.join(given)}: each sets the sparsity.")
        for name in given:
            if np.ndim(value := getattr(self, name)) and len(value) != self.n_components:
                raise ParameterError(
                    f"{name} has {counted(len(value), 'value')}, and n_components is "
                    f"{self.n_components}. Give one value, or one for each component."
                )
        foreign = "bound" if self._method == "elastic-net" else "penalty"
        if foreign in given:
            own = "penalty" if foreign == "bound" else "bound"
            raise ParameterError(f"method={self.method!r} takes a {own}, not a {foreign}.")

    @property
    def _method(self) -> Method:
        if self.method != "auto":
            return self.method
        return "pmd" if self.penalty is None else "elastic-net"

    def _find(self, covariance: Covariance, plain: Decomposition, n_rows: int | None) -> Floats:
        self.method_, self.surfaces_, n_axes = self._method, [], len(plain.values)
        if self.criterion == "bic" and n_rows is None:
            raise ParameterError("BIC needs the number of rows. Pass n_observations.")
        counts = self._each(self.n_nonzero, n_axes)
        if self.method_ != "elastic-net" or (self.penalty is None and self.n_nonzero is None):
            weights = self._decompose(covariance, n_axes, n_rows)
            if self.method_ != "elastic-net":
                return weights
            counts = np.count_nonzero(weights, axis=0).tolist()
        return self._regress(covariance, plain.right[:, : len(counts)], counts)

    def _decompose(self, covariance: Covariance, n_axes: int, n_rows: int | None) -> Floats:
        root, n_columns = covariance.root, int(np.count_nonzero(covariance.variances))
        solver = (_Scotlass if self.method_ == "scotlass" else Penalized)(
            sizes=Sides(n_rows or root.shape[0], n_columns),
            criterion=self.criterion or "is",
            tol=self.tol,
            max_iter=self.max_iter,
            seed=self.random_state,
        )
        rule = BOUND if self.bound is not None else HARD if self.threshold == "hard" else SOFT
        plan: list[Sides[Sequence[Limit]]] = []
        for level in self._each(self.n_nonzero if self.bound is None else self.bound, n_axes):
            levels = default_counts(n_columns, coarse=False) if level is None else [level]
            limits = [Limit(rule, float(level)) for level in levels]
            plan.append(Sides([FREE], limits if limits[0].binds(n_columns) else [FREE]))
        found = list(solver.decompose(root, plan, solver.plain_axes(root, n_axes)))
        self.surfaces_ = [one.surface for one in found if one.surface]
        weights = stacked([one.axis for one in found], root.shape).right
        for k, one in enumerate(found):
            self._check_move(f"Component {k + 1}", one.axis.move)
            inner = overlap(weights[:, k], weights[:, :k])
            if self.method_ == "scotlass" and inner > max(ORTHOGONAL, 10 * self.tol):
                self._warn(
                    f"Component {k + 1} could not be made orthogonal within its limit: an inner "
                    f"product of {inner:.2g} is left. Loosen the limit, or ask for fewer.",
                    ConvergenceWarning,
                )
        return weights

    def _regress(self, covariance: Covariance, start: Floats, counts: list[Any]) -> Floats:
        n_columns, n_axes = start.shape
        weights, move = ElasticNet(
            covariance,
            self.ridge * float(covariance.variances.mean()),
            [penalty or 0.0 for penalty in self._each(self.penalty, n_axes)],
            [count or n_columns for count in counts],
        ).solve(start, self.tol, self.max_iter)
        self._check_move("The elastic net", move)
        is_alive = weights.any(axis=0)
        if not is_alive.any():
            most = 2 * np.abs(covariance @ start).max()
            raise ParameterError(f"This penalty leaves no loading. Give one well below {most:.3g}.")
        if not is_alive.all():
            self._warn(
                f"The penalty left nothing of {counted(int(np.sum(~is_alive)), 'component')}.",
                advice="Lower it to keep them all.",
            )
        return weights[:, is_alive]

    def _check_move(self, what: str, move: float) -> None:
        if move > max(self.tol, 1e-6):
            self._warn(
                f"{what} was still moving, by {move:.1g} a step.",
                ConvergenceWarning,
                advice="Raise max_iter, or try method='pmd' with a count, which always settles.",
            )

    @staticmethod
    def _each(value: Any, n_axes: int) -> list[Any]:
        return list(value)[:n_axes] if np.ndim(value) else [value] * n_axes


@dataclass(frozen=True, kw_only=True)
class _Scotlass(Penalized):
    """Keeps the loadings orthogonal, and leaves the scores free."""

    deflation: Deflation = "orthogonal"
    n_orthogonal_starts: int = 6

    def _deflated(self, matrix: SparsePlusLowRank, axis: Axis) -> SparsePlusLowRank:
        return matrix.plus(-(matrix @ axis.right), axis.right)

    def _to_avoid(self, earlier: Decomposition) -> tuple[Floats, Floats]:
        return np.zeros((len(earlier.left), 1)), earlier.right
