"""Ward's hierarchy, exactly, in memory that is linear in the number of points.

Nearest-neighbour chains (Murtagh, 1983) need about 3n searches. A k-d tree, whose nodes hold a
bounding box and their least weight, answers each without looking at most of the points.
"""

import math

import numpy as np

from lacunar.compute.kernel import Floats, Offsets, inlined, kernel
from lacunar.compute.sparse.connected import roots
from lacunar.runtime.progress import track
from lacunar.runtime.threads import spans

_LEAF_SIZE = 32
_MERGES_AT_ONCE = 2000
_SHORT_CHAIN = 12  # Restart shorter chains after a merge, so that merges spread over the tree.


def ward(points: Floats, weights: Floats) -> Floats:
    """Return the hierarchy of two or more weighted points, as SciPy's linkage matrix.

    Joining clusters of weights a and b, whose centres are d apart, adds d² ab / (a + b) to the
    sum of squares within clusters. A merge's height is the root of twice that, as in SciPy.
    """
    n = len(points)
    depth = max(math.ceil(math.log2(n / _LEAF_SIZE)), 0)
    order = _order_by_tree(points, depth)
    centres = np.ascontiguousarray(points[np.minimum(order, n - 1)].T, np.float64)
    # Lightness is 1 / weight, so a merge costs d² / (1/a + 1/b). An empty slot has 0.
    lightness = np.where(order < n, 1 / weights[np.minimum(order, n - 1)], 0.0)
    boxes = np.empty((2 << depth, 2 * len(centres) + 1))
    chain, pairs, costs = np.zeros(n + 2, np.int64), np.empty((n - 1, 2), np.int64), np.empty(n - 1)
    for merges in track(spans(n - 1, _MERGES_AT_ONCE), "Clusters"):
        _merge(merges.start, merges.stop, centres, lightness, boxes, chain, pairs, costs)
    by_cost = np.argsort(costs, kind="stable")
    linkage = np.empty((n - 1, 4))
    linkage[:, 2] = np.sqrt(2 * costs[by_cost])
    _number_clusters(order[pairs[by_cost]], np.arange(2 * n - 1), linkage)
    return linkage


def cut(linkage: Floats, n_clusters: int) -> Offsets:
    """Return for each point the node of `linkage` that heads its cluster."""
    n = len(linkage) + 1
    heads = np.arange(2 * n - 1)
    children = linkage[: n - n_clusters, :2].astype(np.intp)
    heads[children] = n + np.arange(len(children))[:, None]
    return roots(heads)[:n]


def _order_by_tree(points: Floats, depth: int) -> Offsets:
    """Split the points `depth` times at the median of the widest axis. Positions ≥ n pad."""
    n = len(points)
    order = np.arange(-(-n >> depth) << depth)
    coordinates = np.ascontiguousarray(points.T)
    for level in range(depth):
        nodes = order.reshape(1 << level, -1)
        members = coordinates.take(nodes, axis=1, mode="clip")
        keys = members[np.ptp(members, axis=2).argmax(axis=0), np.arange(len(nodes))]
        order = np.take_along_axis(nodes, np.argpartition(keys, nodes.shape[1] // 2), 1).ravel()
    return order


@kernel
def _merge(
    first: int,
    stop: int,
    centres: Floats,
    lightness: Floats,
    boxes: Floats,
    chain: Offsets,
    pairs: Offsets,
    costs: Floats,
) -> None:
    """Make the merges `first:stop`. `chain[0]` is the length of the chain that follows it."""
    n_leaves = len(boxes) // 2
    leaf_size = len(lightness) // n_leaves
    pending, scratch = np.empty(128, np.int64), np.empty(leaf_size)
    if first == 0:
        for leaf in range(n_leaves):
            _refit(n_leaves + leaf, centres, lightness, boxes, True)
    seed = pairs[first - 1, 0] if first else 0
    for merge in range(first, stop):
        while True:
            # Among near-duplicates, rounding can bring a chain back to a link that it then merges.
            length = chain[0]
            ends = lightness[chain[length]], lightness[chain[max(length - 1, 1)]]
            if length in (0, len(chain) - 1) or min(ends) == 0:
                # Start from each slot in turn: boxes prune well only if weights stay similar.
                seed = (seed + 1) % len(lightness)
                while lightness[seed] == 0:
                    seed = (seed + 1) % len(lightness)
                chain[0], chain[1] = 1, seed
            tip = chain[chain[0]]
            behind = chain[chain[0] - 1] if chain[0] > 1 else -1
            nearest, cost = _nearest(tip, behind, centres, lightness, boxes, pending, scratch)
            if nearest == behind:
                break
            chain[0] += 1
            chain[chain[0]] = nearest
        chain[0] = chain[0] - 2 if chain[0] > _SHORT_CHAIN else 0
        # The heavier keeps its slot, since the new centre is nearer to it.
        kept, gone = (tip, behind) if lightness[tip] <= lightness[behind] else (behind, tip)
        share = lightness[kept] / (lightness[kept] + lightness[gone])
        for axis in range(len(centres)):
            centres[axis, kept] += share * (centres[axis, gone] - centres[axis, kept])
        lightness[kept], lightness[gone] = share * lightness[gone], 0.0
        pairs[merge, 0], pairs[merge, 1], costs[merge] = kept, gone, cost
        for slot in kept, gone:
            _refit(n_leaves + slot // leaf_size, centres, lightness, boxes, False)


@kernel
def _refit(node: int, centres: Floats, lightness: Floats, boxes: Floats, is_new: bool) -> None:
    """Recompute the boxes from a leaf up. A box holds the maxima of x, -x and the lightness.

    A new tree is filled from left to right, so only a right child completes its parent.
    """
    n_axes, leaf_size = len(centres), len(lightness) // (len(boxes) // 2)
    first = (node - len(boxes) // 2) * leaf_size
    for side in range(2 * n_axes):
        boxes[node, side] = -np.inf
    boxes[node, -1] = 0.0
    for slot in range(first, first + leaf_size):
        if lightness[slot] > 0:
            boxes[node, -1] = max(boxes[node, -1], lightness[slot])
            for axis in range(n_axes):
                boxes[node, axis] = max(boxes[node, axis], centres[axis, slot])
                boxes[node, n_axes + axis] = max(boxes[node, n_axes + axis], -centres[axis, slot])
    while node > 1 and (node & 1 or not is_new):
        node >>= 1
        for side in range(2 * n_axes + 1):
            boxes[node, side] = max(boxes[2 * node, side], boxes[2 * node + 1, side])


@inlined
def _nearest(
    tip: int,
    best: int,
    centres: Floats,
    lightness: Floats,
    boxes: Floats,
    pending: Offsets,
    squares: Floats,
) -> tuple[int, float]:
    """Return the cluster that is cheapest to join to `tip`, and the cost. `best` wins a tie."""
    n_leaves, leaf_size = len(boxes) // 2, len(squares)
    lowest = np.inf
    if best >= 0:
        distance = 0.0
        for axis in range(len(centres)):
            distance += (centres[axis, tip] - centres[axis, best]) ** 2
        lowest = distance / (lightness[tip] + lightness[best])
    bar = lowest * (1 - 1e-13)  # Rounding must not send a chain of equal costs into a loop.
    # Start at the tip's own leaf, then take each sibling on the way up.
    node, n_pending = n_leaves + tip // leaf_size, 0
    while (1 << (n_pending + 1)) <= node:
        n_pending += 1
    for level in range(n_pending):
        pending[n_pending - 1 - level] = (node >> level) ^ 1
    pending[n_pending] = node
    n_pending += 1
    while n_pending:
        n_pending -= 1
        node = pending[n_pending]
        if not _distance_to_box(tip, node, centres, boxes) < bar * (
            lightness[tip] + boxes[node, -1]
        ):
            continue
        if node < n_leaves:
            pending[n_pending], pending[n_pending + 1] = 2 * node, 2 * node + 1
            n_pending += 2
            continue
        first = (node - n_leaves) * leaf_size
        for k in range(leaf_size):
            squares[k] = 0.0
        for axis in range(len(centres)):
            centre = centres[axis, tip]
            for k in range(leaf_size):
                squares[k] += (centres[axis, np.uint64(first + k)] - centre) ** 2
        for k in range(leaf_size):
            other = lightness[np.uint64(first + k)]
            if (squares[k] < bar * (lightness[tip] + other)) & (other > 0) & (first + k != tip):
                best, lowest = first + k, squares[k] / (lightness[tip] + other)
                bar = lowest * (1 - 1e-13)
    return best, lowest


@inlined
def _distance_to_box(slot: int, node: int, centres: Floats, boxes: Floats) -> float:
    """Return the squared distance, which is infinite for an empty box."""
    n_axes, distance = len(centres), 0.0
    for axis in range(n_axes):
        x = centres[axis, slot]
        distance += max(x - boxes[node, axis], -x - boxes[node, n_axes + axis], 0.0) ** 2
    return distance


@kernel
def _number_clusters(pairs: Offsets, heads: Offsets, linkage: Floats) -> None:
    """Turn pairs of points, one from each merged cluster, into pairs of node numbers and sizes."""
    n = len(pairs) + 1
    for merge in range(n - 1):
        size = 0.0
        for side in range(2):
            node = pairs[merge, side]
            while heads[node] != node:
                heads[node] = heads[heads[node]]
                node = heads[node]
            heads[node], linkage[merge, side] = n + merge, node
            size += 1 if node < n else linkage[node - n, 3]
        a, b = linkage[merge, 0], linkage[merge, 1]
        linkage[merge, 0], linkage[merge, 1], linkage[merge, 3] = min(a, b), max(a, b), size
