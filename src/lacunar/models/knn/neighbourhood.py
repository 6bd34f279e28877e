"""What user-user and item-item filtering share."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.ranking.heap import Top
from lacunar.compute.ranking.knn_scoring import Rule
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin
from lacunar.data.interactions import interactions, without_robots
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import TIE_BREAK, Reasons, Term
from lacunar.estimator.rating_model import RatingModel
from lacunar.estimator.state import learned
from lacunar.estimator.variants import best_value
from lacunar.models.biases import Biases
from lacunar.models.knn.similarities import CENTRED, Name, Similarity
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import Automatic, Count, NonNegative, Share

_SIZES = [5, 10, 20, 30, 40, 60, 100, 200]
# Judgements. More neighbours, shrinkage and damping give steadier and less personal scores.
_USUAL_SIZE, _USUAL_SHRINKAGE, _USUAL_DAMPING = 30, 100.0, 0.3
KEPT_ON_COUNTS = 200


@estimator
class Neighbourhood(RatingModel):
    """Score a cell by the votes of the most similar users who rated it, or items that were rated.

        rating = centre + Σ s (r - centre) / (Σ |s| + damping)        score on counts = Σ s

    On ratings an absent cell is unknown, and with no neighbour the baseline answers. On counts
    each purchase is a 1, and `ItemKNN` scales the sum. Ekstrand, Riedl and Konstan (2011).

    Parameters
    ----------
    similarity
        "auto" is "pearson" on ratings and "cosine" on counts.
    n_neighbors
        How many neighbours vote. None lets all that are kept, and "auto" chooses on held-out cells.
    min_similarity
        A neighbour's similarity must be above this. None keeps negative ones.
    shrinkage
        A similarity from n shared cells is multiplied by n / (n + shrinkage). "auto" is 100 on
        ratings and 0 on counts.
    center
        What ratings depart from, in the vote and in "pearson": the baseline, the user's or item's
        own mean, that mean in units of its standard deviation, or nothing.
    damping
        Keeps a few weak neighbours from deciding a rating. For "pearson" around the baseline,
        "auto" is `0.3 min(shrinkage / 100, 1)`. Otherwise it is 0, the textbook's formula.
    popularity_exponent
        "conditional" is divided by this power of the candidate's number of cells.
    max_neighbors
        How many of the most similar are kept, from which the voters come.
    """

    between_users: ClassVar[bool]

    similarity: Name | Automatic = "auto"
    n_neighbors: Count | Automatic | None = _USUAL_SIZE
    min_similarity: float | None = 0.0
    shrinkage: NonNegative | Automatic = "auto"
    center: Literal["baseline", "mean", "zscore"] | None = "baseline"
    damping: NonNegative | Automatic = "auto"
    popularity_exponent: Share = 0.0
    max_neighbors: Count | Automatic = "auto"

    n_neighbors_: int | None = learned()
    baseline_: Biases = learned()
    centring_: Biases = learned()

    def similarity_between(self, a: Any, b: Any) -> float:
        """Return the weight of `b`'s vote for `a`, whether or not it is kept as a neighbour.

        Parameters
        ----------
        a, b
            The labels of two users for `UserKNN`, or of two items for `ItemKNN`.
        """
        first, second = self._find_entities([a, b])
        only = np.arange(self._n_entities) == second
        query = self._similarity.of_entities(np.array([first], np.int32))
        query = query._replace(own=np.array([-1], np.int32))
        return float(
            self._similarity.engine.nearest(query, 1, above=-np.inf, allowed=only).scores[0, 0]
        )

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try similarities or their shrinkage, and every size on each one's single pass."""
        if table.kind == "ratings":
            others: dict[str, list[Any]] = {
                "similarity": ["pearson", "centered-cosine"],
                "shrinkage": [25, 100, 400],
                "damping": [0.05, 0.3],
            }
        else:
            others = {"similarity": ["cosine", "jaccard", "bm25"], "shrinkage": [0, 10]}
        return others | {"n_neighbors": _SIZES[::-1]}

    def _find_entities(self, labels: list[Any]) -> Indices:
        raise NotImplementedError

    def _prepare(self, earlier: Self | None) -> None:
        """Find what can be found ahead of time, or take it from a model with the same lists."""
        raise NotImplementedError

    def _fit_after(self, table: Table, earlier: Self) -> None:
        voting = dict.fromkeys(["n_neighbors", "damping", "aggregation"])
        is_alike = earlier.get_params() | voting == self.get_params() | voting
        self._fit(table, earlier if is_alike else None)

    def _fit(self, table: Table, earlier: Self | None = None) -> None:
        if self._is_counts and self._name in (*CENTRED, "spearman"):
            raise ParameterError(f"{self._name!r} needs ratings. On counts, use 'cosine'.")
        if self._name == "bm25" and table.scale.lowest < 0:
            raise ParameterError("'bm25' needs values of 0 or more. Use 'pearson' or 'cosine'.")
        if self.n_neighbors == "auto":
            size = best_value(self._while_sizing(), table, "n_neighbors", _SIZES[::-1])
            self.n_neighbors_ = size or _USUAL_SIZE
        else:
            self.n_neighbors_ = None if self.n_neighbors is None else int(self.n_neighbors)
        if self._is_counts:
            unvoted = replace(Biases.none(table.shape), columns=TIE_BREAK * self.popularity_)
            self.baseline_ = self.centring_ = unvoted
        else:
            baseline = earlier.baseline_ if earlier else Biases.fit(table.cells, table.scale)
            self.baseline_ = baseline
            self.centring_ = (
                baseline if self.center == "baseline" else self._own_centres(self.center)
            )
        self._prepare(earlier)

    def _while_sizing(self) -> Self:
        """Return the model whose sizes are tried. It must not search for anything itself."""
        return self

    def _own_centres(self, center: str | None) -> Biases:
        """Return each entity's mean, and for "zscore" its spread."""
        if center is None:
            return Biases.none(self.table_.shape)
        cells, scale = self._by_entity(self.table_.cells), self.table_.scale
        effects = replace(
            Biases.none(cells.shape, scale.mean),
            spread=scale.spread or 1.0,
            row_shrinkage=0.0,
            spread_shrinkage=0.0 if center == "zscore" else np.inf,
        ).refit_rows(cells)
        return effects if self.between_users else replace(effects.T, spread_shrinkage=np.inf)

    def _by_entity(self, cells: Cells) -> Cells:
        return cells if self.between_users else cells.T

    def _centred(self, histories: Cells, centring: Biases) -> Cells:
        """Return the centred ratings that neighbours average, or on counts ones."""
        if self._is_counts:
            return interactions(histories, None)
        return centring.standardise(histories, np.float64)

    def _compared(self, histories: Cells) -> Cells:
        """Return the values that the similarity is taken of."""
        if self._name not in CENTRED:
            is_binary = self._is_counts and self._name != "bm25"
            return interactions(histories, None) if is_binary else histories
        centring = self._pearson_centres
        unit = (self.table_.scale.spread or 1) / centring.spread
        return centring.refit_rows(histories).standardise(histories, np.float64, unit)

    def _blank_scores(self, users: Users) -> tuple[Floats, Floats, Floats]:
        """Return the margins that turn votes into scores, and the scores where nobody votes."""
        centring = self.centring_.of_users(users)
        rows = margin(len(centring.rows), centring.rows, centring.spread * centring.row_spreads)
        if self._is_counts:
            scores = np.tile(self.baseline_.columns.astype(np.float32), (len(rows), 1))
        else:
            baseline = self.baseline_.of_users(users)
            scores = baseline.rows[:, None] + (baseline.mean + baseline.columns)
        return rows, self._column_margin, scores

    def _from_votes(self, votes: Floats, rows: Indices, columns: Indices) -> Floats:
        centring = self.centring_
        spreads = centring.spread * centring.row_spreads[rows] * centring.column_spreads[columns]
        voted = centring.predict(rows, columns) + spreads * votes
        return np.where(np.isnan(votes), self.baseline_.predict(rows, columns), voted)

    def _reasons(self, user: Users, column: int, nearest: Top, centred: Cells) -> Reasons:
        """Split a score among the `nearest` neighbours that have one of the values `centred`."""
        listed = np.isin(nearest.indices[0], centred.indices) & (nearest.scores[0] > -np.inf)
        voters = nearest.indices[0][listed][: self._rule.k]
        weights = nearest.scores[0][listed][: self._rule.k].astype(np.float64)
        effects = (self.centring_ if weights.any() else self.baseline_).of_users(user)
        terms = {
            name: part for name, part in effects.terms(column).items() if abs(part) > TIE_BREAK
        }
        if not weights.any():
            return Reasons(terms or {Term("no neighbour", "baseline"): 0.0})
        parts = weights * centred.values[np.searchsorted(centred.indices, voters)]
        parts *= effects.spread * effects.row_spreads[0] * effects.column_spreads[column]
        if not self._is_counts:
            parts /= np.abs(weights).sum() + self._rule.damping
        return Reasons(terms, voters, parts, self.between_users)

    def _predict_cold(self, rows: Indices, columns: Indices) -> Floats:
        if self._is_counts:
            return super()._predict_cold(rows, columns)
        return self.baseline_.predict(rows, columns)

    def _absorb(self, rows: Indices, new_columns: Indices) -> None:
        histories = self.table_.cells.take(rows)
        for effects in self.baseline_, self.centring_:
            effects.put_rows(rows, effects.refit_rows(histories))

    def _chosen(self) -> dict[str, float]:
        return {} if self.n_neighbors_ is None else {"neighbours": self.n_neighbors_}

    @property
    def _is_counts(self) -> bool:
        return self.table_.kind == "counts"

    @property
    def _name(self) -> Name:
        if self.similarity != "auto":
            return self.similarity
        return "cosine" if self._is_counts else "pearson"

    @property
    def _n_entities(self) -> int:
        return self.table_.shape[0 if self.between_users else 1]

    @property
    def _floor(self) -> float:
        return -np.inf if self.min_similarity is None else self.min_similarity

    @property
    def _rule(self) -> Rule:
        k = self.n_neighbors_ or self._n_entities
        if self._is_counts:
            return Rule(k, -1.0)
        if self.damping != "auto":
            return Rule(k, float(self.damping))
        is_damped = self._name == "pearson" and self.center == "baseline"
        return Rule(k, is_damped * _USUAL_DAMPING * min(self._shrinkage / _USUAL_SHRINKAGE, 1))

    @property
    def _shrinkage(self) -> float:
        usual = 0.0 if self._is_counts else _USUAL_SHRINKAGE
        return usual if self.shrinkage == "auto" else self.shrinkage

    @cached_property
    def _column_margin(self) -> Floats:
        centring = self.centring_
        return margin(
            len(centring.columns), centring.mean + centring.columns, centring.column_spreads
        )

    @cached_property
    def _pearson_centres(self) -> Biases:
        return self.centring_ if self.center in ("baseline", "mean") else self._own_centres("mean")

    @cached_property
    def _similarity(self) -> Similarity:
        cells = self._compared(self.table_.cells)
        entities = cells if self.between_users else without_robots(cells).T
        return Similarity(self._name, entities, self._shrinkage, self.popularity_exponent)
