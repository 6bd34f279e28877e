"""Non-negative matrix factorisation, as a recommender and as an analysis."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg import dense
from lacunar.compute.simd import padded
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, standardised
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.table import Table
from lacunar.estimator import completion
from lacunar.estimator.base import estimator
from lacunar.estimator.inputs import new_cells_for, training_table
from lacunar.estimator.lists import item_fields, to_frame
from lacunar.estimator.rating_model import RatingFactors
from lacunar.estimator.state import learned
from lacunar.estimator.transformer import Projection, as_samples
from lacunar.models.convergence import Factors, Stop
from lacunar.models.nmf.diagnostics import stability, warn_of_dead_factors, warn_of_lone_cells
from lacunar.models.nmf.engine import Fit, Objective, Penalty, Side, Solver
from lacunar.models.nmf.inputs import (
    are_pairs,
    check_signs,
    group_scales,
    non_negative_table,
    refuse_negative,
    with_weights,
)
from lacunar.models.nmf.presets import parameters_of
from lacunar.models.nmf.rank_selection import RANKS, HeldOutFits
from lacunar.models.nmf.rows import RowProblem
from lacunar.models.nmf.starts import Starts
from lacunar.models.nmf.target import Loss, Target
from lacunar.report.factor_view import FactorView, RankSearch
from lacunar.report.wording import percent
from lacunar.runtime.errors import ParameterError, TableError
from lacunar.runtime.files import PathLike
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Automatic, Count, NonNegative, Positive, Share, check_value
from lacunar.runtime.progress import track

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# Judgements. A small table can afford the finer tolerance, and the penalty only starts a search.
_USUAL_TOL, _FINE_TOL, _SMALL_TABLE = 1e-5, 1e-8, 50_000
_USUAL_PENALTY = 0.06  # Times the spread of the cells.
_MOST_CONSENSUS = 2000


@estimator
class NMF(Projection, RatingFactors):
    """Find W, H ≥ 0 that minimise `loss(X, W Hᵀ)` plus penalties. W is `row_factors_`.

    On counts an absent cell is zero. On ratings it is unknown, and left out of the loss. A sweep
    takes time O(cells × rank), or with unknown or weighted cells under the Frobenius loss
    O(cells × rank²). Lee and Seung (2001); Cichocki and Phan (2009); Hsieh and Dhillon (2011).

    Parameters
    ----------
    n_components
        The rank. "auto" raises it, up to 64, while the error on held-out cells falls.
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

    penalty_: float = learned()
    objective_: float = learned()
    n_iter_: int = learned()
    mean_: float = learned()
    column_scales_: Floats = learned("columns", fill=1)
    row_problem_: RowProblem = learned()
    column_problem_: RowProblem = learned()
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
    def n_components_(self) -> int:
        """The rank, without any offset."""
        return int(self.column_factors_.shape[1]) - (self.offset is not None)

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
        """The ranks that "auto" tried, and their held-out errors: RMSE, or root mean deviance."""
        return to_frame({"rank": self.steps_[:, 0].astype(np.int64), "error": self.steps_[:, 1]})

    def top_columns(self, n: int = 10) -> "pd.DataFrame":
        """Return each factor's `n` heaviest columns: factor, rank, column, (title,) weight.

        Parameters
        ----------
        n
            The most columns for each factor. Those of weight 0 are left out.
        """
        check_value("n", n, Count)
        weights = self.column_factors_[:, : self.n_components_].T
        order = np.argsort(-weights, axis=1, kind="stable")[:, :n]
        factors, places = np.nonzero(np.take_along_axis(weights, order, axis=1))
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

        The error is on held-out cells. The last two say how well `n_starts` random starts agree
        on which columns go together, and are left out beyond 2,000 columns.

        Parameters
        ----------
        ranks
            By default, the usual ones up to four more than the fitted rank.
        n_starts
            The number of random starts at each rank.
        weights
            As for `fit`.
        """
        table, usual = self.table_, [rank for rank in RANKS if rank <= self.n_components_ + 4]
        check_value("n_starts", n_starts, Count)
        check_value("ranks", tried := usual if ranks is None else list(ranks), Sequence[Count])
        lines = []
        with self.working():
            starts, objective, _ = self._problem(table, weights)
            search = HeldOutFits(starts, self.solver)
            for rank in track([r for r in tried if r <= min(table.shape)], "Surveying ranks"):
                one = replace(objective, n_parts=rank, per_cell=self.penalty_)
                line = [rank, search.error(one) if rank <= search.highest_rank else np.nan]
                if table.shape[1] <= _MOST_CONSENSUS:
                    fits = (self._run(one, starts, starts.at_random(one)) for _ in range(n_starts))
                    line += stability((fit.factors for fit in fits), rank)
                lines.append(line)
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
        ranks = RankSearch(self.path_, "RMSE" if is_squares else "root mean deviance", self.survey)
        method = f"After {self.n_iter_:,} sweeps the objective was {self.objective_:,.6g}."
        view = FactorView(
            self, self.table_, *factors, self.factor_names_, self.shares_, "fitted total"
        )
        return replace(
            view, name="Non-negative factorisation", method=method, facts=facts, ranks=ranks
        )

    def check_params(self) -> None:
        """Also refuse the one combination that has no minimum."""
        super().check_params()
        if self.smoothing and any(self._penalties[0]) != any(self._penalties[1]):
            raise ParameterError(
                "With smoothing, a penalty on one side alone is dodged by growing the other. "
                "Give both sides a penalty, or neither."
            )

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try ranks. Each fit chooses its own "auto" penalty."""
        return {"n_components": [k for k in (1, 2, 4, 8, 16, 32, 64) if k <= min(table.shape)]}

    def _fit(self, table: Table, weights: Any = None, start: Any = None) -> None:
        check_signs(table)
        rank = (
            np.shape(start[0])[-1] if self.n_components == "auto" and start else self.n_components
        )
        if rank != "auto" and int(rank) > min(table.shape):
            raise ParameterError(
                f"n_components={rank} is more than a table of {table.shape[0]:,} x "
                f"{table.shape[1]:,} can have. Ask for at most {min(table.shape):,}."
            )
        width = 16 + min(RANKS[-1] if rank == "auto" else int(rank), *table.shape)
        size = 8 * width * (4 * sum(table.shape) + 8 * width)
        require_memory(size, "NMF of this rank", "Lower n_components.")

        self.mean_ = table.scale.mean
        self.column_scales_ = group_scales(table, self.column_groups, self.group_weight, self.loss)
        starts, objective, is_penalty_open = self._problem(table, weights)
        target, self.steps_ = starts.target, np.empty((0, 2))
        if rank != "auto":
            objective = replace(objective, n_parts=int(rank))
        if rank == "auto" or is_penalty_open:
            search = HeldOutFits(starts, self.solver)
            objective, self.steps_ = search.best(objective, rank == "auto", is_penalty_open)
        if start is not None:
            first = starts.given(objective, start)
        elif self.init == "random":
            first = starts.at_random(objective)
        else:
            first = starts.usual(objective, self.solver)
        best = self._run(objective, starts, first)
        for _ in track(range(1, self.n_starts), "Starts"):
            other = self._run(objective, starts, starts.at_random(objective))
            best = min(best, other, key=lambda fit: objective.value(target, fit.factors))
        self._keep(objective, target, best)

    def _problem(self, table: Table, weights: Any) -> tuple[Starts, Objective, bool]:
        """Return the starts, the objective at rank 1, and whether its penalty is to be chosen."""
        cells, weighing = (table.cells, None) if weights is None else with_weights(table, weights)
        has_zeros, area = table.kind == "counts", table.shape[0] * table.shape[1]
        if weighing is not None and (not has_zeros or cells.size == area):
            counting, has_zeros = weighing.values > 0, False
            cells, weighing = cells.keep(counting), weighing.keep(counting)
        is_ordinary = 1e-5 < table.scale.mean <= table.scale.highest < 1e8 and weighing is None
        is_rough = cells.size > _SMALL_TABLE and not 0 < self._tol < 1e-6
        dtype = np.float32 if is_ordinary and is_rough else np.float64
        cells = self._scaled(cells, self.column_scales_, dtype)
        target = Target.of(cells, has_zeros=has_zeros, weights=weighing)
        size = table.scale.mean or 1.0
        if not 1e-60 < size < 1e60:
            raise TableError(f"The cells average {size:g}, too far from 1. Change their unit.")
        mean = size * (table.n_cells / area if table.kind == "counts" else 1)

        rows, columns = self._penalties
        has_holes = not target.is_complete and cells.size < area
        is_open = self.penalty == "auto" and has_holes and not any(rows + columns)
        usual = _USUAL_PENALTY * (table.scale.spread or 1e-3 * size) / size ** (self.loss == "kl")
        objective = Objective(
            loss=self.loss,
            n_parts=1,
            size=size,
            rows=rows,
            columns=columns,
            per_cell=usual * is_open if self.penalty == "auto" else float(self.penalty),
            smoothing=self.smoothing,
            offset=self.offset,
        )
        starts = Starts(target, mean, np.random.default_rng(self.random_state))
        return starts, objective, is_open

    def _run(self, objective: Objective, starts: Starts, start: Factors) -> Fit:
        return objective.minimise(
            starts.target,
            start,
            self.solver,
            tol=self._tol,
            max_iter=self.max_iter,
            by_clusters=self.stop == "clusters",
        )

    def _keep(self, objective: Objective, target: Target, fit: Fit) -> None:
        """Store a fit, and say if it falls short."""
        has_zeros, rank = self.table_.kind == "counts", objective.rank
        factors, self.row_problem_ = objective.finish(
            target, fit.factors, has_zeros=has_zeros, exactly=self._tol > 0
        )
        self.column_problem_ = objective.T.row_problem(factors.T, has_zeros=has_zeros)
        self.objective_ = max(objective.value(target, factors), 0.0)
        self.penalty_, self.n_iter_ = objective.per_cell, fit.n_iter
        self.row_factors_ = np.ascontiguousarray(factors.rows[:, :rank])
        unscaled = factors.columns[:, :rank] / self.column_scales_[:, None]
        self.column_factors_ = unscaled.astype(self.row_factors_.dtype)

        stop = Stop("NMF", self.max_iter, fit.last_gain)
        stop.warn_if_short(_USUAL_TOL if self.tol == "auto" else self.tol)
        k = objective.n_parts
        if has_zeros and self.loss != "kl":
            warn_of_lone_cells(self.table_, self.row_factors_[:, :k], self.column_factors_[:, :k])
        if self.n_components != "auto":
            warn_of_dead_factors(
                self.shares_[:k], any(map(any, self._penalties)) or self.penalty_ > 0
            )

    def _scaled(self, cells: Cells, scales: Floats, dtype: Any) -> Cells:
        if self.column_groups is None:
            return cells.astype(dtype)
        return standardised(cells, margin(cells.shape[0]), margin(len(scales), 0, scales), dtype)

    def _smoothed(self, factors: Floats) -> Floats:
        mixer = Objective(
            loss=self.loss, n_parts=self.n_components_, size=1, smoothing=self.smoothing
        )
        return mixer.smoothed(factors)[:, : factors.shape[1]]

    def item_vectors(self) -> Floats:
        """Return H, times S under smoothing."""
        return self._smoothed(self.column_factors_)

    def _fold_in(self, histories: Cells) -> Floats:
        refuse_negative(histories, None, self.table_.columns)
        cells, used = histories.compacted()
        scales = self.column_scales_[used]
        other = self._smoothed(self.column_factors_[used]) * scales[:, None]
        return self._regress(self.row_problem_, self._scaled(cells, scales, cells.dtype), other)

    def _fold_in_columns(self, columns: Indices, cells: Cells) -> None:
        cells, used = cells.compacted()
        before = self._smoothed(self.column_factors_[columns])
        factors = self._regress(
            self.column_problem_, cells, self._smoothed(self.row_factors_[used])
        )
        self.column_factors_[columns] = factors
        if self.table_.kind == "counts":
            after = self._smoothed(factors)
            self.row_problem_ = self.row_problem_.with_zeros(before, -1).with_zeros(after)

    def _regress(self, problem: RowProblem, cells: Cells, other: Floats) -> Floats:
        target = Target(cells.astype(np.float64), self.table_.kind == "counts")
        factors = problem.solve(target, padded(other, np.float64))
        return factors[:, : other.shape[1]].astype(self.row_factors_.dtype)

    def check_events(self, events: Table) -> None:
        """Refuse a negative rating."""
        if events.kind == "ratings":  # A negative count is a return.
            refuse_negative(events.cells, events.rows, events.columns)

    def _predict_cold(self, rows: Indices, columns: Indices) -> Floats:
        if self.table_.kind == "counts":
            return super()._predict_cold(rows, columns)
        users, items = (
            np.where((places == UNKNOWN)[:, None], problem.typical, factors[places])
            for places, problem, factors in (
                (rows, self.row_problem_, self.row_factors_),
                (columns, self.column_problem_, self.column_factors_),
            )
        )
        scores = np.einsum("ij,ij->i", users, self._smoothed(items))
        return np.where((rows == UNKNOWN) & (columns == UNKNOWN), self.mean_, scores)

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

    @property
    def _tol(self) -> float:
        if self.tol != "auto":
            return self.tol
        return _FINE_TOL if self.table_.n_cells <= _SMALL_TABLE else _USUAL_TOL

    @property
    def _penalties(self) -> tuple[Penalty, Penalty]:
        rows = Penalty(self.row_l1, self.row_l2, self.row_overlap)
        return rows, Penalty(self.column_l1, self.column_l2, self.column_overlap)
