"""What users wait for: `Auto` with no options, and a list for everyone."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.harness import Side, job, print_heading, print_line, run_once
from benchmarks.jobs.what_comes_next import DAY, ndcg

SETS = {
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "ml-1m": "ml-1m/ratings.dat.gz",
    "online-retail": "online-retail/online_retail.csv.gz",
    "gowalla": "gowalla/train.txt",
}


def our_auto(path, horizon):
    import lacunar as lc

    baskets = {"layout": "baskets", "row": 1} if "gowalla" in path else {}
    table = lc.read(path, **baskets)
    model = lc.Auto(horizon=None if horizon == "none" else horizon)

    def size():
        with tempfile.TemporaryDirectory() as folder:
            model.save(file := Path(folder) / "model")
            return {"bytes": file.stat().st_size}

    def call():
        model.fit(table).recommend()
        return size

    return call


@job("auto")
def auto():
    """A fit and all lists, with time ignored, and with a horizon where there are dates."""
    print_heading("Data", "Horizon", "Seconds", "Peak MB", "File MB")
    for name, path in SETS.items():
        for horizon in [
            "none",
            *["91d"] * (name == "ml-latest-small"),
            *["28d"] * ("retail" in name),
        ]:
            run = run_once(Side("lacunar", our_auto), [tables.real(path), horizon])
            sizes = run.peak, run.answer["bytes"]
            print_line(name, horizon, f"{run.seconds:.1f}", *(f"{n / 1e6:,.0f}" for n in sizes))


def next_month(n_users, n_items, n_lines):
    """Return a synthetic shop's lines before its last 28 days, and 10,000 users' lines in them."""
    lines = tables.synthetic_orders(n_users, n_items, n_lines)
    is_late = lines.time > lines.time.max() - 28 * DAY
    train, test = lines[~is_late], lines[is_late]
    users = test.user[test.user.isin(train.user)].unique()[:10_000]
    return train, test[test.user.isin(users)]


def implicit_defaults(path):
    from implicit.cpu.als import AlternatingLeastSquares

    matrix, users = tables.ones(path), np.load(f"{path}.users.npy")
    model = AlternatingLeastSquares(random_state=0)

    def call():
        model.fit(matrix, show_progress=False)
        return lambda: {"items": model.recommend(users, matrix[users], N=10)[0]}

    return call


def print_run(name, model, train, test):
    """Time a fit and everyone's lists, and judge those of the test's users."""
    start = time.perf_counter()
    model.fit(train)
    fitted, lists = time.perf_counter(), model.recommend()[["user", "rank", "item"]]
    times = fitted - start, time.perf_counter() - fitted
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6 * 1024
    known = train[train.user.isin(test.user)]
    value = ndcg(lists[lists.user.isin(test.user)], known, test, False)
    print_line(name, *(f"{t:.1f}" for t in times), f"{peak:,.0f}", f"{value:.4f}")


def print_shop(train, test, models):
    import lacunar as lc

    shape = train.user.nunique(), train.item.nunique(), len(train)
    print("{:,} users, {:,} items and {:,} lines.".format(*shape))
    print_heading("", "Seconds to fit", "To list for all", "Peak MB so far", "nDCG@10")
    for name, model in {"Recent bestsellers": lc.Popular(half_life="7d"), **models}.items():
        print_run(name, model, train, test)


@job("large-catalogue")
def large_catalogue():
    """200,000 users by 120,000 items, beside one fit of implicit's default ALS."""
    import pandas as pd
    import scipy.sparse as sp

    import lacunar as lc

    train, test = next_month(200_000, 120_000, 2_400_000)
    print_shop(train, test, {"`Auto(horizon=None)`": lc.Auto(horizon=None), "`Auto()`": lc.Auto()})
    cells = np.ones(len(train), np.float32), (train.user, train.item)
    path = tables.cached_matrix("large-catalogue", lambda: sp.csr_array(cells))
    np.save(f"{path}.users.npy", users := test.user.unique())
    one_thread = {"OPENBLAS_NUM_THREADS": "1"}
    run = run_once(Side("implicit", implicit_defaults, "python", False, one_thread), [path])
    lists = {"user": users.repeat(10), "rank": np.tile(np.arange(1, 11), len(users))}
    value = ndcg(pd.DataFrame(lists | {"item": run.answer["items"].ravel()}), train, test, False)
    print_line("implicit", f"{run.seconds:.1f}", "", f"{run.peak / 1e6:,.0f}", f"{value:.4f}")


@job("large-shop", on_request=True)
def large_shop():
    """1,000,000 users by 500,000 items, with 20 million dated lines."""
    import lacunar as lc

    print_shop(*next_month(1_000_000, 500_000, 21_700_000), {"`Auto()`": lc.Auto()})
