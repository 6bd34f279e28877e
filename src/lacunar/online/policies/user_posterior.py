"""A Gaussian model of one visitor's responses, taken from a fitted factor model."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.sparse.cells import Cells
from lacunar.estimator.factor_model import FactorModel
from lacunar.estimator.histories import Users
from lacunar.estimator.state import shaped

# These three are judgements. More users and steps fit the prior better, and take longer.
_MOST_USERS, _EM_STEPS = 2000, 4
_NOISE_SHRINKAGE = 20  # An item with this many ratings has half its own noise, half the mean.
_CLICK_NOISE = 0.25  # The largest variance of a response that is 0 or 1.


@dataclass(frozen=True)
class UserPrior:
    """`response = baseline + loadings · z + error`, for a visitor's `z ~ N(0, I)`.

    Each array has a row for each item. `noises` are the variances of the errors.
    """

    baselines: Floats = shaped("arms")
    loadings: Floats = shaped("arms", "rank")
    noises: Floats = shaped("arms")

    @classmethod
    def of(cls, model: FactorModel, rank: int, random: np.random.Generator) -> "UserPrior":
        """Keep the `rank` directions in which the model's users differ most."""
        cells = model.table_.cells
        rows = np.flatnonzero(model.is_served(cells)).astype(np.int32)
        rows = np.sort(random.permutation(rows)[:_MOST_USERS])
        histories = cells.take(rows)
        users = model.user_vectors(Users(histories, rows)).astype(np.float64)
        items, centre = model.item_vectors().astype(np.float64), users.mean(axis=0)

        _, spreads, axes = np.linalg.svd(users - centre, full_matrices=False)
        loadings = items @ (axes.T * spreads / np.sqrt(len(users)))
        _, directions = np.linalg.eigh(loadings.T * (1 + histories.column_counts()) @ loadings)
        loadings = loadings @ directions[:, ::-1][:, :rank]

        baselines = model.item_offsets() + items @ centre
        if not model.predicts_ratings:
            return cls(baselines, loadings, np.full(len(items), _CLICK_NOISE))
        variance = model.table_.scale.spread**2 or 1.0
        prior = cls(baselines, loadings, np.full(len(items), variance / 2))
        for _ in range(_EM_STEPS):
            prior = prior._refined(histories, floor=variance / 1000)
        return prior

    def posterior(self, items: Indices, responses: Floats) -> tuple[Floats, Floats]:
        """Return the mean and covariance of z, given a visitor's responses to some items."""
        loadings = self.loadings[items]
        weighted = loadings.T / self.noises[items]
        covariance = np.linalg.inv(np.eye(len(weighted)) + weighted @ loadings)
        return covariance @ (weighted @ (responses - self.baselines[items])), covariance

    def beliefs(self, mean: Floats, covariance: Floats, items: Indices) -> Floats:
        """Return, as two rows, the mean and the variance of each item's expected response."""
        loadings = self.loadings.take(items, axis=0)
        variances = np.einsum("ij,ij->i", loadings @ covariance, loadings)
        return np.array([self.baselines[items] + loadings @ mean, np.maximum(variances, 0)])

    def _refined(self, histories: Cells, floor: float) -> "UserPrior":
        """Take one EM step on the noises and the spread of z.

        A fit shrinks its users' factors, so they alone would understate how visitors differ.
        """
        rank = self.loadings.shape[1]
        second_moment, squares = np.eye(rank), np.zeros(len(self.noises))
        for start, stop in pairwise(histories.indptr):
            items, responses = histories.indices[start:stop], histories.values[start:stop]
            mean, covariance = self.posterior(items, responses)
            expected, variances = self.beliefs(mean, covariance, items)
            second_moment += covariance + np.outer(mean, mean)
            squares[items] += (responses - expected) ** 2 + variances
        usual = max(squares.sum() / histories.size, floor)
        noises = (squares + _NOISE_SHRINKAGE * usual) / (
            histories.column_counts() + _NOISE_SHRINKAGE
        )
        root = np.linalg.cholesky(second_moment / (histories.shape[0] + 1))
        return replace(self, loadings=self.loadings @ root, noises=noises)
