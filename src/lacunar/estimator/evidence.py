"""How likely a user is to come to an item at all, which a predicted rating does not say."""

from dataclasses import dataclass

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.operator import SparsePlusLowRank, sparse_product
from lacunar.compute.linalg.svd import truncated_svd
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import scaled
from lacunar.estimator.state import shaped

# Chosen on validation splits of the tables of ratings in the benchmark `model-choice`.
_RANK, _WEIGHT, _PRIOR_LIKES, _TAIL = 32, 2.0, 15, 0.1


@dataclass(frozen=True)
class Evidence:
    """Scores item i as `log(1 + likes[i]) + places[i] · profile`.

    `places` are the items' coordinates in a regularised correspondence analysis of who rated
    what, and a profile is the shrunken mean of a user's liked items. Their product estimates by
    what share such a user is more likely than others to come to the item.
    """

    log_likes: Floats = shaped("columns")
    places: Floats = shaped("columns", "places")

    @classmethod
    def of(cls, rated: Cells, popularity: Floats, seed: int) -> "Evidence":
        """Learn from which cells are stored, and from the share of users who liked each item."""
        by_user, by_item = rated.counts.astype(np.float64), rated.column_counts().astype(np.float64)
        total = max(rated.size, 1)
        # Without these additions, a few users who share a few rare items would take each axis.
        rows = (by_user + by_user.mean()) ** -0.5
        columns = (by_item + _TAIL * (by_item @ by_item) / total) ** -0.5
        cells = scaled(rated.apply(np.ones_like), rows, columns, np.float32)
        left, right = by_user * rows / total, by_item * columns
        residuals = SparsePlusLowRank(cells, -left[:, None], right[:, None])
        _, values, vectors = truncated_svd(residuals, _RANK, tol=0.02, dtype=np.float32, seed=seed)
        weights = values * np.sqrt(_WEIGHT * total / (left @ left) / (right @ right))
        places = (vectors * columns[:, None] * weights).astype(np.float32)
        return cls(np.log1p(popularity * rated.shape[0]), places)

    def profiles(self, liked: Cells) -> Floats:
        """Return a row for each user."""
        cells, used = liked.compacted()
        sums = sparse_product(cells, self.places[used])
        return np.divide(sums, (liked.counts + _PRIOR_LIKES)[:, None], dtype=np.float32)

    def contributions(self, liked: Cells, column: int) -> Floats:
        """Split one user's product with an item by the items that they liked."""
        products: Floats = self.places[liked.indices] @ self.places[column].astype(np.float64)
        return products / (liked.size + _PRIOR_LIKES)
