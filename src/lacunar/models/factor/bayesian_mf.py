"""Matrix factorisation with every penalty learned, and with intervals."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.linalg.dense import is_positive_definite
from lacunar.compute.ranking.heap import Top
from lacunar.compute.row_solvers.posterior import Draws
from lacunar.compute.simd import padded, padded_width
from lacunar.compute.sparse.assemble import assemble
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import in_units
from lacunar.compute.sparse.pairs import locate, products
from lacunar.data.growing import added_columns
from lacunar.data.labels import UNKNOWN
from lacunar.data.table import Kind, Table
from lacunar.estimator.base import estimator
from lacunar.estimator.factor_model import Directions
from lacunar.estimator.histories import Users, by_span, by_user, histories_of
from lacunar.estimator.lists import ITEM_EFFECT, MEAN, Reasons, to_frame
from lacunar.estimator.rating_model import RatingModel
from lacunar.estimator.scorer import Embedding
from lacunar.estimator.state import learned
from lacunar.models.biases import Biases
from lacunar.models.factor import gibbs
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Count, Level, check_value
from lacunar.runtime.progress import track
from lacunar.runtime.threads import parallel_map, spans

if TYPE_CHECKING:
    import pandas as pd

_BURN_IN = 0.2  # A judgement: a longer one forgets the start better, and leaves fewer sweeps.
_NUMBERS_AT_ONCE = 1 << 23
_FEW_USERS, _NUMBERS_KEPT = 256, 1 << 23  # They bound what is kept of users' means, to 32 MB.
_STEPS_A_NOISE = 16  # Rounding then adds under 1 / (12 × 16²) of the noise's variance to a draw.


@estimator
class BayesianMF(RatingModel):
    """Predict a rating as `mean + user effect + item effect + x·y`, averaged over the posterior.

    Gibbs sampling draws both sides' vectors, their Gaussian priors and the noise, so there is
    nothing to tune. An absent cell is unknown. Only thinned draws of the items' side are kept.
    Under each, a user's posterior follows exactly from their history, and the predictions are
    averaged. A sweep takes time O(cells × n_components²). Salakhutdinov and Mnih (2008).

    Parameters
    ----------
    n_components
        The number of factors of each user and item.
    max_iter
        The number of sweeps. The first fifth are discarded.
    n_draws
        How many draws are kept. The model's size follows this, and not `max_iter`.
    implicit
        Also learn from which items a user rated, and from who rated an item: they shift the mean
        of its prior.
    """

    kinds: ClassVar[tuple[Kind, ...]] = ("ratings",)

    n_components: Count = 15
    max_iter: Count = 200
    n_draws: Count = 50
    implicit: bool = True

    effects_: Biases = learned()
    unit_: float = learned()
    item_draws_: NDArray[np.float16 | np.float32] = learned("columns", "draws", "size")
    noises_: Floats = learned("draws")
    user_precisions_: Floats = learned("draws", "size", "size")
    user_loadings_: Floats = learned("draws", "loadings", "size")
    item_precisions_: Floats = learned("draws", "size", "size")
    basis_: Floats = learned("columns", "features")

    def predict_interval(
        self, users: Any, items: Any = None, *, level: float = 0.9
    ) -> "pd.DataFrame":
        """Return for each pair: prediction, sd, and the low and high ends of its interval.

        The interval is for the rating itself. Its variance is that of the draws plus the noise.

        Parameters
        ----------
        users, items
            The pairs, as for `predict`.
        level
            The probability that the interval holds the rating.
        """
        check_value("level", level, Level)
        rows, columns = self._find_pairs(users, items)
        with self.working():
            means, spreads = self.predict_at(rows, columns), self._spreads(rows, columns)
        reach = NormalDist().inv_cdf((1 + level) / 2) * spreads
        low, middle, high = (self.clipped(means + sign * reach) for sign in (-1, 0, 1))
        return to_frame({"prediction": middle, "sd": spreads, "low": low, "high": high})

    def cost(self, cells: Cells) -> float:
        """Estimate the operations of a fit: a Gram matrix and its root for each row and column."""
        size = self.n_components + 1
        return self.max_iter * (4.0 * cells.size * size**2 + 6 * sum(cells.shape) * size**3)

    def search_space(self, table: Table) -> dict[str, list[Any]]:
        """Try sizes, which matter little beyond a point."""
        return {"n_components": [7, 15, 31]}

    def _fit_from(self, table: Table, start: Self) -> None:
        self._fit(table, start)

    def _fit(self, table: Table, start: Self | None = None) -> None:
        rank = min(self.n_components, *table.shape)
        random = np.random.default_rng(self.random_state)
        n_earlier = 0 if start is None else start.max_iter
        n_burned = max(int(_BURN_IN * (n_earlier + self.max_iter)) - n_earlier, 0)
        kept = np.unique(np.linspace(self.max_iter - 1, n_burned, self.n_draws).round().astype(int))
        n_vectors = 3 * len(kept) * table.shape[1] + 4 * sum(table.shape)
        size = 4 * padded_width(rank + 1, np.float32) * n_vectors
        job = f"BayesianMF with {len(kept)} draws of {table.shape[1]:,} items"
        require_memory(size, job, "Lower n_draws, or use ALS.")
        self.effects_, self.unit_ = Biases.fit(table.cells, table.scale), table.scale.spread or 1.0
        cells = self._centred(table.cells)
        self.basis_ = self._basis(cells) if start is None else start.basis_
        of_items = self._basis(cells.T)
        features = gibbs.features_of(cells, self.basis_), gibbs.features_of(cells.T, of_items)
        state = None if start is None else start._last_state
        chain = islice(gibbs.sample(cells, rank, features, random, state), self.max_iter)
        sweeps = zip(track(range(self.max_iter), "Bayesian MF"), chain, strict=True)
        draws = [draw for number, draw in sweeps if number in kept]
        self.item_draws_ = np.stack(parallel_map(partial(_rounded, size=rank + 1), draws), axis=1)
        self.noises_ = np.array([draw.noise for draw in draws])
        self.user_precisions_ = np.array([draw.row_prior.precision for draw in draws])
        self.user_loadings_ = np.array([draw.row_prior.loadings for draw in draws])
        self.item_precisions_ = np.array([draw.column_prior.precision for draw in draws])

    def _basis(self, cells: Cells) -> Floats:
        if not self.implicit:
            return np.empty((cells.shape[1], 0), np.float32)
        return gibbs.feature_basis(cells, self.random_state)

    @property
    def _last_state(self) -> tuple[Floats, gibbs.Prior, float]:
        prior = gibbs.Prior(self.user_precisions_[-1], self.user_loadings_[-1])
        return self.item_draws_[:, -1], prior, float(self.noises_[-1])

    def _centred(self, cells: Cells) -> Cells:
        return in_units(cells, self.effects_.mean, self.unit_)

    def _user_means(self, histories: Cells) -> Floats:
        """Return users × draws × width."""
        features = gibbs.features_of(histories, self.basis_)
        return self._draws.means(self._centred(histories), features)

    def _known_means(self, users: Users) -> Floats:
        """As `_user_means`. Those of users who are asked for a few at a time are kept for later."""
        if users.rows is None or len(users.rows) > _FEW_USERS:
            return self._user_means(users.histories)
        kept, rows = self._kept_means, users.rows.tolist()
        found = [kept.get(row) for row in rows]
        if lacking := [k for k, own in enumerate(found) if own is None]:
            means = self._user_means(users.histories.take(np.array(lacking, np.int32)))
            if len(kept) * means[0].size > _NUMBERS_KEPT:
                kept.clear()
            for k, own in zip(lacking, means, strict=True):
                found[k] = kept[rows[k]] = own.copy()
        return np.array(found)

    def _groups(self, rows: Indices) -> Iterator[tuple[Offsets, Users, Indices]]:
        """Yield pairs in groups: their positions, their users, and each one's user."""
        for own, pairs, owners in by_user(rows, self._spans):
            yield pairs, Users(histories_of(self.table_, own), own), owners

    def _predict(self, rows: Indices, columns: Indices) -> Floats:
        out = np.empty(len(rows))
        for pairs, users, owners in self._groups(rows):
            out[pairs] = self._predict_pairs(users, owners, columns[pairs])
        return out

    def predict_for(self, users: Users, owners: Offsets, columns: Indices) -> Floats:
        """Predict the listed items alone, whether or not the histories are the stored ones."""
        if users.rows is not None and UNKNOWN in users.rows:
            return super().predict_for(users, owners, columns)
        out = np.empty(len(owners))
        for span, own in by_span(owners, self._spans(users.histories.shape[0])):
            rows = (owners[own] - span.start).astype(np.int32)
            out[own] = self._predict_pairs(users.part(span), rows, columns[own])
        return out

    def _predict_pairs(self, users: Users, rows: Indices, columns: Indices) -> Floats:
        sums = self._draws.products(self._known_means(users), rows, columns)
        return self._offsets[columns] + sums * (self.unit_ / len(self.noises_))

    def _spans(self, n_users: int) -> list[slice]:
        return spans(n_users, _NUMBERS_AT_ONCE // self._draws.others[:, 0].size)

    def _scores(self, users: Users) -> Floats:
        means = self._user_means(users.histories).reshape(users.histories.shape[0], -1)
        weight = np.float64(self.unit_ / len(self.noises_))
        scores: Floats = self._offsets + (means @ self._flat_items.T) * weight
        return scores

    def embedding(self) -> Embedding:
        """Return the vectors of all the draws, side by side."""
        is_used = self._flat_items.any(axis=0)  # The rest is padding.

        def users(rows: Indices) -> Floats:
            parts = self._spans(len(rows))
            means = (self._user_means(self.table_.cells.take(rows[part])) for part in parts)
            flat = np.concatenate([own.reshape(len(own), -1)[:, is_used] for own in means])
            return flat * np.float32(self.unit_ / len(self.noises_))

        return self._weighed(Embedding(self._flat_items[:, is_used], self._offsets, users))

    def _predict_cold(self, rows: Indices, columns: Indices) -> Floats:
        return self.effects_.predict(rows, columns)

    def _spreads(self, rows: Indices, columns: Indices) -> Floats:
        variances, draws = np.ones(len(rows)), self._draws  # An unknown item is as wide as all.
        known = np.flatnonzero(columns != UNKNOWN)
        for pairs, (histories, *_), owners in self._groups(rows[known]):
            items, means = columns[known[pairs]], self._user_means(histories)
            wanted = assemble(owners, items, np.ones(len(items)), histories.shape, add=False)
            places = locate(wanted, owners, items)
            within = draws.variances(self._centred(histories), wanted)[places]
            by_draw = [
                offsets[items] + products(means[:, k], others, owners, items)
                for k, (others, offsets) in enumerate(zip(draws.others, draws.offsets, strict=True))
            ]
            noise = (1 + within) @ self.noises_ / len(by_draw)
            variances[known[pairs]] = np.var(by_draw, axis=0) + noise
        return self.unit_ * np.sqrt(variances)

    def _explain(self, user: Users, column: int) -> Reasons:
        """Under each draw the score is linear in the ratings, beside a term from the prior."""
        cells, draws, size = self._centred(user.histories), self._draws, self._draws.size
        own = draws.others[:, cells.indices, :size].astype(np.float64)
        normal = own.transpose(0, 2, 1) @ own + draws.priors[:, :size, :size]
        towards = np.linalg.solve(normal, draws.others[:, column, :size, None])
        parts = np.mean(
            (own @ towards)[..., 0] * (cells.values - draws.offsets[:, cells.indices]), axis=0
        )
        design = np.append(1, gibbs.features_of(cells, self.basis_))
        from_prior = np.mean(np.sum(design @ draws.pulls[..., :size] * towards[..., 0], axis=1))
        mean = self.effects_.mean
        terms = {
            MEAN: mean,
            ITEM_EFFECT: self._offsets[column] - mean,
            "users like this one": from_prior * self.unit_,
        }
        return Reasons(terms, cells.indices, parts * self.unit_)

    def _similar(self, columns: Indices, n: int, allowed: Flags) -> Top:
        return self._by_direction.most_alike(columns, n, allowed)

    def _absorb(self, rows: Indices, new_columns: Indices) -> None:
        for row in rows.tolist():
            self._kept_means.pop(row, None)
        self.effects_.put_rows(rows, self.effects_.refit_rows(self.table_.cells.take(rows)))
        if not len(new_columns):
            return
        cells, users = added_columns(self.table_, new_columns).compacted()
        histories = self.table_.cells.take(users)
        histories, items = histories.keep(histories.indices < self.n_fitted_items_).compacted()
        user_side = self._as_draws(
            self.item_draws_[items], self.user_precisions_, self.user_loadings_
        )
        features = gibbs.features_of(histories, self.basis_[items])
        means = user_side.means(self._centred(histories), features)[..., : user_side.size]
        n_fitted = self.n_fitted_items_
        typical = self.item_draws_[: n_fitted : 1 + n_fitted // 200].mean(axis=0, dtype=np.float32)
        item_side = self._as_draws(means, self.item_precisions_, typical[:, None])
        found = item_side.means(self._centred(cells), np.empty((len(new_columns), 0), np.float32))
        self.item_draws_[new_columns] = found[..., : item_side.size]

    def _as_draws(self, vectors: Floats, precisions: Floats, loadings: Floats) -> Draws:
        size = vectors.shape[2]
        width = padded_width(size, np.float32)
        others, offsets = gibbs.as_regressors(vectors.astype(np.float32).transpose(1, 0, 2), size)
        priors = zip(precisions, loadings, self.noises_, strict=True)
        pairs = [gibbs.in_error_units(gibbs.Prior(p, m), noise, width) for p, m, noise in priors]
        precisions, pulls = (np.array(part) for part in zip(*pairs, strict=True))
        return Draws(others, offsets, precisions, pulls, size)

    def _is_coherent(self) -> bool:
        n_features, n_loadings = self.basis_.shape[1], self.user_loadings_.shape[1]
        is_sized = n_loadings == (n_features + 2 if n_features else 1) and self.item_draws_.size > 0
        precisions = np.concatenate([self.user_precisions_, self.item_precisions_])
        return super()._is_coherent() and is_sized and is_positive_definite(precisions)

    def _chosen(self) -> dict[str, float]:
        return {"draws": len(self.noises_), "noise": self.unit_ * np.sqrt(self.noises_.mean())}

    @cached_property
    def _draws(self) -> Draws:
        return self._as_draws(self.item_draws_, self.user_precisions_, self.user_loadings_)

    @cached_property
    def _kept_means(self) -> dict[int, Floats]:
        return {}

    @cached_property
    def _flat_items(self) -> Floats:
        others = self._draws.others
        return padded(others.transpose(1, 0, 2).reshape(others.shape[1], -1))

    @cached_property
    def _offsets(self) -> Floats:
        biases = self.item_draws_[..., -1].mean(axis=1, dtype=np.float64)
        offsets: Floats = self.effects_.mean + self.unit_ * biases
        return offsets

    @cached_property
    def _by_direction(self) -> Directions:
        """Compare the items' factors in the metric of the users' covariance."""
        factors = self.item_draws_[..., :-1].astype(np.float32)
        factors -= factors.mean(axis=0)
        root = np.linalg.cholesky(np.linalg.inv(self.user_precisions_)[:, :-1, :-1])
        whitened = (factors.transpose(1, 0, 2) @ root.astype(np.float32)).transpose(1, 0, 2)
        return Directions(whitened.reshape(len(factors), -1), self.table_.cells.column_counts())


def _rounded(draw: gibbs.Draw, size: int) -> NDArray[np.float16]:
    """Drop the digits that lie far below the noise, so that a model file compresses."""
    step = np.float32(2.0 ** np.floor(np.log2(np.sqrt(draw.noise) / _STEPS_A_NOISE)))
    rounded: NDArray[np.float16] = (np.rint(draw.columns[:, :size] / step) * step).astype(
        np.float16
    )
    return rounded
