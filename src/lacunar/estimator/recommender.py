"""The contract that every recommender keeps, in the user's own labels."""

from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.ranking.heap import Top
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import Times
from lacunar.data.clock import to_time
from lacunar.data.event_kinds import weight_of
from lacunar.data.growing import add_cells, settled
from lacunar.data.interactions import liking_threshold, popularity
from lacunar.data.labels import UNKNOWN, Labels, typed_array
from lacunar.data.returns import with_returns
from lacunar.data.strays import without_strays
from lacunar.data.table import Kind, Table
from lacunar.estimator import completion, held_out, histories
from lacunar.estimator.base import estimator
from lacunar.estimator.events import by_id
from lacunar.estimator.histories import Users
from lacunar.estimator.inputs import new_cells_for, pairs_of, training_table
from lacunar.estimator.items import as_list, flat_list, tidy_label
from lacunar.estimator.lists import Entries, Reasons, Term, item_fields, plain_lists, to_frame
from lacunar.estimator.operations import forgetting
from lacunar.estimator.operations.audiences import best_users
from lacunar.estimator.operations.embeddings import embeddings
from lacunar.estimator.rules.catalogue import Catalogue, titled
from lacunar.estimator.rules.exclusions import Exclusions, allowed_users, are_pairs
from lacunar.estimator.rules.record import Rules
from lacunar.estimator.rules.rulebook import Terms
from lacunar.runtime.errors import ParameterError, TableError, counted, listed, warn
from lacunar.runtime.locks import exclusive, shared
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Count, check_value
from lacunar.validation.folds import Fold

if TYPE_CHECKING:
    import pandas as pd


@estimator
class Recommender(Catalogue):
    """Predicts cells and ranks items. Wherever an item is named, its title serves too.

    To write one, derive from this class, supply `_fit` and `_scores`, and `lacunar.register` it.
    CONTRIBUTING.md has an example, and the other hooks.
    """

    def fit(self, table: Any, values: Any = None) -> Self:
        """Learn from a `Table`, or anything that `lacunar.read` takes.

        In scikit-learn's manner, `table` may instead be (user, item) pairs with their `values`.
        """
        self.check_params()
        return self.fit_table(training_table(table, values, self.kinds, type(self).__name__))

    @exclusive
    def fit_table(
        self, table: Table, earlier: Self | None = None, *, warm: Self | None = None, **inputs: Any
    ) -> Self:
        """`fit`, for a table that has been checked.

        An `earlier` fit to it may share its work. One to most of its cells may be a `warm` start.
        """
        attributes = vars(self).get("attributes_")
        table = titled(settled(table), attributes)
        if not table.cells.is_local and not self.runs_on_spark:
            raise TableError(
                f"{type(self).__name__} does not run on Spark. ImplicitALS and ALS do."
            )
        if not (table.cells.is_local or self.uses_time):  # There, every shuffle would pay for them.
            table = table.without_times()
        with self._atomic_fit(self.clone()) as draft:
            draft.table_, draft.liked_ = table, liking_threshold(table)
            draft.n_fitted_items_, draft.last_event_ = table.shape[1], None
            draft.attributes_ = attributes
            draft.popularity_ = popularity(table.cells, draft.liked_)
            if earlier is not None:
                draft._fit_after(table, earlier)
            elif warm is not None:
                draft._fit_from(table, warm)
            else:
                draft._fit(table, **inputs)
        return self

    @shared
    def predict(self, users: Any, items: Any = None, *, clip: bool = True) -> Floats:
        """Return one score for each pair of a user and an item.

        Give two lists, one label and a list, or a frame of pairs. A predicted rating is clipped
        to the observed range unless `clip` is false. Unknown users and items get the mean plus
        whichever effect is known, or from a model of ranking, the item's popularity.
        """
        pairs = self._find_pairs(users, items)
        with self.working():
            scores = self.predict_at(*pairs)
        return self.clipped(scores) if clip else scores

    @shared
    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        allow: Any = None,
        deny: Any = None,
        where: Any = None,
        max_per: Any = None,
        rules: Rules | None = None,
        keep_seen: bool = False,
        only_seen: bool = False,
        show: Any = None,
    ) -> "pd.DataFrame":
        """Return each user's best `n` items: user, rank, item, (title,) score and source.

        A list is short if too few items are left. A user who is unknown, or has no usable
        history, gets the most popular items, and `source` says "fallback" and not "model".

        Parameters
        ----------
        users
            One label or several. By default, everyone.
        history
            A visitor's `{item: value}`, or a list of items taken, oldest first. With one user, it
            comes after that user's own history, as a cart does, and is not stored.
        allow, deny
            Only these items, and never those. `deny` may instead pair users with items that they
            must not get: a frame, a file, or `{user: items}`.
        where
            What the attributes from `set_items` must be: a value, a list of them, or comparisons,
            as in `{"in_stock": True, "category": ["tea", "jam"], "price": {"<": 20}}`.
        max_per
            The most items that may share a value of an attribute, as in `{"category": 2}`.
        rules
            More rules, which hold as well.
        keep_seen, only_seen
            Let a list hold items that are in the user's history, or those alone.
        show
            Attributes to add as fields, or True for all.
        """
        labels, chosen = self._choose_users(users, history)
        n = self._list_length(n, len(labels), self.table_.shape[1])
        terms = self.terms(allow, deny, where, max_per, rules, show, labels)
        with self.working():
            return to_frame(self.list_fields(labels, chosen, n, terms, keep_seen, only_seen))

    @shared
    def list_for(
        self,
        user: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        allow: Any = None,
        deny: Any = None,
        where: Any = None,
        max_per: Any = None,
        rules: Rules | None = None,
        keep_seen: bool = False,
        only_seen: bool = False,
        show: Any = None,
    ) -> list[dict[str, Any]]:
        """`recommend` for one user or history, as plain dicts. It spares the cost of a frame.

        The attributes to `show` are in a dict of their own, under "attributes".
        """
        chosen = self._one_user(user, history)
        terms = self.terms(allow, deny, where, max_per, rules, show, [user])
        return self._plain_lists([user], chosen, n, terms, keep_seen, only_seen)[0]

    @shared
    def lists_for(
        self,
        users: list[Any],
        n: int = 10,
        *,
        keep_seen: bool = False,
        only_seen: bool = False,
        **rules: Any,
    ) -> list[list[dict[str, Any]]]:
        """`list_for` for each of several users, which is quicker than asking for each."""
        rows = self.table_.rows.find(users)
        chosen = Users(histories.histories_of(self.table_, rows), rows)
        terms = self.terms(**rules, users=users)
        return self._plain_lists(users, chosen, n, terms, keep_seen, only_seen)

    @shared
    def audience(
        self,
        items: Any,
        n: int = 100,
        *,
        allow: Any = None,
        deny: Any = None,
        keep_seen: bool = False,
    ) -> "pd.DataFrame":
        """Return the `n` users most likely to want each item: item, (title,) rank, user, score.

        Those who already have it are left out, unless `keep_seen`. A model with a horizon adds the
        `probability` that the user takes the item within it.

        Parameters
        ----------
        allow, deny
            Only these users, and never those. `deny` may be pairs, as for `recommend`.
        """
        table, columns, denied = self.table_, self.finder.require(as_list(items)), None
        n = self._list_length(n, len(columns), table.shape[0])
        if are_pairs(deny, table.rows):
            pairs = Exclusions.read(deny, self.finder, table.shape[1], table.rows)
            deny, denied = None, pairs.of(table.rows)
        allowed = allowed_users(table.rows, allow, deny)
        with self.working():
            entries = Entries.of(best_users(self, columns, n, allowed, denied, keep_seen))
        fields = {
            **item_fields(table, columns[entries.owners]),
            "rank": entries.ranks,
            "user": table.rows.array.take(entries.indices),
            "score": entries.scores,
        }
        if self.gives_probabilities:
            fields["probability"] = self.probabilities(entries.scores, columns[entries.owners])
        return to_frame(fields)

    @shared
    def similar(
        self,
        items: Any = None,
        n: int = 10,
        *,
        allow: Any = None,
        deny: Any = None,
        where: Any = None,
        max_per: Any = None,
        rules: Rules | None = None,
        show: Any = None,
    ) -> "pd.DataFrame":
        """Return the `n` items most like each item: reference, rank, item, (title,) score.

        With no `items`, it does so for all of them. The rules are those of `recommend`.
        """
        table, n_items = self.table_, self.table_.shape[1]
        everything = np.arange(n_items, dtype=np.int32)
        columns = everything if items is None else self.finder.require(as_list(items))
        n = self._list_length(n, len(columns), n_items)
        terms = self.terms(allow, deny, where, max_per, rules, show)
        with self.working():
            entries = Entries.of(self.nearest(columns, n, terms.allowed, terms.quotas))
        fields = {
            "reference": table.columns.array.take(columns[entries.owners]),
            "rank": entries.ranks,
            **item_fields(table, entries.indices),
            "score": entries.scores,
        }
        return to_frame(terms.showing(fields, entries.indices))

    @shared
    def explain(self, user: Any = None, item: Any = None, *, history: Any = None) -> "pd.DataFrame":
        """Split an item's score in `recommend`: reason, (title,) contribution, kind, item.

        The contributions add up to the score. A reason's `kind` is "item" for an item of the
        history and "user" for a neighbour, with the id in the field of that name. A named term is
        of the kind "repeat", "popularity", "trend", "baseline", "factor", "returned" or "other".
        """
        if item is None:
            raise ParameterError("explain needs an item, and a user or a history.")
        chosen, column = self._one_user(user, history), int(self.finder.require([item])[0])
        with self.working():
            reasons, sunk = self.reasons(chosen, column), self.sinking(chosen)
        for term in sunk.values[sunk.indices == column]:
            reasons = reasons.plus(Reasons({Term("returned or disliked", "returned"): term}))
        return reasons.to_frame(self.table_)

    @shared
    def embeddings(
        self, side: Literal["items", "users"] = "items", *, n_components: int | None = None
    ) -> "pd.DataFrame":
        """Return a vector for each item or user, by id, for use in another system.

        From a factor model, a user's dot product with an item is its score in their list. `Auto`'s
        vectors imitate its lists, and `attrs["agreement"]` is the share of the top tens that they
        keep. Take both sides with no update between.

        Parameters
        ----------
        n_components
            The number of factors in an imitation. By default, 128.
        """
        check_value("side", side, Literal["items", "users"])
        check_value("n_components", n_components, Count | None)
        with self.working():
            return embeddings(self, side, n_components)

    @shared
    def complete(self, new_rows: Any = None) -> Any:
        """Return the table with each absent cell filled in, unclipped, and the rest unchanged.

        `new_rows` are completed in its place, with no refit; their columns are matched by label.
        The result is a labelled frame, or an array if rows and columns are just numbered from 0.
        """
        with self.working():
            return completion.filled(self.table_, self.finder, new_rows, self.predict_rows)

    def update(self, new_cells: Any) -> Self:
        """Add cells to the histories, and fold their users in again.

        A rating replaces an earlier one, and counts add up. What was learned about items stays
        until the next `fit`, except that a factor model folds in a new item.
        """
        events = with_returns(new_cells_for(self.table_, new_cells))
        return self.add_events(without_strays(events, self.table_.scale))

    def record(
        self,
        user: Any,
        item: Any,
        value: float | None = None,
        *,
        time: Any = None,
        event: str | None = None,
    ) -> Self:
        """`update` with one event, in time that depends on its user and item and not the table.

        Parameters
        ----------
        user, item
            Their labels, which may be new.
        value
            The rating or the quantity. By default, the top rating or 1.
        time
            When it happened: a date, or a number on the table's own clock. By default, now.
        event
            Its kind, such as "view", whose weight multiplies the quantity.
        """
        table = self.table_
        labels = (Labels.of([tidy_label(*named)]) for named in ((user, "user"), (item, "item")))
        amount = histories.checked_value("value", value, table) * weight_of(event, table)
        times = None if time is None else Times(np.array([to_time("time", time)]))
        cell = Cells(np.arange(2), np.zeros(1, np.int32), np.array([amount]), 1, times=times)
        return self.add_events(Table(cell, next(labels), next(labels), table.kind))

    @exclusive
    def add_events(self, events: Table) -> Self:
        """`update` with a table whose values have been accepted already, as a log's have."""
        self.check_events(events)
        finder, events = self.finder, by_id(events, self.table_, self.finder)
        n_items = self.table_.shape[1]
        with self.working():
            table, *changes = add_cells(self.table_, self.n_fitted_items_, events)
            named = titled(table, self.attributes_) if table.shape[1] > n_items else table
            self.follow(named, *changes)
        if events.titles is None and named is table:
            self.finder.share_titles(finder)
        return self

    def check_events(self, events: Table) -> None:
        """Refuse values that the model cannot take."""

    @exclusive
    def forget(self, users: Any) -> Self:
        """Remove users: their ids, histories, returns and own weights. Nothing is fitted again.

        They are strangers at once, and no later `save` writes them. What they added to the items'
        weights stays until the next `fit`. It takes one pass over the histories, however many go.
        """
        users = Labels.of(flat_list(users, "users")).tolist()
        if not (held := self.holds(users)).all():
            unknown = [user for user, is_held in zip(users, held, strict=True) if not is_held]
            warn(f"Skipped {counted(len(unknown), 'unknown user')} to forget: {listed(unknown)}.")
        if held.any():
            with self.working():
                forgetting.forget(self, users)
        return self

    @shared
    def holds(self, users: Any) -> Flags:
        """Flag the users of whom the model holds anything, if only a return."""
        return forgetting.is_held(self.table_, list(as_list(users)))

    @shared
    def score(self, pairs: Any, values: Any = None) -> float:
        """Judge the model on held-out cells. Higher is better, as scikit-learn expects.

        It is minus the RMSE for a model that predicts ratings, and nDCG@10 for any other.
        """
        test = Fold.of(self.table_, new_cells_for(self.table_, pairs, values)).test
        with self.working():
            return held_out.score(self, test)

    @property
    def members(self) -> list["Recommender"]:
        """The fitted models that answer for this one, the model of ratings first."""
        return [self]

    def cost(self, cells: Cells) -> float:
        """Estimate the arithmetic operations of a fit, by which `Auto` keeps to its budget."""
        return 0.0

    def summary(self) -> str:
        """Say in a line what was fitted, with any parameter that was chosen."""
        shown = {k: v if isinstance(v, str) else f"{v:.4g}" for k, v in self._chosen().items()}
        chosen = ", ".join(map(" ".join, shown.items()))
        return f"Fitted {type(self).__name__}{': ' if chosen else ''}{chosen}."

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Return the values of each parameter that `lacunar.tune` tries on this table.

        The last parameter varies fastest. It is the one along which fits can share work.
        """
        return {}

    @classmethod
    def expected_kind(cls) -> Kind | None:
        """Return the kind that the model needs, or None if it takes either."""
        return cls.kinds[0] if len(cls.kinds) == 1 else None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(string=True))

    def _chosen(self) -> dict[str, Any]:
        """Return the figures that `summary` shows."""
        return {}

    def list_fields(
        self,
        labels: pa.Array,
        users: Users,
        n: int,
        terms: Terms,
        keep_seen: bool,
        only_seen: bool = False,
    ) -> dict[str, Any]:
        """Return the fields of `recommend` for some users, as arrays."""
        top, served = self._lists(labels, users, n, terms, keep_seen, only_seen)
        entries = Entries.of(top)
        fields = {
            "user": labels.take(entries.owners),
            "rank": entries.ranks,
            **item_fields(self.table_, entries.indices),
            "score": entries.scores,
            **self._annotate(users, entries),
            "source": pa.array(["fallback", "model"]).take(served[entries.owners].view(np.int8)),
        }
        return terms.showing(fields, entries.indices)

    def _plain_lists(
        self, labels: Any, users: Users, n: int, terms: Terms, keep_seen: bool, only_seen: bool
    ) -> list[list[dict[str, Any]]]:
        n = self._list_length(n, len(labels), self.table_.shape[1])
        with self.working():
            top, served = self._lists(labels, users, n, terms, keep_seen, only_seen)
            entries = Entries.of(top)
            numbers = {"score": entries.scores, **self._annotate(users, entries)}
        return plain_lists(entries, numbers, served, self.finder.names, terms.shown)

    def _lists(
        self, labels: Any, users: Users, n: int, terms: Terms, keep_seen: bool, only_seen: bool
    ) -> tuple[Top, Flags]:
        denied = terms.exclusions and terms.exclusions.of(labels)
        return self.top_lists(users, n, terms.allowed, keep_seen, only_seen, denied, terms.quotas)

    def _annotate(self, users: Users, entries: Entries) -> dict[str, Floats]:
        """Return the predicted ratings of the items in some lists, unless those are the scores."""
        if self.ranks_by_prediction:
            return {}
        ratings = self.predict_for(users, entries.owners, entries.indices)
        return {"prediction": self.clipped(ratings)}

    def _find_pairs(self, users: Any, items: Any) -> tuple[Indices, Indices]:
        users, items = pairs_of(users, items)
        rows, columns = np.broadcast_arrays(self.table_.rows.find(users), self.finder.find(items))
        return rows.copy(), columns.copy()

    def _one_user(self, user: Any, history: Any) -> Users:
        if user is None and history is None:
            raise ParameterError("Give a user, a history, or both.")
        rows = None if user is None else self.table_.rows.find([user])
        own = None if rows is None else histories.histories_of(self.table_, rows)
        if history is None and own is not None:
            return Users(own, rows)
        return Users(histories.parse_history(history, self.table_, self.finder, own), None, rows)

    def _choose_users(self, users: Any, history: Any) -> tuple[pa.Array, Users]:
        table = self.table_
        if history is not None:
            if users is None:
                return pa.nulls(1, pa.large_string()), self._one_user(None, history)
            if len(users := list(as_list(users))) != 1:
                raise ParameterError(f"A history goes with one user, not {len(users):,}.")
            return self._choose_users(users, None)[0], self._one_user(users[0], history)
        if users is None:
            return table.rows.array, Users(table.cells, np.arange(table.shape[0], dtype=np.int32))
        rows = table.rows.find(users := as_list(users))
        labels = typed_array(users) if (rows == UNKNOWN).any() else table.rows.array.take(rows)
        return labels, Users(histories.histories_of(table, rows), rows)

    @staticmethod
    def _list_length(n: int, n_lists: int, n_candidates: int) -> int:
        check_value("n", n, Count)
        n = min(int(n), n_candidates)
        job = f"A list of {n:,} for each of {n_lists:,}"
        require_memory(100 * n * n_lists, job, "Ask for fewer at a time.")
        return n
