"""Non-negative matrix factorisation, as a recommender and as an analysis."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg import dense
from lacunar.data.labels import Labels
from lacunar.data.table import Table
from lacunar.estimator import completion
from lacunar.estimator.base import estimator
from lacunar.estimator.inputs import new_cells_for, training_table
from lacunar.estimator.lists import item_fields, to_frame
from lacunar.estimator.state import learned
from lacunar.estimator.transformer import Projection, as_samples
from lacunar.io.text.texts import function_words, is_of_words
from lacunar.models.convergence import Stop
from lacunar.models.nmf.diagnostics import warn_of_dead_factors, warn_of_lone_cells
from lacunar.models.nmf.engine import Fit, Objective
from lacunar.models.nmf.folding import NonNegativeFactors
from lacunar.models.nmf.inputs import (
    are_pairs,
    check_signs,
    group_scales,
    non_negative_table,
)
from lacunar.models.nmf.keyness import keyness
from lacunar.models.nmf.presets import parameters_of
from lacunar.models.nmf.problem import USUAL_TOL, Problem, holds_counts
from lacunar.models.nmf.rank_selection import RANKS
from lacunar.report.factor_view import FactorView, RankSearch
from lacunar.report.wording import percent
from lacunar.runtime.errors import ParameterError, listed, warn
from lacunar.runtime.files import PathLike
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Count, check_value

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Order = Literal["auto", "weight", "keyness"]


@estimator
class NMF(Projection, NonNegativeFactors):
    """Find W, H ≥ 0 that minimise `loss(X, W Hᵀ)` plus penalties. W is `row_factors_`.

    On counts an absent cell is zero. On ratings it is unknown, and left out of the loss. A sweep
    takes time O(cells × rank), or with unknown or weighted cells under the Frobenius loss
    O(cells × rank²). Lee and Seung (2001); Cichocki and Phan (2009); Hsieh and Dhillon (2011).

    Attributes
    ----------
    row_factors_, column_factors_
        The factor with the largest share comes first. With no penalty, each of H's has unit
        length, or under the KL loss sums to 1.
    penalty_, objective_, n_iter_
        The penalty that was used, and where the fit ended.

    Examples
    --------
    >>> model = NMF(n_components=1, penalty=0).fit(np.array([[1, 2], [2, np.nan]]))
    >>> model.complete().round(6)
    array([[1., 2.],
           [2., 4.]])
    """

    runs_on_spark: ClassVar[bool] = True
    _input_tags: ClassVar[dict[str, bool]] = {"positive_only": True, "allow_nan": True}

    penalty_: float = learned()
    objective_: float = learned()
    n_iter_: int = learned()
    steps_: Floats = learned("steps", 2)

    @classmethod
    def preset(cls, name: str, **parameters: Any) -> Self:
        """Return a method of R's NMF package, such as "brunet" or "snmf/r".

        Parameters
        ----------
        name
            R's name for the method.
        **parameters
            Any of `NMF`'s, and R's `alpha`, `beta`, `eta` and `theta` where the method has them.
        """
        return cls().set_params(**parameters_of(name, parameters))

    def fit(  # type: ignore[override]  # scikit-learn wants the name y.
        self,
        table: Any,
        y: Any = None,
        *,
        values: Any = None,
        weights: Any = None,
        start: Any = None,
    ) -> Self:
        """Learn from a `Table`, anything that `lacunar.read` takes, or pairs and their values.

        Parameters
        ----------
        table
            The cells, none of them negative.
        y
            The pairs' values, if `table` is two fields of ids. Otherwise a pipeline's target, which
            only says that each line of `table` is a row.
        values
            The pairs' values, whatever `table` looks like.
        weights
            For the cells: a matrix of the table's shape, or a frame with its labels. A cell that
            is not listed weighs 1.
        start
            W and H, in place of `init`.
        """
        self.check_params()
        if y is not None and are_pairs(table, y):
            y, values = None, y
        source = non_negative_table(table, is_samples=y is not None) if values is None else table
        table = training_table(source, values, self.kinds, "NMF")
        inputs = {"weights": weights, "start": start}
        return self.fit_table(
            table, **{k: value for k, value in inputs.items() if value is not None}
        )

    def transform(self, new_rows: Any = None) -> Any:
        """Return W for new rows, with H held, or else for the fitted ones.

        Parameters
        ----------
        new_rows
            Their columns are matched by label. The result is a frame if the table has labels.
        """
        if new_rows is None:
            return self._output(self._fitted_rows())
        new = new_cells_for(self.table_, as_samples(new_rows, self.table_.columns))
        check_signs(new)
        finder = None if completion.is_unlabelled(new_rows) else self.finder
        with self.working():
            factors = self._fold_in(completion.lined_up(self.table_, new, finder)[0])
        return self._output(self._labelled(factors, new.rows), new_rows)

    def fit_transform(self, table: Any, y: Any = None, **inputs: Any) -> Any:
        """Fit, and return W. Unlike `fit`, this takes any two fields of numbers as a matrix.

        Parameters
        ----------
        table, y, **inputs
            As for `fit`.
        """
        if y is not None and not are_pairs(table, y, if_unclear=False):
            self.fit(non_negative_table(table, is_samples=True), **inputs)
            return self._output(self._fitted_rows(), table)
        return super().fit_transform(table, y, **inputs)

    @property
    def factor_names_(self) -> list[str]:
        """What frames call the factors."""
        names = [f"factor_{k + 1}" for k in range(self.n_components_)]
        return names + ["offset"] * (self.offset is not None)

    @property
    def shares_(self) -> Floats:
        """Each factor's share of the sum of all fitted cells, the offset's included."""
        masses = dense.column_sums(self.row_factors_) * dense.column_sums(self.item_vectors())
        return masses / (masses.sum() or 1)

    @property
    def path_(self) -> "pd.DataFrame":
        """The ranks that "auto" tried, and their held-out errors.

        On counts, an error is a share of the balanced cells' root mean square. Otherwise it is the
        RMSE, or the root mean deviance.
        """
        return to_frame({"rank": self.steps_[:, 0].astype(np.int64), "error": self.steps_[:, 1]})

    def top_columns(self, n: int = 10, *, by: Order = "auto") -> "pd.DataFrame":
        """Return each factor's `n` main columns: factor, rank, column, (title,) weight.

        Parameters
        ----------
        n
            The most columns for each factor. Those of weight 0 are left out.
        by
            "weight" takes the heaviest. "keyness" takes those that set a factor apart from the
            others, and "auto" does so where the columns are words.
        """
        check_value("n", n, Count)
        check_value("by", by, Order)
        weights, prominence = self.column_factors_.T, self._prominence(by)
        order = np.argsort(-(weights if prominence is None else prominence.T), kind="stable")
        order = order[: self.n_components_, :n]
        factors, places = np.nonzero(np.take_along_axis(weights[: len(order)], order, axis=1))
        columns = order[factors, places]
        names = item_fields(self.table_, columns.astype(np.int32))
        return to_frame(
            {
                "factor": factors + 1,
                "rank": places + 1,
                "column": names.pop("item"),
                **names,
                "weight": weights[factors, columns].astype(np.float64),
            }
        )

    def survey(
        self, ranks: Iterable[int] | None = None, n_starts: int = 10, *, weights: Any = None
    ) -> "pd.DataFrame":
        """Judge ranks on the fitted table: rank, error, cophenetic and dispersion.

        The error is that of `path_`, or NaN if too few rows or columns are left to judge the rank
        by. The last two say how well `n_starts` random starts agree on which columns go together,
        and are left out beyond 2,000 columns.

        Parameters
        ----------
        ranks
            By default, the usual ones up to four more than the fitted rank.
        n_starts
            The number of random starts at each rank.
        weights
            As for `fit`.
        """
        table = self.table_
        usual = [rank for rank in RANKS if rank <= min(self.n_components_ + 4, *table.shape)]
        check_value("n_starts", n_starts, Count)
        check_value("ranks", asked := usual if ranks is None else list(ranks), Sequence[Count])
        _check_rank("Rank ", min(asked, default=1), table)
        most = min(table.shape)
        if beyond := [rank for rank in asked if rank > most]:
            warn(
                f"Left out rank {listed(beyond)}: a table of {table.shape[0]:,} x "
                f"{table.shape[1]:,} has at most {most:,} factors."
            )
        with self.working():
            problem = Problem(self, table, self.column_scales_, weights)
            lines = problem.survey([k for k in asked if k <= most], self.penalty_, n_starts)
        names = ["rank", "error", "cophenetic", "dispersion"]
        return to_frame(dict(zip(names, map(list, zip(*lines, strict=True)), strict=False)))

    def plot(self, kind: str = "columns", path: PathLike | None = None, **options: Any) -> "Figure":
        """Draw "columns", "heatmap" or "ranks", and write it to `path` if that is given.

        Parameters
        ----------
        kind, path, **options
            Which plot, the file to write it to, and that plot's own options.
        """
        from lacunar.report.factor_plots import plot

        return plot(self.view(), kind, path, **options)

    def report(self, path: PathLike, *, title: str | None = None) -> None:
        """Write a self-contained HTML page.

        Parameters
        ----------
        path, title
            The file to write, and the page's heading.
        """
        from lacunar.report.factor_page import write_report

        write_report(self.view(), path, title)

    def view(self) -> FactorView:
        """Return the record from which plots, the page and the command describe the fit."""
        is_squares, factors = self.loss == "frobenius", (self.row_factors_, self.column_factors_)
        facts = {
            "Factors": f"{self.n_components_:,}",
            "Loss": "Squares" if is_squares else "Kullback-Leibler",
            "Zero weights": percent(float(np.mean(self.column_factors_ == 0))),
        }
        if (error := dict(self.steps_.tolist()).get(self.n_components_)) is not None:
            facts["Held-out error"] = f"{error:.4g}"
        measure = "RMSE" if is_squares else "root mean deviance"
        measure = "error" if holds_counts(self.table_) else measure
        ranks = RankSearch(self.path_, measure, self.survey)
        method = f"After {self.n_iter_:,} sweeps the objective was {self.objective_:,.6g}."
        view = FactorView(
            self, self.table_, *factors, self.factor_names_, self.shares_, "fitted total"
        )
        return replace(
            view,
            name="Non-negative factorisation",
            method=method,
            facts=facts,
            ranks=ranks,
            prominence=self._prominence("auto"),
        )

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try ranks. Each fit chooses its own "auto" penalty."""
        return {"n_components": [k for k in (1, 2, 4, 8, 16, 32, 64) if k <= min(table.shape)]}

    def _fit(self, table: Table, weights: Any = None, start: Any = None) -> None:
        check_signs(table)
        rank = (
            np.shape(start[0])[-1] if self.n_components == "auto" and start else self.n_components
        )
        if rank != "auto":
            _check_rank("n_components=", int(rank), table)
        width = 16 + min(RANKS[-1] if rank == "auto" else int(rank), *table.shape)
        size = 8 * width * (4 * sum(table.shape) + 8 * width)
        require_memory(size, "NMF of this rank", "Lower n_components.")

        self.mean_ = table.scale.mean
        self.column_scales_ = group_scales(table, self.column_groups, self.group_weight, self.loss)
        problem = Problem(self, table, self.column_scales_, weights)
        objective, self.steps_ = problem.objective(None if rank == "auto" else int(rank))
        self._keep(objective, problem, problem.solve(objective, start))

    def _keep(self, objective: Objective, problem: Problem, fit: Fit) -> None:
        """Store a fit, and say if it falls short."""
        has_zeros, rank, target = self.table_.kind == "counts", objective.rank, problem.target
        factors, self.row_problem_ = objective.finish(
            target, fit.factors, has_zeros=has_zeros, exactly=problem.tol > 0
        )
        self.column_problem_ = objective.T.row_problem(factors.T, has_zeros=has_zeros)
        self.objective_ = max(objective.value(target, factors), 0.0)
        self.penalty_, self.n_iter_ = objective.per_cell, fit.n_iter
        self.row_factors_ = np.ascontiguousarray(factors.rows[:, :rank])
        unscaled = factors.columns[:, :rank] / self.column_scales_[:, None]
        self.column_factors_ = unscaled.astype(self.row_factors_.dtype)

        stop = Stop("NMF", self.max_iter, fit.last_gain)
        stop.warn_if_short(USUAL_TOL if self.tol == "auto" else self.tol)
        k = objective.n_parts
        if has_zeros and self.loss != "kl":
            warn_of_lone_cells(self.table_, self.row_factors_[:, :k], self.column_factors_[:, :k])
        if self.n_components != "auto":
            warn_of_dead_factors(
                self.shares_[:k], any(map(any, self.penalties)) or self.penalty_ > 0
            )

    def _prominence(self, by: Order) -> Floats | None:
        """Return what orders each factor's columns, or None if their weights do."""
        if by == "weight" or (by == "auto" and not is_of_words(self.table_)):
            return None
        prominence = keyness(self.column_factors_, self.shares_)
        if by == "auto":  # "She" and "you" may set a topic apart, but they do not name it.
            prominence[function_words(self.table_)[:, None] & (prominence > -1)] = -1
        return prominence

    def _chosen(self) -> dict[str, float]:
        penalty = {"penalty": self.penalty_} if self.penalty_ else {}
        return {"rank": self.n_components_, **penalty, "sweeps": self.n_iter_}

    def _fitted_rows(self) -> Any:
        return self._labelled(self.row_factors_.copy(), self.table_.rows)

    def _features_out(self, input_features: Any) -> list[str]:
        return self.factor_names_

    def _labelled(self, factors: Floats, rows: Labels) -> Any:
        return completion.labelled(
            factors, rows, self.table_.columns, Labels.of(self.factor_names_)
        )


def _check_rank(name: str, rank: int, table: Table) -> None:
    if rank > (most := min(table.shape)):
        raise ParameterError(
            f"{name}{rank} is more than a table of {table.shape[0]:,} x {table.shape[1]:,} can "
            f"have. Ask for at most {most:,}."
        )
