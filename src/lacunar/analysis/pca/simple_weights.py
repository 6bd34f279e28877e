"""Three searches for components with small whole weights, on a covariance matrix G."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from lacunar.compute.kernel import Floats, Offsets
from lacunar.runtime.progress import track
from lacunar.runtime.threads import spans

EXACT_COLUMNS = 16
"""Up to this many columns, `hausman` tries every vector. A judgement: the time is 3 ** columns."""

_TIE = 1e-10  # Relative differences below this are rounding.
_MOST_SWEEPS = 100  # A safeguard: `vines` stops sooner, once no rotation gains.


def residual_covariance(matrix: Floats, weights: Floats) -> Floats:
    """Return the covariance that is left after regressing on the components `weights`."""
    mixed = matrix @ weights
    return matrix - mixed @ np.linalg.pinv(weights.T @ mixed, hermitian=True) @ mixed.T


def variances(matrix: Floats, weights: Floats) -> Floats:
    """Return wᵀGw / wᵀw for each column w."""
    return np.asarray(np.sum(weights * (matrix @ weights), axis=0) / np.sum(weights**2, axis=0))


def hausman(matrix: Floats, n_components: int) -> Floats:
    """Return vectors of -1, 0 and 1, each with the most variance that the earlier ones leave."""
    search = _enumerate_signs if len(matrix) <= EXACT_COLUMNS else _climb_signs
    weights = np.empty((len(matrix), 0))
    for _ in track(range(n_components), "Simple components"):
        weights = np.column_stack([weights, search(residual_covariance(matrix, weights))])
    return weights


def _enumerate_signs(matrix: Floats) -> Floats:
    """Pair each vector over the first half of the columns with each over the second."""
    half = len(matrix) // 2
    first, second = (
        np.array(list(product((0.0, 1.0, -1.0), repeat=n))) for n in (half, len(matrix) - half)
    )
    own_first = np.sum(first @ matrix[:half, :half] * first, axis=1)
    own_second = np.sum(second @ matrix[half:, half:] * second, axis=1)
    between, sizes = 2 * matrix[:half, half:] @ second.T, np.abs(second).sum(axis=1)
    best, winner = -np.inf, np.zeros(len(matrix))
    for part in spans(len(first), 32):
        counts = np.abs(first[part]).sum(axis=1)[:, None] + sizes
        values = (first[part] @ between + own_first[part, None] + own_second) / np.maximum(
            counts, 1
        )
        i, j = np.unravel_index(_first_best(values.ravel()), values.shape)
        if values[i, j] > best * (1 + _TIE):
            best, winner = values[i, j], np.concatenate([first[part][i], second[j]])
    return winner


def _climb_signs(matrix: Floats) -> Floats:
    """Climb by changing one weight at a time, from thresholded eigenvectors and rows of G.

    The numbers of starts are a judgement: more take longer, and may find a better vector.
    """
    from scipy.linalg import eigh

    n, diagonal = len(matrix), np.diag(matrix)
    guides = [
        *eigh(matrix, subset_by_index=[n - 4, n - 1])[1].T,
        *matrix[np.argsort(-diagonal)[:16]],
    ]
    found = []
    for guide in guides:
        order = np.argsort(-np.abs(guide), kind="stable")
        signs = np.where(guide[order] < 0, -1.0, 1.0)
        signed = matrix[np.ix_(order, order)] * np.outer(signs, signs)
        sums = np.cumsum(2 * np.tril(signed).sum(axis=1) - np.diag(signed))
        size = _first_best(sums / np.arange(1, n + 1)) + 1
        w = np.zeros(n)
        w[order[:size]] = signs[:size]
        image, levels = matrix @ w, np.array([[0.0], [1.0], [-1.0]])
        while True:
            moves, counts = levels - w, w @ w + levels**2 - w**2
            values = (w @ image + 2 * moves * image + moves**2 * diagonal) / np.maximum(counts, 1)
            level, j = np.unravel_index(values.argmax(), values.shape)
            if values[level, j] <= (w @ image) / (w @ w) + _TIE * diagonal.max():
                break
            w[j], image = levels[level, 0], image + moves[level, j] * matrix[j]
        found.append(w)
    return found[_first_best(variances(matrix, np.transpose(found)))]


def vines(matrix: Floats, complexity: int, max_weight: int) -> Floats:
    """Return a full set of orthogonal whole vectors, by falling variance.

    Each sweep rotates disjoint pairs (x, y), largest covariance first. x becomes the ax + by with
    the most variance, for small integers a and b, and y the integer vector orthogonal to that.
    """
    n, unit = len(matrix), 2**complexity
    vectors, steps = np.eye(n, dtype=np.int64), [b for b in range(-unit, unit + 1) if b]
    mixes = np.array([(unit, 0), *((unit, b) for b in steps), *((a, unit) for a in steps[1:-1])])
    for _ in track(range(_MOST_SWEEPS), "Simple components", open_ended=True):
        used: set[int] = set()
        for i, j, mix in _improving_rotations(vectors, matrix, mixes):
            if i in used or j in used:
                continue
            (alpha, beta), (x, y) = mixes[mix].tolist(), vectors[[i, j]].astype(object)
            turned = alpha * x + beta * y, beta * (y @ y) * x - alpha * (x @ x) * y
            reduced = np.array([vector // math.gcd(*vector) for vector in turned])
            if np.abs(reduced).max() <= max_weight:
                vectors[[i, j]] = reduced
                used |= {i, j}
        if not used:
            break
    weights = vectors.T.astype(np.float64)
    return weights[:, _falling(variances(matrix, weights))]


def _improving_rotations(vectors: Offsets, matrix: Floats, mixes: Offsets) -> list[list[int]]:
    """List the pairs that some mix improves: the vector with more variance, the other, the mix."""
    products, squares = vectors @ matrix @ vectors.T, np.sum(vectors**2, axis=1)
    own, pairs = np.diag(products), np.array(np.triu_indices(len(vectors), 1))
    i, j = np.where(np.diff((own / squares)[pairs], axis=0) > 0, pairs[::-1], pairs)
    best, chosen = own[i] / squares[i], np.zeros(len(i), np.int64)
    for mix, (a, b) in enumerate(mixes):
        spread = a * a * own[i] + 2 * a * b * products[i, j] + b * b * own[j]
        spread /= a * a * squares[i] + b * b * squares[j]
        is_better = spread > best * (1 + _TIE)
        best[is_better], chosen[is_better] = spread[is_better], mix
    order = np.argsort(-np.abs(products[i, j]) / np.sqrt(squares[i] * squares[j]), kind="stable")
    turns: list[list[int]] = np.column_stack([i, j, chosen])[order[chosen[order] > 0]].tolist()
    return turns


def blocks(matrix: Floats, n_blocks: int | None, max_correlation: float) -> Floats:
    """Return 0/1 vectors that partition the columns, by falling variance.

    The two blocks with the highest median correlation merge, until `n_blocks` are left, or else
    until no two blocks' sums correlate above `max_correlation`. Opposed blocks would cancel, so
    only `n_blocks` can make them merge.
    """
    n, correlations = len(matrix), _correlations(matrix)
    members, sums = [[j] for j in range(n)], matrix.copy()
    medians: Floats = correlations - 9 * np.eye(n)
    while len(members) > (n_blocks or 1):
        between = np.abs(_correlations(sums) - np.eye(len(sums)))
        if n_blocks is None and (between.max() <= max_correlation or medians.max() <= 0):
            break
        i, j = sorted(map(int, np.unravel_index(medians.argmax(), medians.shape)))
        members[i] += members.pop(j)
        sums[i] += sums[j]
        sums[:, i] += sums[:, j]
        sums, medians = (np.delete(np.delete(m, j, 0), j, 1) for m in (sums, medians))
        own = correlations[members[i]]
        medians[i] = medians[:, i] = [np.median(own[:, other]) for other in members]
        medians[i, i] = -9
    weights = np.transpose([np.isin(np.arange(n), block) for block in members]).astype(np.float64)
    return weights[:, _falling(variances(matrix, weights))]


def with_differences(matrix: Floats, blocks: Floats, n_components: int) -> Floats:
    """Add contrasts within single blocks, whose weights sum to 0, up to `n_components` in all."""
    weights = blocks
    while weights.shape[1] < n_components:
        rest = residual_covariance(matrix, weights)
        leading = np.linalg.eigh(rest)[1][:, -1]
        candidates = [w for block in blocks.T for w in _contrasts(leading * block)]
        gains = variances(rest, np.reshape(candidates, (-1, len(matrix))).T)
        if gains.max(initial=0) <= _TIE * np.trace(matrix):
            break
        weights = np.column_stack([weights, candidates[_first_best(gains)]])
    return weights


def _contrasts(guide: Floats) -> Iterator[Floats]:
    """Yield a contrast for each cut-off on the sizes of `guide` that keeps both signs."""
    for cut in np.sort(np.abs(guide[guide != 0]))[::-1]:
        above, below = guide >= max(cut - _TIE, _TIE), guide <= -max(cut - _TIE, _TIE)
        if above.any() and below.any():
            n_above, n_below = int(above.sum()), int(below.sum())
            yield (n_below * above - n_above * below) / math.gcd(n_above, n_below)


def _correlations(matrix: Floats) -> Floats:
    spreads = np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    return np.asarray(matrix / np.outer(spreads, spreads))


def _first_best(values: Floats) -> int:
    """Return the position of the largest value. Rounding does not break a tie."""
    return int(np.argmax(values >= values.max() - _TIE * abs(values.max())))


def _falling(values: Floats) -> Offsets:
    return np.argsort(-np.round(values / (values.max() or 1), 10), kind="stable")
