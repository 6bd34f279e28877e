"""Every entity's neighbours under a symmetric similarity, with each pair summed once.

The member of a pair with more features is the query, since that leaves fewer SIMD lanes idle. The
similarity is then mirrored into the other member's shortlist.
"""

from functools import partial

import numpy as np

from lacunar.compute import simd
from lacunar.compute.kernel import Floats, Offsets, kernel
from lacunar.compute.ranking import shortlist
from lacunar.compute.ranking.cooccurrence import Cooccurrence, Form, Queries, denoised
from lacunar.compute.ranking.heap import Top
from lacunar.compute.simd import at, lanes, lanes_at_least, load, lowest_bit
from lacunar.compute.sparse.cells import Cells
from lacunar.runtime.progress import track
from lacunar.runtime.threads import parallel_map, spans

_TILES_A_STEP = 32
_FEWEST_PAIRS, _PAIRS_AN_ENTRY = 2e6, 4


def is_worth_mirroring(entities: Cells) -> bool:
    """Say whether so many pairs co-occur that a visit to every entry of the matrix costs little."""
    counts = entities.column_counts().astype(np.float64)
    return bool(counts @ counts >= max(_PAIRS_AN_ENTRY * entities.shape[0] ** 2, _FEWEST_PAIRS))


def nearest_each_other(
    entities: Cells, scales: Floats, form: Form, shrinkage: float, k: int, above: float
) -> Top:
    """Return what `Cooccurrence.nearest` would, with the entities as the queries."""
    n, dtype = entities.shape[0], entities.dtype
    names, n_lanes = np.argsort(entities.counts, kind="stable"), simd.padded_width(1, dtype)
    by_feature = Cells(*entities.take(names.astype(np.int32)).T.arrays, n)
    engine = Cooccurrence(by_feature, scales[names], form, shrinkage)
    queries = Queries(entities, scales, np.argsort(names).astype(np.int32))
    search, rules = engine.searcher(queries, k, above, None, names), (float(above), engine.noise, k)
    offers = np.empty((n, shortlist.capacity(k)), np.int64)
    sizes, floors = np.zeros(n, np.int64), np.full(n, above or engine.noise, dtype)
    mirrors = simd.aligned_zeros(_TILES_A_STEP * n, n_lanes, dtype).reshape(-1, n, n_lanes)
    top, tiles = Top.empty(n, k, np.float32), spans(n, n_lanes)[::-1]

    def offer(starts: Offsets, span: slice) -> None:
        _offer(span.start, span.stop, starts, names, mirrors, *rules, offers, sizes, floors)

    def finish(searched: tuple[slice, Offsets]) -> None:
        tile, own = searched
        keys = np.empty((len(own), k), np.int64)
        for row, size in enumerate(sizes[tile]):
            shortlist.write_best(offers[tile], row, size, keys[row])
        shortlist.unpack(np.sort(np.hstack([keys, own]))[:, k:].copy(), names[tile], *top)

    for step in track(spans(len(tiles), _TILES_A_STEP), "Neighbours"):
        jobs = list(zip(tiles[step], mirrors, strict=False))
        found = parallel_map(lambda job: search(names[job[0]], job[1]), jobs)
        starts = np.array([tile.start for tile in tiles[step]])
        parallel_map(partial(offer, starts), spans(starts[0], 512))
        parallel_map(finish, list(zip(tiles[step], found, strict=True)))
    return top


@kernel
def _offer(
    start: int,
    stop: int,
    tile_starts: Offsets,
    names: Offsets,
    mirrors: Floats,
    above: float,
    noise: float,
    k: int,
    offers: Offsets,
    sizes: Offsets,
    floors: Floats,
) -> None:
    """Add to the shortlists of `start:stop` their similarities to each tile of later entities."""
    n, n_lanes = len(names), lanes(mirrors)
    for tile, first in enumerate(tile_starts):
        is_used = (1 << min(n_lanes, n - first)) - 1
        for j in range(start, min(stop, first)):
            position = (tile * n + j) * n_lanes
            bits = lanes_at_least(load(mirrors, position), floors[j]) & is_used
            while bits:
                lane = lowest_bit(bits)
                bits &= bits - 1
                score = denoised(at(mirrors, position + lane), noise)
                if score > np.float32(above):
                    shortlist.add(offers, sizes, floors, j, k, score, names[first + lane])
