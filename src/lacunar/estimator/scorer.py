"""What a recommender computes, in positions. `Recommender` puts the labels on."""

from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.ranking.cooccurrence import Cooccurrence, Queries
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.top_n import ItemIndex, row_blocks, top_in_blocks
from lacunar.compute.sparse.assemble import from_lines
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.remote_cells import AbsentCells
from lacunar.compute.sparse.times import Lines
from lacunar.data.interactions import is_interaction
from lacunar.data.labels import UNKNOWN
from lacunar.data.table import Kind, Table
from lacunar.estimator.base import Estimator, estimator
from lacunar.estimator.histories import PairGroup, Users, by_user, histories_of, returned_by
from lacunar.estimator.lists import Reasons
from lacunar.estimator.state import grown, learned
from lacunar.runtime.threads import parallel_map

_RETURNED = -100.0  # A judgement: more than the range of any model's usual scores.


@estimator
class Scorer(Estimator):
    """A model supplies `_fit` and `_scores`. The other hooks explain it or speed it up.

    Only this class calls the hooks. Other code asks through the public methods, which add the
    fallback to popular items.

    Attributes
    ----------
    table_
        The histories: what was fitted, and any updates.
    liked_
        The lowest rating that counts as a liking, or None on counts.
    popularity_
        For each item, the share of the users who bought or liked it.
    n_fitted_items_
        How many items the fit saw. Any others came with updates.
    last_event_
        Marks the last event of a server's log that the histories include, if any.
    """

    kinds: ClassVar[tuple[Kind, ...]] = ("counts", "ratings")
    """The kinds of table that the model accepts. A bare matrix is taken as the first."""

    ranks_only: ClassVar[bool] = False
    """The model sees ratings as likings, so its scores are not ratings."""

    runs_on_spark: ClassVar[bool] = False
    """The fit reaches the cells through the block interface alone."""

    table_: Table = learned()
    liked_: float | None = learned()
    popularity_: Floats = learned("columns")
    n_fitted_items_: int = learned()
    last_event_: str | None = learned()

    # The hooks.

    def _fit(self, table: Table) -> None:
        """Set the model's own learned attributes. Those of this class are already set."""
        raise NotImplementedError

    def _fit_after(self, table: Table, earlier: Self) -> None:
        """As `_fit`, reusing what it can of a model fitted to the same table."""
        self._fit(table)

    def _scores(self, users: Users) -> Floats:
        """Return a new array with every item's score for a few users."""
        raise NotImplementedError

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        """Score pairs of known users and items. By default, by way of their whole rows."""
        out = np.empty(len(rows))

        def score(group: PairGroup) -> None:
            users = Users(self.table_.cells.take(group.rows), group.rows)
            out[group.pairs] = self._scores(users)[group.owners, columns[group.pairs]]

        parallel_map(score, by_user(rows, lambda n: row_blocks(n, self.table_.shape[1])))
        return out

    def _predict_cold(self, rows: Indices, columns: Indices) -> Floats:
        """Score pairs in which the user, the item or both are `UNKNOWN`."""
        return np.where(columns == UNKNOWN, 0.0, self.popularity_[columns])

    def _top(self, users: Users, n: int, hidden: Cells, allowed: Flags) -> Top:
        """Rank the `allowed` items that are not `hidden`. By default, by scoring them all."""
        return top_in_blocks(lambda span: self.score_rows(users.part(span)), n, hidden, allowed)

    def _similar(self, columns: Indices, n: int, allowed: Flags) -> Top:
        """Rank the other items. By default, by the cosine between their sets of users."""
        ones = self.table_.cells.apply(lambda values: np.ones(len(values), np.float32))
        scales = np.maximum(ones.T.counts, 1) ** -0.5
        queries = Queries(ones.T.take(columns), scales[columns], columns)
        return Cooccurrence(ones, scales).nearest(queries, n, allowed=allowed)

    def _explain(self, user: Users, column: int) -> Reasons:
        """Split one score into terms. By default there is one."""
        return Reasons({"score": float(self._scores(user)[0, column])})

    def _absorb(self, rows: Indices, new_columns: Indices) -> None:
        """Catch up with `table_`, in which `rows` changed. Learned arrays have already grown.

        To keep an event cheap, reach the cells through `take` alone.
        """

    # Questions in positions.

    @property
    def predicts_ratings(self) -> bool:
        """Whether `predict` is on the scale of the table's ratings."""
        return self.table_.kind == "ratings" and not self.ranks_only

    @property
    def uses_time(self) -> bool:
        """Whether the fit reads the cells' times."""
        return False

    @property
    def gives_probabilities(self) -> bool:
        """Whether the model knows how likely a user is to take an item within a horizon."""
        return False

    @property
    def ranks_by_prediction(self) -> bool:
        """Whether the score in a list is what `predict` gives."""
        return True

    def predict_at(self, rows: Indices, columns: Indices) -> Floats:
        """Predict pairs that may hold `UNKNOWN`, without clipping."""
        if self.ranks_only:
            rows = np.where(self._are_served(rows), rows, np.int32(UNKNOWN))
        warm = (rows != UNKNOWN) & (columns != UNKNOWN)
        if warm.all():
            return self._predict(rows, columns).astype(np.float64, copy=False)
        scores = np.empty(len(rows))
        scores[warm] = self._predict(rows[warm], columns[warm])
        scores[~warm] = self._predict_cold(rows[~warm], columns[~warm])
        return scores

    def predict_rows(self, users: Users) -> Floats:
        """Predict every item for a few users, without clipping."""
        return self.score_rows(users) if self.ranks_only else self._scores(users)

    def clipped(self, predictions: Floats) -> Floats:
        """Bring predicted ratings within the observed range."""
        low, high = self.table_.scale.lowest, self.table_.scale.highest
        return np.clip(predictions, low, high) if self.predicts_ratings else predictions

    def probabilities(self, scores: Floats, columns: Indices) -> Floats:
        """Turn some scores of these items into probabilities, if the model gives them."""
        raise NotImplementedError

    def score_at(self, rows: Indices, columns: Indices) -> Floats:
        """Score pairs of known users and items as lists do."""
        scores, served = self.popularity_[columns].astype(np.float64), self._are_served(rows)
        scores[served] = self._list_pairs(rows[served], columns[served])
        return scores

    def score_rows(self, users: Users) -> Floats:
        """Score every item for a few users as lists do."""
        scores = self._list_rows(users)
        scores[~self.is_served(users.histories)] = self.popularity_
        return scores

    def top_lists(
        self, users: Users, n: int, allowed: Flags, keep_seen: bool = False, only_seen: bool = False
    ) -> tuple[Top, Flags]:
        """Return the users' lists, and which came from the model. The rest get popular items."""
        histories, served = users.histories, self.is_served(users.histories)
        if only_seen:
            return self._top_of_all(users, n, allowed, only_seen=True), served
        hidden = Cells.empty(*histories.shape) if keep_seen else histories
        if (returned := returned_by(self.table_, users)) is None:
            return self._top_or_popular(users, served, n, hidden, allowed), served
        both = from_lines(Lines.joined(hidden.lines(), returned.lines()), hidden.shape, add=False)
        top = self._top_or_popular(users, served, n, both, allowed)
        is_short = (top.indices[:, -1] == EMPTY) & (returned.counts > 0)
        if (short := np.flatnonzero(is_short).astype(np.int32)).size:
            longer = self._top_of_all(users.take(short), n, allowed, hidden.take(short))
            top.indices[short], top.scores[short] = longer
        return top, served

    def best_items(self, users: Users, n: int, hidden: Cells, allowed: Flags) -> Top:
        """Rank the `allowed` items that are not `hidden`, for users who are all served."""
        return self._top(users, n, hidden, allowed)

    def sinking(self, users: Users) -> Cells:
        """Return what a list adds to the score of each item that a user returned or disliked."""
        returned = returned_by(self.table_, users) or Cells.empty(*users.histories.shape)
        return returned.apply(lambda ones: np.full(len(ones), _RETURNED))

    def reasons(self, user: Users, column: int) -> Reasons:
        """Split the score that a list gives an item."""
        if self.is_served(user.histories)[0]:
            return self._explain(user, column)
        return Reasons({"popularity": self.popularity_[column]})

    def nearest(self, columns: Indices, n: int, allowed: Flags) -> Top:
        """Rank the `allowed` other items by their likeness to each of `columns`."""
        return self._similar(columns, n, allowed)

    def is_served(self, histories: Cells) -> Flags:
        """Flag the users whose history gives the model something to go on."""
        if self.ranks_only and self.liked_ is not None:
            histories = histories.where(partial(is_interaction, threshold=self.liked_))
        return histories.counts > 0

    def follow(self, table: Table, rows: Indices, new_columns: Indices) -> None:
        """Take `table` as the histories. `rows` changed, and `new_columns` await a fold-in."""
        has_new_items = table.shape[1] > len(self.popularity_)
        vars(self).update(
            grown(self, {"rows": table.shape[0], "columns": table.shape[1]}), table_=table
        )
        self._absorb(rows, new_columns)
        if has_new_items or len(new_columns):
            self._forget_caches()

    def _top_or_popular(
        self, users: Users, served: Flags, n: int, hidden: Cells, allowed: Flags
    ) -> Top:
        if len(served) and served.all():
            return self._top(users, n, hidden, allowed)
        top = Top.empty(len(served), n)
        if (some := np.flatnonzero(served).astype(np.int32)).size:
            top.indices[some], top.scores[some] = self._top(
                users.take(some), n, hidden.take(some), allowed
            )
        if (rest := np.flatnonzero(~served).astype(np.int32)).size:
            top.indices[rest], top.scores[rest] = self._most_popular(n, hidden.take(rest), allowed)
        return top

    def _top_of_all(
        self,
        users: Users,
        n: int,
        allowed: Flags,
        hidden: Cells | None = None,
        only_seen: bool = False,
    ) -> Top:
        """Score every item, and sink the returned ones or keep the seen ones alone."""

        def scores(span: slice) -> Floats:
            out = self.score_rows(part := users.part(span))
            cells = part.histories if only_seen else self.sinking(part)
            at = cells.row_indices(), cells.indices
            kept, out = out[at], np.full_like(out, -np.inf) if only_seen else out
            out[at] = kept if only_seen else kept + cells.values
            return out

        if not users.histories.shape[0]:
            return Top.empty(0, n)
        return top_in_blocks(scores, n, hidden or Cells.empty(*users.histories.shape), allowed)

    def _list_pairs(self, rows: Indices, columns: Indices) -> Floats:
        return self._predict(rows, columns)

    def _list_rows(self, users: Users) -> Floats:
        return self._scores(users)

    def _is_coherent(self) -> bool:
        return 1 <= self.n_fitted_items_ <= self.table_.shape[1] and self.table_.shape[0] > 0

    def resolved(self) -> Self:
        """Return an unfitted copy that keeps what "auto" chose, where that carries over."""
        return self.clone()

    def _most_popular(self, n: int, hidden: Cells, allowed: Flags) -> Top:
        return self._by_popularity.top(np.empty((hidden.shape[0], 0)), n, hidden, allowed)

    @cached_property
    def epoch(self) -> object:
        """Is replaced, like all caches, by an event that may change other users' lists too."""
        return object()

    @cached_property
    def _by_popularity(self) -> ItemIndex:
        return ItemIndex(np.empty((len(self.popularity_), 0)), self.popularity_, 0.0)

    def _are_served(self, rows: Indices) -> Flags:
        if isinstance(self.table_.cells, AbsentCells):
            return self.table_.cells.counts[rows] > 0
        if len(rows) < min(self.table_.shape[0] // 4, 2000):
            return self.is_served(histories_of(self.table_, rows))
        return self.is_served(self.table_.cells)[rows]
