"""What a recommender computes, in positions. `Recommender` puts the labels on."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.ranking.cooccurrence import Cooccurrence, Queries
from lacunar.compute.ranking.fixed_order import FixedOrder
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.quotas import Quotas
from lacunar.compute.ranking.top_n import Index, row_blocks, top_in_blocks, top_of_scores
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.remote_cells import AbsentCells
from lacunar.data.interactions import is_interaction
from lacunar.data.labels import UNKNOWN
from lacunar.data.table import Kind, Table
from lacunar.estimator.base import Estimator, estimator
from lacunar.estimator.histories import (
    PairGroup,
    Users,
    by_span,
    by_user,
    histories_of,
    returned_by,
    united,
)
from lacunar.estimator.lists import POPULARITY, Reasons
from lacunar.estimator.state import grown, learned
from lacunar.runtime.threads import parallel_map

_DEEPER = 20  # Quotas first draw on a list so many times as long, and on every item if it runs out.
_RETURNED = -100.0  # A judgement: more than the range of any model's usual scores.


class Embedding(NamedTuple):
    """A list scores item i as `offsets[i] + users(rows) · items[i]`."""

    items: Floats
    offsets: Floats
    users: Callable[[Indices], Floats]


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

    mixes_models: ClassVar[bool] = False
    """The model stands for several, so where it has no vectors, `embeddings` imitates its lists."""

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

    def _fit_from(self, table: Table, start: Self) -> None:
        """As `_fit`, and sooner done by way of a fit to most of the same cells."""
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
        """Rank the `allowed` items that are not `hidden`. With no index, by scoring them all."""
        if search := self.search_for(users):
            return search[0].top(search[1], n, hidden, allowed)
        return top_in_blocks(lambda span: self._list_rows(users.part(span)), n, hidden, allowed)

    def _scores_among(self, users: Users, columns: Indices) -> Floats:
        """Score each user's own row of `columns`. By default, by scoring every item."""
        return np.take_along_axis(self._list_rows(users), columns, 1)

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

    def _forget(self, kept: Flags, table: Table) -> dict[str, Any]:
        """Return the learned attributes that change when only the `kept` users, `table`, are left.

        Those that are declared with an axis of "rows" need no mention. Change nothing in place.
        """
        return {}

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
    def scores_sparsely(self) -> bool:
        """Whether a list costs less than scoring every item."""
        return False

    @property
    def ranks_by_prediction(self) -> bool:
        """Whether the score in a list is what `predict` gives."""
        return True

    def predict_at(self, rows: Indices, columns: Indices) -> Floats:
        """Predict pairs that may hold `UNKNOWN`, without clipping."""
        if self.ranks_only:
            rows = np.where(self.are_served(rows), rows, np.int32(UNKNOWN))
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

    def predict_for(self, users: Users, owners: Offsets, columns: Indices) -> Floats:
        """Predict some items for each of `users`, without clipping. `owners` must rise."""
        if users.rows is not None and self.table_.cells.is_local:
            return self.predict_at(users.rows[owners], columns)
        out = np.empty(len(owners))
        for span, own in by_span(owners, row_blocks(*users.histories.shape)):
            out[own] = self.predict_rows(users.part(span))[owners[own] - span.start, columns[own]]
        return out

    def clipped(self, predictions: Floats) -> Floats:
        """Bring predicted ratings within the observed range."""
        low, high = self.table_.scale.lowest, self.table_.scale.highest
        return np.clip(predictions, low, high) if self.predicts_ratings else predictions

    def probabilities(self, scores: Floats, columns: Indices) -> Floats:
        """Turn some scores of these items into probabilities, if the model gives them."""
        raise NotImplementedError

    def score_at(self, rows: Indices, columns: Indices) -> Floats:
        """Score pairs of known users and items as lists do."""
        scores, served = self.popularity_[columns].astype(np.float64), self.are_served(rows)
        scores[served] = self._list_pairs(rows[served], columns[served])
        return scores

    def score_rows(self, users: Users) -> Floats:
        """Score every item for a few users as lists do."""
        rows = None if users.rows is None else np.maximum(users.rows, 0)  # No `UNKNOWN` in a hook.
        scores = self._list_rows(users._replace(rows=rows))
        if not (served := self.is_served(users.histories)).all():
            scores[~served] = self.popularity_
        return scores

    def score_served(self, users: Users) -> Floats:
        """As `score_rows`, for users who are all served."""
        return self._list_rows(users)

    def score_among(self, users: Users, columns: Indices) -> Floats:
        """Score each user's own row of `columns` as lists do, for a few users who are served."""
        return self._scores_among(users, columns)

    def top_lists(
        self,
        users: Users,
        n: int,
        allowed: Flags,
        keep_seen: bool = False,
        only_seen: bool = False,
        denied: Cells | None = None,
        quotas: Quotas | None = None,
    ) -> tuple[Top, Flags]:
        """Return the users' lists, and which came from the model. The rest get popular items."""
        histories, served = users.histories, self.is_served(users.histories)
        hidden = Cells.empty(*histories.shape) if keep_seen or only_seen else histories
        hidden, n = united(hidden, denied), n if quotas is None else min(n, quotas.capacity)
        if only_seen:
            return self._top_of_all(users, n, hidden, allowed, quotas, only_seen=True), served
        returned = returned_by(self.table_, users)
        top = self._top_or_popular(users, served, n, united(hidden, returned), allowed, quotas)
        if returned is None:
            return top, served
        is_short = (top.indices[:, -1] == EMPTY) & (returned.counts > 0)
        if (short := np.flatnonzero(is_short).astype(np.int32)).size:
            longer = self._top_of_all(users.take(short), n, hidden.take(short), allowed, quotas)
            top.indices[short], top.scores[short] = longer
        return top, served

    def best_items(self, users: Users, n: int, hidden: Cells, allowed: Flags) -> Top:
        """Rank the `allowed` items that are not `hidden`, for users who are all served."""
        return self._top(users, n, hidden, allowed)

    def search_for(self, users: Users) -> tuple[Index, Floats] | None:
        """Return an index of the items and these users' queries, if that is how lists are made."""
        return None

    def embedding(self) -> Embedding | None:
        """Return vectors whose products are the scores in lists, if the model has such."""
        return None

    def sinking(self, users: Users) -> Cells:
        """Return what a list adds to the score of each item that a user returned or disliked."""
        returned = returned_by(self.table_, users) or Cells.empty(*users.histories.shape)
        return returned.apply(lambda ones: np.full(len(ones), _RETURNED))

    def reasons(self, user: Users, column: int) -> Reasons:
        """Split the score that a list gives an item."""
        if self.is_served(user.histories)[0]:
            return self._explain(user, column)
        return Reasons({POPULARITY: self.popularity_[column]})

    def nearest(
        self, columns: Indices, n: int, allowed: Flags, quotas: Quotas | None = None
    ) -> Top:
        """Rank the `allowed` other items by their likeness to each of `columns`."""
        if quotas is None:
            return self._similar(columns, n, allowed)
        n = min(n, quotas.capacity)
        top, left, depth = Top.empty(len(columns), n), np.arange(len(columns)), n
        while len(left):
            depth, unfinished = min(4 * depth, len(allowed)), []
            for some in (left[span] for span in row_blocks(len(left), depth)):
                lists, short = quotas.thinned(self._similar(columns[some], depth, allowed), n)
                top.indices[some], top.scores[some] = lists
                unfinished.append(some[short])
            left = np.concatenate(unfinished)
        return top

    def is_served(self, histories: Cells) -> Flags:
        """Flag the users whose history gives the model something to go on."""
        if not self.ranks_only or self.liked_ is None:
            return histories.counts > 0
        is_liked = partial(is_interaction, threshold=self.liked_)
        return np.concatenate(histories.each(lambda own, _: own.has_any(is_liked(own.values))))

    def follow(self, table: Table, rows: Indices, new_columns: Indices) -> None:
        """Take `table` as the histories. `rows` changed, and `new_columns` await a fold-in."""
        has_new_items = table.shape[1] > len(self.popularity_)
        vars(self).update(
            grown(self, {"rows": table.shape[0], "columns": table.shape[1]}), table_=table
        )
        self._absorb(rows, new_columns)
        if has_new_items or len(new_columns):
            self._forget_caches()

    def state_without(self, kept: Flags, table: Table) -> dict[str, Any]:
        """Return what changes beyond the declared rows, if only the `kept` users are left."""
        return self._forget(kept, table)

    def take_state(self, state: dict[str, Any]) -> None:
        """Replace some learned attributes, and drop all that was worked out from them."""
        vars(self).update(state)
        self._forget_caches()

    def _top_or_popular(
        self,
        users: Users,
        served: Flags,
        n: int,
        hidden: Cells,
        allowed: Flags,
        quotas: Quotas | None,
    ) -> Top:
        def best(users: Users, hidden: Cells, is_served: bool) -> Top:
            if quotas is not None:
                return self._within(quotas, users, n, hidden, allowed, is_served)
            if is_served:
                return self._top(users, n, hidden, allowed)
            return self._most_popular(n, hidden, allowed)

        if len(served) and served.all():
            return best(users, hidden, True)
        top = Top.empty(len(served), n)
        for is_served in True, False:
            if (some := np.flatnonzero(served == is_served).astype(np.int32)).size:
                top.indices[some], top.scores[some] = best(
                    users.take(some), hidden.take(some), is_served
                )
        return top

    def _within(
        self, quotas: Quotas, users: Users, n: int, hidden: Cells, allowed: Flags, are_served: bool
    ) -> Top:
        def of_all(users: Users, hidden: Cells) -> Top:
            def scores(span: slice) -> Floats:
                if are_served:
                    return self._list_rows(users.part(span))
                return np.tile(self.popularity_, (span.stop - span.start, 1))

            return top_in_blocks(scores, n, hidden, allowed, quotas.top_of_scores)

        def of_best(span: slice) -> Floats:
            best = self._top(users.part(span), _DEEPER * n, hidden.part(span), allowed)
            scores = np.full((len(best.indices), len(allowed) + 1), -np.inf, np.float32)
            np.put_along_axis(scores, np.minimum(best.indices, len(allowed)), best.scores, 1)
            return scores[:, :-1]

        search = self.search_for(users) if are_served else self._popular_search(hidden.shape[0])
        if search is not None:
            top, short = quotas.search(*search, n, hidden, allowed)
        elif self.scores_sparsely and len(allowed) > 100 * _DEEPER * n:
            top = top_in_blocks(of_best, n, hidden, allowed, quotas.top_of_scores)
            short = np.flatnonzero(top.indices[:, -1] == EMPTY).astype(np.int32)
        else:
            return of_all(users, hidden)
        if short.size:
            top.indices[short], top.scores[short] = of_all(users.take(short), hidden.take(short))
        return top

    def _top_of_all(
        self,
        users: Users,
        n: int,
        hidden: Cells,
        allowed: Flags,
        quotas: Quotas | None,
        only_seen: bool = False,
    ) -> Top:
        """Score every item, and sink the returned ones or keep the seen ones alone."""

        def scores(span: slice) -> Floats:
            part = users.part(span)
            cells = part.histories if only_seen else self.sinking(part)
            at = cells.row_indices(), cells.indices
            if not only_seen:
                (out := self.score_rows(part))[at] += cells.values
                return out
            if self.scores_sparsely and part.rows is not None:
                own = self.score_at(part.rows[at[0]], at[1])
            else:
                own = self.score_rows(part)[at]
            (out := np.full(cells.shape, -np.inf, own.dtype))[at] = own
            return out

        if not users.histories.shape[0]:
            return Top.empty(0, n)
        select = top_of_scores if quotas is None else quotas.top_of_scores
        return top_in_blocks(scores, n, hidden, allowed, select)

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
        index, queries = self._popular_search(hidden.shape[0])
        return index.top(queries, n, hidden, allowed)

    def _popular_search(self, n_users: int) -> tuple[Index, Floats]:
        return self._by_popularity, np.empty((n_users, 0))

    @cached_property
    def epoch(self) -> object:
        """Is replaced, like all caches, by an event that may change other users' lists too."""
        return object()

    @cached_property
    def _by_popularity(self) -> Index:
        return FixedOrder(self.popularity_)

    def are_served(self, rows: Indices) -> Flags:
        """As `is_served`, for users of the table."""
        if isinstance(self.table_.cells, AbsentCells):
            return self.table_.cells.counts[rows] > 0
        if len(rows) < min(self.table_.shape[0] // 4, 2000):
            return self.is_served(histories_of(self.table_, rows))
        return self.is_served(self.table_.cells)[rows]
