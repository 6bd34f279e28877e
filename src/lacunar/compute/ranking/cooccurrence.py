"""Similarities from co-occurrence sums, with a running top k.

Entities (items, or users) are compared over the features (users, or items) that they share.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from lacunar.compute import simd
from lacunar.compute.kernel import Flags, Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.ranking import shortlist
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.ranking.sparse_product import accumulate
from lacunar.compute.simd import at, lanes, lanes_at_least, load, lowest_bit, store, zeros
from lacunar.compute.sparse.cells import Cells
from lacunar.runtime.progress import track
from lacunar.runtime.threads import parallel_map, spans

Form = Literal["dot", "jaccard", "correlation"]

_PIECE_PAIRS = 20_000_000
_PIECES_A_STEP = 64
_THIN = 1.0  # Co-occurring pairs for each pair of entities. It changes the time, and no answer.


class Queries(NamedTuple):
    """Entities whose neighbours are wanted: weights by feature, scales, and their own positions."""

    weights: Cells
    scales: Floats
    own: Indices


@dataclass(frozen=True)
class Cooccurrence:
    """The entities to search. With a and b two entities' weights on their n shared features:

    - "dot" is `Σ a b` times both scales;
    - "jaccard" is `n / (scale + scale - n)`, for weights of 1 and sizes as scales;
    - "correlation" is `Σ a b / √(Σ a² Σ b²)`, or 0.

    Each is then multiplied by `n / (n + shrinkage)`. Sums take the precision of the weights.
    """

    by_feature: Cells
    scales: Floats
    form: Form = "dot"
    shrinkage: float = 0.0
    _spare_sums: list[Floats] = field(default_factory=list)

    def nearest(
        self, queries: Queries, k: int, *, above: float = 0.0, allowed: Flags | None = None
    ) -> Top:
        """Return each query's `k` most similar entities, of those `above` a similarity.

        Time goes with the number of co-occurring pairs, and memory with queries × k. A SIMD lane
        takes one query. Queries are grouped by size, since large ones share many features.
        """
        cells, n_lanes = queries.weights, simd.padded_width(1, self.by_feature.dtype)
        top = Top.empty(cells.shape[0], k, np.float32)
        order = np.argsort(-cells.counts, kind="stable")
        search = self.searcher(queries, k, above, allowed)

        def find(piece: slice) -> None:
            keys = search(order[piece], np.empty((0, 0), self.by_feature.dtype))
            keys.sort()
            shortlist.unpack(keys, order[piece], *top)

        pairs_each = self.by_feature.size * cells.size / max(math.prod(cells.shape), 1) + 20 * k
        size = n_lanes * min(int(_PIECE_PAIRS / 8 / n_lanes / pairs_each) or 1, 32)
        pieces = spans(len(order), size)
        steps = spans(len(pieces), _PIECES_A_STEP)
        for step in track(steps, "Neighbours") if len(steps) > 1 else steps:
            parallel_map(find, pieces[step])
        return top

    def searcher(
        self,
        queries: Queries,
        k: int,
        above: float,
        allowed: Flags | None,
        names: Offsets | None = None,
    ) -> Callable[[Offsets, Floats], Offsets]:
        """Return a function from some queries to their best `shortlist` keys, in any order."""
        dtype, n_entities = self.by_feature.dtype, self.by_feature.shape[1]
        n_sums = 4 if self.form == "correlation" else 2 if self.shrinkage else 1
        n_lanes = simd.padded_width(1, dtype)
        flags: Flags = np.ones(n_entities, np.bool_) if allowed is None else allowed
        named: Offsets = np.empty(0, np.int64) if names is None else names
        rules = self.form == "jaccard", float(self.shrinkage), float(above), self.noise
        entities = *self.by_feature.arrays, self.scales.astype(dtype), flags, named
        weights = queries.weights.astype(dtype)
        asked = *weights.arrays, queries.scales.astype(dtype), queries.own
        problem: tuple[Any, ...] = *asked, *entities, *rules

        def search(rows: Offsets, mirror: Floats) -> Offsets:
            keys = np.empty((len(rows), k), np.int64)
            candidates = np.empty((n_lanes, shortlist.capacity(k)), np.int64)
            if self._is_thin and above >= 0 and names is None:
                least = max(float(above), self.noise)
                _search_singly(rows, candidates, keys, *asked, *entities[:-1], least)
                return keys
            try:
                sums = self._spare_sums.pop()
            except IndexError:
                sums = simd.aligned_zeros(n_entities, n_sums * n_lanes, dtype)
            _search(rows, sums, candidates, mirror, keys, *problem)
            self._spare_sums.append(sums)
            return keys

        return search

    @cached_property
    def _is_thin(self) -> bool:
        """Whether plain sums reach so few entities that queries side by side would share none."""
        counts, n_entities = self.by_feature.counts.astype(np.float64), self.by_feature.shape[1]
        is_plain = self.form == "dot" and not self.shrinkage
        return is_plain and bool(counts @ counts < _THIN * n_entities**2)

    @property
    def noise(self) -> float:
        """The largest |similarity| that counts as 0: a judgement of what rounding can leave."""
        eps = float(np.finfo(self.by_feature.dtype).eps)
        return 100 * eps if self.form == "correlation" else 1e-13


@inlined
def denoised(similarity: float, noise: float) -> np.float32:
    """Return a similarity in float32, or 0 if it is within `noise` of 0."""
    return np.float32(similarity if abs(similarity) > noise else 0)


@kernel
def _search(
    rows: Offsets,
    sums: Floats,
    candidates: Offsets,
    mirror: Floats,
    out: Offsets,
    own_indptr: Offsets,
    own_features: Indices,
    own_weights: Floats,
    own_scales: Floats,
    own: Indices,
    indptr: Offsets,
    entities: Indices,
    weights: Floats,
    scales: Floats,
    allowed: Flags,
    names: Offsets,
    is_jaccard: bool,
    shrinkage: float,
    above: float,
    noise: float,
) -> None:
    """Write each row's best keys, in any order. `sums` is all zeros before and after.

    With a `mirror`, the rows are one tile of the entities, in rising order. They are compared
    only with entities up to the tile's last, and every similarity is also written to `mirror`.
    If there are `names`, entity j is reported as `names[j]`.
    """
    limit = own[rows[-1]] + 1 if len(mirror) else len(sums)
    n_lanes, width, k = lanes(sums), sums.shape[1], out.shape[1]
    tile = np.zeros((5, n_lanes), sums.dtype)
    value, present, tile_scales, floors, found = tile[0], tile[1], tile[2], tile[3], tile[4]
    cursors, stops = np.empty(n_lanes, np.int64), np.empty(n_lanes, np.int64)
    heads, sizes = np.empty(n_lanes, np.int32), np.empty(n_lanes, np.int64)
    touched = np.empty(len(sums), np.int32)
    for first in range(0, len(rows), n_lanes):
        for lane in range(n_lanes):
            row, is_used = rows[min(first + lane, len(rows) - 1)], first + lane < len(rows)
            cursors[lane], stops[lane] = own_indptr[row], own_indptr[row + is_used]
            heads[lane] = own_features[cursors[lane]] if cursors[lane] < stops[lane] else EMPTY
            tile_scales[lane], sizes[lane] = own_scales[row], 0
            floors[lane] = (above if above else noise) if is_used else np.inf

        n_touched = len(sums) if above < 0 or len(mirror) else 0  # Then zeros count too.
        while True:  # Merge the rows, so that each sum runs over features in rising order.
            feature = heads[0]
            for lane in range(1, n_lanes):
                feature = min(feature, at(heads, lane))
            if feature == EMPTY:
                break
            store(value, 0, zeros(sums))
            store(present, 0, zeros(sums))
            bits = 0
            for lane in range(n_lanes):
                bits |= int(at(heads, lane) == feature) << lane
            while bits:
                lane = lowest_bit(bits)
                bits &= bits - 1
                p = cursors[lane] = cursors[lane] + 1
                value[lane], present[lane] = at(own_weights, p - 1), 1
                heads[lane] = at(own_features, p) if p < stops[lane] else EMPTY
                if p < stops[lane]:
                    simd.prefetch(entities, at(indptr, at(heads, lane)))
                    simd.prefetch(weights, at(indptr, at(heads, lane)))
            start, stop = indptr[feature], indptr[feature + 1]
            _add_feature(start, stop, limit, entities, weights, value, present, sums)
            if n_touched + stop - start < len(sums):
                for p in range(start, stop):
                    touched[n_touched + p - start] = at(entities, p)
            n_touched += stop - start

        for place in range(min(n_touched, limit)):
            # In a mirrored search the last are the likeliest, and raise the floors early.
            j = at(touched, place) if n_touched < len(sums) else limit - 1 - place
            similarity = _take_similarities(
                sums, j * width, tile_scales, scales[j], is_jaccard, shrinkage
            )
            if len(mirror):
                store(mirror, j * n_lanes, similarity)
            bits = lanes_at_least(similarity, load(floors, 0))
            if not bits or not allowed[j]:
                continue
            store(found, 0, similarity)
            while bits:
                lane = lowest_bit(bits)
                bits &= bits - 1
                score = denoised(at(found, lane), noise)
                if j != at(own, at(rows, first + lane)) and score > np.float32(above):
                    name = at(names, j) if len(names) else j
                    shortlist.add(candidates, sizes, floors, lane, k, score, name)

        for lane in range(min(n_lanes, len(rows) - first)):
            shortlist.write_best(candidates, lane, sizes[lane], out[first + lane])


@kernel
def _search_singly(
    rows: Offsets,
    candidates: Offsets,
    out: Offsets,
    own_indptr: Offsets,
    own_features: Indices,
    own_weights: Floats,
    own_scales: Floats,
    own: Indices,
    indptr: Offsets,
    entities: Indices,
    weights: Floats,
    scales: Floats,
    allowed: Flags,
    above: float,
) -> None:
    """As `_search`, for the form "dot", with one query at a time."""
    sums, reached = np.zeros(len(scales), weights.dtype), np.empty(len(scales), np.int32)
    scores = np.empty(len(scales) + simd.LINE, np.float32)
    for place, row in enumerate(rows):
        product = own_features, own_weights, indptr, entities, weights
        n_reached = accumulate(own_indptr[row], own_indptr[row + 1], *product, sums, reached)
        own_scale, itself = own_scales[row], own[row]
        for p in range(n_reached):
            j = np.uint32(at(reached, p))
            score, sums[j] = sums[j] * (own_scale * scales[j]), 0
            scores[p] = score if allowed[j] & (j != itself) else 0
        shortlist.choose(scores, reached, n_reached, above, candidates, out[place])


@inlined
def _add_feature(
    start: int,
    stop: int,
    limit: int,
    entities: Indices,
    weights: Floats,
    value: Floats,
    present: Floats,
    sums: Floats,
) -> None:
    """Add one feature to the sums of a b, 1, a² and b², or to as many as `sums` has room for."""
    n_lanes, a, one = lanes(sums), load(value, 0), load(present, 0)
    if sums.shape[1] == n_lanes:
        for p in range(start, stop):
            if at(entities, p) >= limit:
                break
            at_sum = at(entities, p) * n_lanes
            store(sums, at_sum, load(sums, at_sum) + at(weights, p) * a)
        return
    for p in range(start, stop):
        if at(entities, p) >= limit:
            break
        at_sum, b = at(entities, p) * sums.shape[1], at(weights, p)
        store(sums, at_sum, load(sums, at_sum) + b * a)
        store(sums, at_sum + n_lanes, load(sums, at_sum + n_lanes) + one)
        if sums.shape[1] == 4 * n_lanes:
            store(sums, at_sum + 2 * n_lanes, load(sums, at_sum + 2 * n_lanes) + a * a)
            store(sums, at_sum + 3 * n_lanes, load(sums, at_sum + 3 * n_lanes) + b * b * one)


@inlined
def _take_similarities(
    sums: Floats, start: int, own_scales: Floats, scale: float, is_jaccard: bool, shrinkage: float
) -> Floats:
    """Return one entity's vector of similarities, and clear its sums."""
    n_lanes, similarity = lanes(sums), load(sums, start)
    if sums.shape[1] == 4 * n_lanes:
        squares = load(sums, start + 2 * n_lanes) * load(sums, start + 3 * n_lanes)
        similarity = similarity / simd.root(squares + 1e-36)
    elif is_jaccard:
        similarity = similarity / (load(own_scales, 0) + scale - similarity)
    else:
        similarity = similarity * (load(own_scales, 0) * scale)
    if shrinkage:
        n_shared = load(sums, start + n_lanes)
        similarity = similarity * (n_shared / (n_shared + shrinkage))
    for offset in range(0, sums.shape[1], n_lanes):
        store(sums, start + offset, zeros(sums))
    return similarity  # type: ignore[no-any-return]
