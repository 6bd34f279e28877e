"""Vectors of users and items, whose dot products rank as a model's lists do."""

from typing import TYPE_CHECKING

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg.dense import reciprocal
from lacunar.compute.linalg.operator import SparsePlusLowRank, sparse_product
from lacunar.compute.linalg.svd import truncated_svd
from lacunar.compute.ranking.heap import EMPTY
from lacunar.compute.ranking.top_n import ItemIndex, row_blocks
from lacunar.compute.sparse.assemble import from_lines
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import Lines
from lacunar.estimator.histories import Users
from lacunar.estimator.lists import Entries
from lacunar.estimator.scorer import Embedding, Scorer
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.memory import require_memory
from lacunar.runtime.threads import spans

if TYPE_CHECKING:
    import pandas as pd

# An imitation follows this many places of each list, and the whole ranking with this weight. Both
# were chosen by the agreement with `Auto`'s lists on Online Retail.
_DEPTH, _TAIL = 40, 0.15
# Judgements: more users steady the items' vectors and the measure of agreement, in more time.
_USERS_FOR_BASIS, _USERS_FOR_TAIL, _USERS_JUDGED = 20_000, 2000, 1000
_USUAL_SIZE, _USERS_AT_ONCE = 128, 20_000


def embeddings(model: Scorer, side: str, n_components: int | None) -> "pd.DataFrame":
    """Return the vectors of the "items" or of the "users", labelled."""
    import pandas as pd

    name, table = type(model).__name__, model.table_
    rows, agreement = np.arange(table.shape[0], dtype=np.int32), 1.0
    if (found := model.embedding()) is not None:
        if n_components is not None:
            raise ParameterError(
                f"The vectors of this {name} have the size that it was fitted with."
            )
        is_fallback = ~model.are_served(rows)
    elif model.mixes_models:
        found, is_fallback = _imitation(model, n_components or _USUAL_SIZE), rows < 0
        agreement = _agreement(model, found)
    else:
        raise ParameterError(
            f"{name} has no embeddings: its scores are not products of short vectors. "
            "Auto has them, and so have factor models such as ImplicitALS and ALS."
        )
    n_lines, size = table.shape[side == "items"], found.items.shape[1]
    require_memory(12 * n_lines * size, f"{n_lines:,} vectors of {size:,}", "Use fewer components.")
    if side == "items":
        vectors = np.column_stack([found.items, found.offsets, model.popularity_])
    else:
        vectors = np.concatenate([found.users(rows[s]) for s in spans(n_lines, _USERS_AT_ONCE)])
        vectors = np.column_stack([vectors * ~is_fallback[:, None], ~is_fallback, is_fallback])
    names = [*(f"factor_{k}" for k in range(1, size + 1)), "bias"]
    names += ["fallback"] * bool(is_fallback.any())
    labels = (table.columns if side == "items" else table.rows).to_pandas(side[:-1])
    frame = pd.DataFrame(vectors[:, : len(names)].astype(np.float64), labels, names)
    frame.attrs["agreement"] = agreement
    return frame


def _imitation(model: Scorer, size: int) -> Embedding:
    """Factorise the tops of the model's own lists, where a vector's few numbers matter most.

    A small regression on whole rows of scores then places the items that are in nobody's top.
    """
    sample = _sample(model, _USERS_FOR_BASIS)
    tops = _tops(model, sample)
    _, values, basis = truncated_svd(
        SparsePlusLowRank(tops),
        min(size, *tops.shape),
        tol=0.01,
        dtype=np.float32,
        seed=model.random_state,
    )
    roots = np.sqrt(values * (values > 1e-4 * values.max(initial=0)))
    projection = basis * reciprocal(roots)

    some = np.arange(0, len(sample), -(-len(sample) // _USERS_FOR_TAIL), dtype=np.int32)
    design = np.column_stack([sparse_product(tops.take(some), projection), np.ones(len(some))])
    sums = np.zeros((design.shape[1], tops.shape[1]))
    for span in row_blocks(len(some), tops.shape[1]):
        scores = model.score_rows(_users(model, sample[some[span]]))
        scores -= scores.mean(axis=1, keepdims=True)
        sums += design[span].T @ (scores * reciprocal(scores.std(axis=1))[:, None])
    tail = _TAIL * np.linalg.solve(design.T @ design + np.eye(len(sums)), sums).T

    def users(rows: Indices) -> Floats:
        return sparse_product(
            tops if np.array_equal(rows, sample) else _tops(model, rows), projection
        )

    return Embedding(basis * roots + tail[:, :-1], tail[:, -1], users)


def _tops(model: Scorer, rows: Indices) -> Cells:
    """Return the top of each user's list as cells, which fall with the logarithm of the rank."""
    n_items = model.table_.shape[1]
    top, _ = model.top_lists(_users(model, rows), min(_DEPTH, n_items), np.ones(n_items, np.bool_))
    entries = Entries.of(top)
    weights = np.log((_DEPTH + 3) / (entries.ranks + 2)).astype(np.float32)
    lines = Lines(entries.owners.astype(np.int32), entries.indices, weights)
    return from_lines(lines, (len(rows), n_items), add=False)


def _agreement(model: Scorer, found: Embedding) -> float:
    """Return the share of the model's top tens that the vectors' top tens hold."""
    rows, everything = _sample(model, _USERS_JUDGED), np.ones(len(found.items), np.bool_)
    users, n = _users(model, rows), min(10, len(everything))
    wanted = model.top_lists(users, n, everything)[0].indices
    index = ItemIndex(found.items, found.offsets, 0.0)
    given = index.top(found.users(rows), n, users.histories, everything).indices
    is_held = (wanted[:, :, None] == given[:, None, :]).any(axis=2)[wanted != EMPTY]
    return float(is_held.mean()) if is_held.size else 1.0


def _sample(model: Scorer, n: int) -> Indices:
    rows = np.random.default_rng(model.random_state).permutation(model.table_.shape[0])
    return np.sort(rows[:n]).astype(np.int32)


def _users(model: Scorer, rows: Indices) -> Users:
    return Users(model.table_.cells.take(rows), rows)
