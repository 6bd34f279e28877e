"""Recommenders that predict ratings, and whose lists weigh the evidence too."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.ranking.top_n import Index, ItemIndex
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.pairs import products
from lacunar.data.interactions import interactions
from lacunar.data.labels import UNKNOWN
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.evidence import Evidence
from lacunar.estimator.factor_model import FactorModel
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import ITEM_EFFECT, MEAN, POPULARITY, Reasons
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.scorer import Embedding
from lacunar.estimator.state import learned
from lacunar.runtime.files import PathLike


@estimator
class RatingModel(Recommender):
    """A recommender whose `_scores` are predicted ratings.

    The highest predictions go to items that a few fans have rated, so by default a list scores

        (prediction - the item's usual prediction) / spread of the ratings + evidence

    Parameters
    ----------
    rank_by
        On ratings, "evidence" also weighs how many users liked an item, and how often those who
        rated this user's favourites came to it. "prediction" is the textbook's order, by
        predicted rating.
    """

    rank_by: Literal["evidence", "prediction"] = "evidence"

    evidence_: Evidence | None = learned()

    @property
    def ranks_by_prediction(self) -> bool:
        """Whether the score in a list is what `predict` gives."""
        return self.rank_by == "prediction" or not self.predicts_ratings

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which `lacunar.load` opens."""
        self._learn_evidence()
        super().save(path)

    def add_events(self, events: Table) -> Self:
        """`update` with a table whose values have been accepted already, as a log's have."""
        self._learn_evidence()
        return super().add_events(events)

    def reasons(self, user: Users, column: int) -> Reasons:
        """Split the score that a list gives an item."""
        reasons = super().reasons(user, column)
        if not self.is_served(user.histories)[0] or (evidence := self._learn_evidence()) is None:
            return reasons
        named, liked = dict(reasons.named), self._liked(user.histories)
        rest = named.pop(MEAN, 0) + named.pop(ITEM_EFFECT, 0) - self._usual[column]
        if abs(rest) > 1e-6 * self._spread:
            named[ITEM_EFFECT] = rest
        own = replace(reasons, named=named).times(1 / self._spread)
        popularity, parts = evidence.log_likes[column], evidence.contributions(liked, column)
        if reasons.of_users:
            return own.plus(Reasons({POPULARITY: popularity, "items liked": float(parts.sum())}))
        return own.plus(Reasons({POPULARITY: popularity}, liked.indices, parts))

    def fit_table(self, table: Table, earlier: Self | None = None, **inputs: Any) -> Self:
        """`fit`, for a table that has been checked. An `earlier` fit to it may share its work."""
        super().fit_table(table, earlier, **inputs)
        self.evidence_ = None
        if not table.cells.is_local:  # The histories may be out of reach later.
            self._learn_evidence()
        return self

    def _learn_evidence(self) -> Evidence | None:
        """It waits for its first use, so that a fit which only predicts never pays for it."""
        if self.ranks_by_prediction:
            return None
        if self.evidence_ is None:
            with self.working():
                self.evidence_ = Evidence.of(self.table_.cells, self.popularity_, self.random_state)
        return self.evidence_

    def _forget(self, kept: Flags, table: Table) -> dict[str, Any]:
        """Others' lists must not depend on whether one was asked for before."""
        return {"evidence_": self._learn_evidence() or self.evidence_}

    def _list_rows(self, users: Users) -> Floats:
        scores = self._scores(users)
        if (evidence := self._learn_evidence()) is not None:
            scores -= self._usual - self._spread * evidence.log_likes
            scores /= self._spread
            scores += evidence.profiles(self._liked(users.histories)) @ evidence.places.T
        return scores

    def _list_pairs(self, rows: Indices, columns: Indices) -> Floats:
        predictions = self._predict(rows, columns)
        if (evidence := self._learn_evidence()) is None:
            return predictions
        users, owners = np.unique(rows, return_inverse=True)
        profiles = evidence.profiles(self._liked(self.table_.cells.take(users)))
        affinities = products(profiles, evidence.places, owners.astype(np.int32), columns)
        departures = (predictions - self._usual[columns]) / self._spread
        return departures + evidence.log_likes[columns] + affinities

    def _weighed(self, predictions: Embedding) -> Embedding:
        """Turn the vectors of the predictions into those of lists: the evidence is more factors."""
        if (evidence := self._learn_evidence()) is None:
            return predictions

        def users(rows: Indices) -> Floats:
            profiles = evidence.profiles(self._liked(self.table_.cells.take(rows)))
            return np.hstack([predictions.users(rows), profiles])

        items = np.hstack([predictions.items / self._spread, evidence.places])
        offsets = (predictions.offsets - self._usual) / self._spread + evidence.log_likes
        return Embedding(items, offsets, users)

    def _liked(self, histories: Cells) -> Cells:
        return interactions(histories, self.liked_)

    @property
    def _spread(self) -> float:
        return self.table_.scale.spread or 1.0

    @cached_property
    def _usual(self) -> Floats:
        """Each item's prediction for an unknown user."""
        columns = np.arange(self.table_.shape[1], dtype=np.int32)
        return self._predict_cold(np.full_like(columns, UNKNOWN), columns)


@estimator
class RatingFactors(RatingModel, FactorModel):
    """A factor model of ratings. The evidence is more factors, so its lists stay as quick."""

    def search_for(self, users: Users) -> tuple[Index, Floats]:
        """Return an index of the items, and the queries of some `users`."""
        if (evidence := self._learn_evidence()) is None:
            return super().search_for(users)
        profiles = evidence.profiles(self._liked(users.histories))
        return self._weighed_catalogue, np.hstack([self.user_vectors(users), profiles])

    def embedding(self) -> Embedding:
        """Return the vectors whose products are the scores in lists."""
        return self._weighed(super().embedding())

    @cached_property
    def _weighed_catalogue(self) -> Index:
        items, offsets, _ = self.embedding()
        return ItemIndex(items, offsets, 0.0)
