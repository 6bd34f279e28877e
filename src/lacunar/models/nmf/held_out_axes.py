"""The rank of a table of counts, from how well its singular axes predict held-out rows.

NMF's own fits judge it badly. Their error is mostly that of the commonest words and the longest
texts, and a short text has too few words to fit its factors to.
"""

from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg import dense
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import truncated_svd
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, row_moments, scaled
from lacunar.runtime.progress import track
from lacunar.validation.hold_out import HoldOut, HoldOutPolicy

# Judgements, checked on planted topics. More folds and parts make the rank surer, and cost time.
_N_FOLDS, _N_PARTS, _ENOUGH_CELLS, _ROUGH = 5, 10, 1_000_000, 1e-2
_BY_ROWS = HoldOutPolicy(by="rows", share=1 / _N_FOLDS, max_rows=10_000)
_LEAST_GAIN = 0.0125  # Under 1/64, so that as many equal topics each count.
# Chance gains about one cell's square for each axis. The first few need more to count as topics.
_CHANCE, _FIRST_STEP = 1.5, 4
_EXACT = 1e-10  # A smaller share of the squares is rounding.


class HeldOutAxes:
    """Each part of a held-out row's columns is predicted from the rest (Owen and Perry, 2009).

    The rows and columns are balanced first, which changes no rank.

    Attributes
    ----------
    errors
        The root mean square at ranks 1, 2 and so on, as a share of that of the cells themselves.
    """

    def __init__(self, cells: Cells, highest: int, random: np.random.Generator) -> None:
        cells = _balanced(cells)
        n_folds = min(_N_FOLDS, 1 + _ENOUGH_CELLS // max(cells.size, 1))
        folds = _BY_ROWS.divided(cells, n_folds, random)
        sides = [side for fold in folds for side in fold.train.shape]
        rank = min(highest, min(sides, default=0), cells.shape[1] - 1)
        self.errors: Floats = np.empty(0)
        # Nearer to full rank, a row's balanced length gives its hidden cells away.
        self._most = (min(cells.shape) + 1) // 2
        if not rank:
            return
        tests = [_Test.of(fold, rank, random) for fold in track(folds, "Choosing the rank")]
        self._n_cells = cells.shape[1] * sum(fold.test.shape[0] for fold in folds) / len(folds)
        # The held-out rows set each axis's shrinkage, which would flatter a useless axis.
        allowance = 1 + _CHANCE * np.arange(rank) / self._n_cells
        self.errors = np.sqrt(np.maximum(_errors(tests, cells.shape[1]), _EXACT) * allowance)

    def best_rank(self) -> int:
        """Return the rank beyond which factors add little to the ratio of signal to noise.

        Real texts hold ever finer topics, so the least error is no place to stop.
        """
        if not len(noise := self.errors[: self._most] ** 2):
            return 1
        signal = noise[0] - noise * (1 + _CHANCE * _FIRST_STEP / self._n_cells)
        with np.errstate(divide="ignore"):
            worth = np.log(np.maximum(signal, 0) / noise) - _LEAST_GAIN * np.arange(len(noise))
        return 1 + int(worth.argmax())


def _balanced(cells: Cells) -> Cells:
    """Scale rows and columns to about one length, but leave the nearly empty ones short."""
    columns: Floats = np.ones(cells.shape[1])
    for _ in range(2):
        columns = _evening(cells.T, _evening(cells, columns))
    return scaled(cells, _evening(cells, columns), columns, np.float64)


def _evening(cells: Cells, scales: Floats) -> Floats:
    squares = row_moments(cells, np.zeros(cells.shape[0]), margin(len(scales), 0, scales))[2]
    usual = np.median(squares[squares > 0]) if squares.any() else 1.0
    factors: Floats = (squares + usual) ** -0.5
    return factors


class _Test(NamedTuple):
    """Sums over a fold's held-out rows, along the axes of its other rows.

    Attributes
    ----------
    total, variances
        The squares of the cells, and of the scores on each axis.
    loudness
        The mean square of each axis's columns, over that of all columns.
    gram, spread, shared
        For each part, the cross-products of the axes within it, of the scores from the other
        parts, and of its own scores with those.
    """

    total: float
    variances: Floats
    loudness: Floats
    gram: Floats
    spread: Floats
    shared: Floats

    @classmethod
    def of(cls, fold: HoldOut, rank: int, random: np.random.Generator) -> "_Test":
        rows, n_columns = SparsePlusLowRank(fold.test), fold.test.shape[1]
        seed, parts = int(random.integers(2**31)), random.permutation(n_columns) % _N_PARTS
        axes = truncated_svd(SparsePlusLowRank(fold.train), rank, tol=_ROUGH, seed=seed).right
        scores, products = rows @ axes, []
        for part in np.unique(parts):
            own = axes * (parts == part)[:, None]
            seen = scores - (hidden := rows @ own)
            products.append([dense.cross(*p) for p in ((own, own), (seen, seen), (hidden, seen))])
        squares = np.bincount(fold.test.indices, fold.test.values**2, n_columns)
        loudness = squares @ axes**2 / (squares.mean() or 1)
        return cls(squares.sum(), np.sum(scores**2, axis=0), loudness, *np.stack(products, axis=1))


def _errors(tests: list[_Test], n_columns: int) -> Floats:
    """Return the share of the held-out squares that is left at each rank.

    Scores are shrunk as in probabilistic PCA (Tipping and Bishop, 1999), or those of a short row
    would add more noise than they take away.
    """
    totals, variances, loudness, gram, spread, shared = map(np.array, zip(*tests, strict=True))
    total, variances, loudness = totals.sum() or 1, variances.sum(axis=0), loudness.mean(axis=0)
    errors = np.ones(len(variances))
    for k in range(1, len(variances) + 1):
        noise = max((total - variances[:k].sum()) / (n_columns - k), _EXACT * total)
        signal = np.maximum(variances[:k] / (noise * loudness[:k] + _EXACT * total) - 1, _EXACT)
        inner = gram[..., :k, :k]
        gain = np.linalg.inv(np.diag(1 + 1 / signal) - inner)
        predicted = np.vdot(gain @ spread[..., :k, :k] @ gain, inner)
        errors[k - 1] += (predicted - 2 * np.vdot(gain, shared[..., :k, :k])) / total
    return errors
