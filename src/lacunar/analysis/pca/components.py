"""What sparse and simple principal components share: their input, and their variances."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lacunar.analysis.base import Analysis, axes, by_axis, oriented
from lacunar.analysis.new_data import multiply_new
from lacunar.analysis.pca.covariance import Covariance, full_table, read_covariance
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import Decomposition, truncated_svd
from lacunar.estimator.base import estimator
from lacunar.estimator.completion import is_unlabelled
from lacunar.estimator.state import learned
from lacunar.report.factor_view import FactorView
from lacunar.runtime.errors import TableError, counted, listed
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Count, check_value

if TYPE_CHECKING:
    import pandas as pd

    from lacunar.report.saving import Plots

_DOMINANT = 0.8  # One column's share of the variance that brings a warning. A judgement.


@estimator
class Components(Analysis):
    """Weighted sums of the centred columns that keep much of their variance.

    Parameters
    ----------
    scale
        Divide each column by its standard deviation, and so analyse the correlations.

    Attributes
    ----------
    means_, scales_
        What is subtracted from each column, and what it is then divided by.
    total_variance_
        The sum of the columns' variances, after any scaling.
    plain_variance_
        The shares of it that as many plain principal components have.
    """

    scale: bool = False

    means_: Floats = learned("columns")
    scales_: Floats = learned("columns")
    total_variance_: float = learned()
    plain_variance_: Floats = learned("axes")
    has_rows_: bool = learned()
    _covariances: Floats = learned("axes", "axes")

    def fit_covariance(self, matrix: Any, n_observations: int | None = None) -> Self:
        """Analyse a covariance or correlation matrix. Only BIC needs `n_observations`."""
        check_value("n_observations", n_observations, Count | None)
        with self._atomic_fit(self.clone()) as draft:
            draft.table_, values = read_covariance(matrix)
            draft.notes_, draft.has_rows_ = (), False
            covariance = Covariance.of_matrix(values, np.zeros(len(values)), scale=self.scale)
            draft._analyse(covariance, n_observations)
        return self

    @property
    def loadings_(self) -> "pd.DataFrame":
        """The components' weights, as unit vectors."""
        return self._labelled("columns", self._column_vectors)

    @property
    def scores_(self) -> "pd.DataFrame":
        """The value of each component in each row."""
        self._require_rows()
        return self._labelled("rows", self._row_vectors)

    @property
    def n_nonzero_(self) -> Offsets:
        """For each component, the number of columns with a weight."""
        return np.asarray(np.count_nonzero(self._column_vectors, axis=0))

    @property
    def explained_variance_(self) -> Floats:
        """Each component's own variance, as a share of the total. Correlated ones overlap."""
        return np.diag(self._covariances) / self.total_variance_

    @property
    def adjusted_variance_(self) -> Floats:
        """The share of the total that each component adds to those before it."""
        return self.singular_values_**2 / self.total_variance_

    @property
    def correlations_(self) -> "pd.DataFrame":
        """The correlations between the components."""
        import pandas as pd

        spreads, names = np.sqrt(np.diag(self._covariances)), self.loadings_.columns
        spreads = np.where(spreads > 0, spreads, 1)
        return pd.DataFrame(self._covariances / np.outer(spreads, spreads), names, names)

    @property
    def optimality_(self) -> float:
        """The adjusted variance, as a share of what as many plain components have."""
        return float(self.adjusted_variance_.sum() / self.plain_variance_.sum())

    def transform(self, new_rows: Any) -> Any:
        """Return the scores of new rows. Columns go by label, in a matrix by position."""
        self._require_rows()
        weights = self._column_vectors / self.scales_[:, None]
        needed = self.table_.columns.take(np.flatnonzero(weights.any(axis=1)))

        def read(source: Any, **options: Any) -> Any:
            table = full_table(source, **options)
            is_bare = is_unlabelled(source)
            lacking = [name for name in needed if not is_bare and name not in table.columns]
            if lacking and self.table_.kind == "ratings":
                raise TableError(f"The new rows lack {listed(lacking)}, which the components use.")
            return table

        with self.working():
            labels, sums = multiply_new(new_rows, "rows", self.table_.columns, weights, read)
        return self._output(by_axis(sums - self.means_ @ weights, labels, "rows"), new_rows)

    def summary(self) -> str:
        """Say in a line what was found, and then give the notes."""
        counts = ", ".join(f"{n:,}" for n in self.n_nonzero_)
        found = (
            f"{counted(self.n_components_, 'component')} with {counts} non-zero weights keep "
            f"{self.adjusted_variance_.sum():.1%} of the variance; plain PCA keeps "
            f"{self.plain_variance_.sum():.1%}. The columns were "
            f"{'standardised' if self.scale else 'left in their own units'}."
        )
        return "\n".join([found, *self.notes_])

    def report(self, path: PathLike, *, title: str | None = None) -> None:
        """Write a self-contained HTML page to `path`, headed by `title` or the method's name."""
        from lacunar.report.factor_page import write_report

        write_report(self.view(), path, title)

    def view(self) -> FactorView:
        """Return the record from which plots, the page and the command describe the fit."""
        return replace(
            self._view(self.adjusted_variance_, "variance"),
            rows=self._row_vectors if self.has_rows_ else None,
            method=f"The columns were centred{' and standardised' * self.scale}.",
            is_sparse=True,
            plain_shares=self.plain_variance_,
            correlations=self.correlations_,
        )

    def _plots(self) -> "Plots":
        from lacunar.report.factor_plots import plots_of

        return plots_of(self.view())

    def _fitted_rows(self) -> "pd.DataFrame":
        return self.scores_

    def _find(self, covariance: Covariance, plain: Decomposition, n_rows: int | None) -> Floats:
        """Return a column of weights for each of `plain`'s axes, or for fewer."""
        raise NotImplementedError

    def _precedence(self) -> Offsets:
        """Return the order in which components are credited with the variance that they share."""
        return np.arange(len(self._covariances))

    def _fit(self, source: Any) -> None:
        self.table_, self.has_rows_ = full_table(source).without_times(), True
        self._analyse(
            Covariance.of_cells(self.table_.cells, scale=self.scale), self.table_.shape[0]
        )

    def _analyse(self, covariance: Covariance, n_rows: int | None) -> None:
        self.means_, self.scales_ = covariance.means, covariance.scales
        self.total_variance_ = float(covariance.variances.sum())
        self._check_units(covariance.variances)
        left, values, right = truncated_svd(
            covariance.root, self.n_components, seed=self.random_state
        )
        rank = int(np.sum(values > 1e-7 * values[0]))
        if rank < self.n_components:
            self._warn(f"The table has only {axes(rank)}: its rank allows no more.")
        plain = Decomposition(left[:, :rank], values[:rank], right[:, :rank])

        weights = self._find(covariance, plain, n_rows)
        n_found, loadings = weights.shape[1], weights / np.linalg.norm(weights, axis=0)
        loadings = oriented(Decomposition(np.empty((0, n_found)), values, loadings)).right
        images = covariance.root @ np.ascontiguousarray(loadings)
        self._covariances = images.T @ images
        self.plain_variance_ = values[:n_found] ** 2 / self.total_variance_
        order, added = self._precedence(), np.empty(n_found)
        added[order] = np.abs(np.diag(np.linalg.qr(images[:, order], mode="r")))
        scores = np.zeros((self.table_.shape[0], n_found))
        if self.has_rows_:
            weights = loadings / self.scales_[:, None]
            scores = SparsePlusLowRank(self.table_.cells) @ weights - self.means_ @ weights
        self._set_axes(Decomposition(scores, added, np.ascontiguousarray(loadings)))

    def _check_units(self, variances: Floats) -> None:
        columns = self.table_.columns
        if constant := columns.take(np.flatnonzero(variances == 0)):
            self._note(f"No weight goes to {listed(constant)}: there is no variation.")
        share = variances.max() / variances.sum()
        if share > _DOMINANT and len(variances) > 2:
            self._warn(
                f"Column {listed([columns[int(variances.argmax())]])} has {share:.0%} of the "
                "variance.",
                advice="If the columns are in different units, pass scale=True / --scale.",
            )

    def _require_rows(self) -> None:
        if not self.has_rows_:
            raise TableError("A covariance matrix has no rows and no means. For scores, fit data.")
