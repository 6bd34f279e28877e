"""The benchmarks' inputs: real data sets, and large synthetic tables that resemble them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.environments import ROOT, MissingInputError

CACHE = ROOT / ".cache"


def real(name: str) -> Path:
    """Return a file of the folder that LACUNAR_DATA names."""
    path = Path(os.getenv("LACUNAR_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        raise MissingInputError(f"{name} is absent: point LACUNAR_DATA at the data sets.")
    return path


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """Return a file in the cache, written on first use."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        write(draft := path.with_name(f"draft-{name}"))
        draft.rename(path)
    return path


def cached_matrix(name: str, make: Callable[[], sp.csr_array]) -> Path:
    """Return a sparse matrix's file in the cache."""
    return cached(f"{name}.npz", lambda path: sp.save_npz(path, make(), compressed=False))


def load(path: str | Path) -> sp.csr_matrix:
    """Open a cached matrix, as the class that every peer accepts."""
    return sp.csr_matrix(sp.load_npz(path))


def ones(path: str | Path) -> sp.csr_matrix:
    """Open a cached matrix, with a 1 in each cell."""
    matrix = load(path)
    matrix.data[:] = 1
    return matrix


def frame(path: str | Path) -> Any:
    """Open a cached matrix as a long pandas frame."""
    import pandas as pd

    cells = load(path).tocoo()
    return pd.DataFrame({"user_id": cells.row, "item_id": cells.col, "rating": cells.data})


def movielens_split() -> tuple[Path, Path]:
    """MovieLens 1M, split at random into 80% and 20%."""

    def part(is_test: bool) -> sp.csr_array:
        import lacunar as lc

        table = lc.read(real("ml-1m/ratings.dat.gz"))
        return table.keep(
            (np.random.default_rng(0).random(table.n_cells) < 0.2) == is_test
        ).to_scipy()

    return cached_matrix("ml-1m-train", lambda: part(False)), cached_matrix(
        "ml-1m-test", lambda: part(True)
    )


def rmse_on(test_path: Path) -> Callable[[dict[str, Any]], float]:
    """Return the judge of answers that hold a prediction for each cell of a test matrix."""
    actual = load(test_path).data
    return lambda answer: float(np.sqrt(np.mean((answer["predicted"] - actual) ** 2)))


def gowalla() -> Path:
    """Return the published training part of Gowalla's check-ins."""
    import lacunar as lc

    baskets = real("gowalla/train.txt")
    return cached_matrix("gowalla", lambda: lc.read(baskets, layout="baskets", row=1).to_scipy())


def ten_million() -> Path:
    """The shape of MovieLens 10M."""
    return cached_matrix("10m", lambda: synthetic_ratings(70_000, 10_700, 9_900_000))


def hundred_million() -> Path:
    """The shape of the Netflix Prize."""
    return cached_matrix("100m", lambda: synthetic_ratings(480_000, 17_800, 100_000_000))


def synthetic_ratings(n_users: int, n_items: int, n_cells: int, seed: int = 0) -> sp.csr_array:
    """Make about `n_cells` ratings of 1 to 5.

    Activity is log-normal and popularity follows a power law. Users and items have tastes, with
    a falling spectrum, which shape both what is rated and how.
    """
    random, rank = np.random.default_rng(seed), 40
    activity = random.lognormal(0, 1.1, n_users)
    for _ in range(5):
        activity = np.clip(activity * n_cells / activity.sum(), 1, n_items / 2)
    popularity = -1.5 * np.log(random.permutation(n_items) + n_items / 100)
    strengths = np.arange(1, rank + 1) ** -0.5
    users = random.standard_normal((n_users, rank), np.float32)
    items = (
        random.standard_normal((n_items, rank)) * strengths / np.linalg.norm(strengths)
    ).astype("f")
    item_effects, user_effects = random.normal(0, 0.45, n_items), random.normal(0, 0.4, n_users)

    columns, values, step = [], [], max(1, 4_000_000 // n_items)
    counts = activity.round().astype(np.int64)
    for start in range(0, n_users, step):
        tastes = users[start : start + step] @ items.T
        # The top k of log-weights plus Gumbel noise are k weighted draws without replacement.
        waits = random.standard_exponential(tastes.shape, np.float32)
        keys = np.log(waits + 1e-30) - tastes - popularity.astype(np.float32)
        for user, (taste, key) in enumerate(zip(tastes, keys, strict=True), start):
            chosen = np.sort(np.argpartition(key, counts[user] - 1)[: counts[user]])
            stars = 3.2 + user_effects[user] + item_effects[chosen] + 0.45 * taste[chosen]
            stars += random.normal(0, 0.7, len(chosen))
            columns.append(chosen.astype(np.int32))
            values.append(np.clip(stars.round(), 1, 5).astype(np.float32))
    indptr = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    return sp.csr_array(
        (np.concatenate(values), np.concatenate(columns), indptr), (n_users, n_items)
    )


def low_rank_values(matrix: sp.csr_matrix, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right.T` at the stored cells, in plain NumPy."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    parts = (slice(start, start + 100_000) for start in range(0, matrix.nnz, 100_000))
    return np.concatenate(
        [np.einsum("ij,ij->i", left[rows[p]], right[matrix.indices[p]], dtype=float) for p in parts]
    )


def synthetic_orders(n_users: int, n_items: int, n_lines: int, seed: int = 0) -> Any:
    """Make a year of a large shop's lines: user, item and time.

    Items fall into small shelves, and shelves into departments. Each user favours three shelves,
    strays into their departments, follows what is in fashion, and buys some things again. An item's
    appeal follows a power law, and most items have a season.
    """
    import pandas as pd

    random, shelf, department, n_weeks = np.random.default_rng(seed), 50, 2000, 52
    activity = random.lognormal(0, 1, n_users)
    users = np.repeat(np.arange(n_users), random.multinomial(n_lines, activity / activity.sum()))
    weeks = np.minimum(random.random(n_lines) * n_weeks, n_weeks - 1e-6)
    appeal = (random.permutation(n_items) + 20.0) ** -0.8
    peaks, lengths = random.uniform(-5, n_weeks + 5, n_items), random.lognormal(2.5, 0.7, n_items)
    anchors = random.choice(n_items, (n_users, 3), p=appeal / appeal.sum())
    anchors = anchors[users, random.integers(0, 3, n_lines)]
    reach = random.choice([shelf, department, n_items], n_lines, p=[0.5, 0.3, 0.2])
    firsts, items = anchors // reach * reach, np.empty(n_lines, np.int64)
    lasts = np.minimum(firsts + reach, n_items)
    for week in range(n_weeks):
        season = 0.1 + np.exp(-(((week - peaks) / lengths) ** 2))
        totals, own = np.append(0, np.cumsum(appeal * season)), weeks.astype(int) == week
        draws = random.uniform(totals[firsts[own]], totals[lasts[own]])
        items[own] = np.clip(np.searchsorted(totals, draws) - 1, 0, n_items - 1)
    is_repeat = (random.random(n_lines) < 0.1) & (users == np.roll(users, 1))
    items = random.permutation(n_items)[np.where(is_repeat, np.roll(items, 1), items)]
    times = 1_700_000_000 + (weeks * 7).astype(np.int64) * 86_400
    return pd.DataFrame({"user": users, "item": items, "time": times})
