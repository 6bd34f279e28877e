"""Consolidating clusters by k-means."""

import numpy as np

from lacunar.compute.kernel import Floats, Offsets

# A judgement, which bounds the time. Only a large cloud with no real clusters takes more rounds,
# and by then they move few of its points.
_MOST_ROUNDS = 200


def centres_of(points: Floats, weights: Floats, codes: Offsets) -> Floats:
    """Return the weighted mean of each cluster. Clusters are numbered from 0, and none is empty."""
    sums = np.column_stack([np.bincount(codes, weights * x) for x in points.T])
    return np.asarray(sums / np.bincount(codes, weights)[:, None])


def consolidated(points: Floats, weights: Floats, codes: Offsets) -> Offsets:
    """Move points between clusters for as long as that lowers the sum of squares within them.

    Lloyd's rounds move each point to its nearest centre. When none moves, the best of Hartigan's
    moves is made, which allows for the shift of the two centres. No cluster is emptied.
    """
    codes = codes.copy()
    norms = np.einsum("ij,ij->i", points, points)
    slack = 1e-12 * norms.mean()  # So that rounding breaks no tie.
    for _ in range(_MOST_ROUNDS):
        centres, sizes = centres_of(points, weights, codes), np.bincount(codes, weights)
        nearest, cheapest = codes.copy(), codes.copy()
        own = np.sum((points - centres[codes]) ** 2, axis=1)
        rest = sizes[codes] - weights
        is_alone = np.bincount(codes)[codes] == 1
        saved = np.where(is_alone, 0, own * sizes[codes] / np.maximum(rest, 1e-300))
        least, lowest = own - slack, saved - slack
        for k, centre in enumerate(centres):  # One at a time, since clusters may be thousands.
            squares = norms - 2 * points @ centre + centre @ centre
            costs = np.where(codes == k, np.inf, squares * sizes[k] / (sizes[k] + weights))
            nearest[squares < least], cheapest[costs < lowest] = k, k
            least, lowest = np.minimum(least, squares), np.minimum(lowest, costs)
        if (nearest != codes).any() and len(np.unique(nearest)) == len(centres):
            codes = nearest
        elif (cheapest != codes).any():
            best = np.argmax(weights * (saved - lowest) * (cheapest != codes))
            codes[best] = cheapest[best]
        else:
            break
    return codes
