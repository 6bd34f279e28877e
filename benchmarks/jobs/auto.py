"""What users wait for: `Auto` with no options, and a list for everyone."""

import resource
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks import tables
from benchmarks.harness import ROUNDS, Side, fresh, job, print_heading, print_line, run_once
from benchmarks.jobs.what_comes_next import DAY, ndcg

SCALES = 2_000_000, 20_000_000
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


def print_loss_by_candidates(name, model, train, test):
    """Compare 1,500 users' lists with those from scoring every item."""
    import pandas as pd

    from lacunar.estimator.histories import Users

    users, table, exact = test.user.unique()[:1500], model.table_, []
    for rows in np.array_split(table.rows.find(users), len(users) // 4):
        histories = table.cells.take(rows)
        scores = model.score_rows(Users(histories, rows))
        scores[histories.row_indices(), histories.indices] = -np.inf
        exact += [np.argsort(-own, kind="stable")[:10] for own in scores]
    lists = model.recommend(users)[["user", "rank", "item"]]
    exact = lists.assign(item=pd.Series(table.columns[np.ravel(exact)]))
    shared = len(lists.merge(exact, on=["user", "item"])) / len(users)
    known, taken = (lines[lines.user.isin(users)] for lines in (train, test))
    values = (f"{ndcg(own, known, taken, False):.4f}" for own in (lists, exact))
    print(
        f"{name}: {shared:.2f} of 10 items are exact. nDCG@10 is {', and exactly '.join(values)}."
    )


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

    import lacunar as lc

    train, test = next_month(200_000, 120_000, 2_400_000)
    models = {"`Auto(horizon=None)`": lc.Auto(horizon=None), "`Auto()`": lc.Auto()}
    for model in models.values():  # Compiles, and loads the kernels.
        model.fit(tables.synthetic_orders(30_000, 25_000, 150_000)).recommend([0])
    print_shop(train, test, models)
    cells = np.ones(len(train), np.float32), (train.user, train.item)
    path = tables.cached_matrix("large-catalogue", lambda: sp.csr_array(cells))
    np.save(f"{path}.users.npy", users := test.user.unique())
    one_thread = {"OPENBLAS_NUM_THREADS": "1"}
    run = run_once(Side("implicit", implicit_defaults, "python", False, one_thread), [path])
    lists = {"user": users.repeat(10), "rank": np.tile(np.arange(1, 11), len(users))}
    value = ndcg(pd.DataFrame(lists | {"item": run.answer["items"].ravel()}), train, test, False)
    print_line("implicit", f"{run.seconds:.1f}", "", f"{run.peak / 1e6:,.0f}", f"{value:.4f}")
    for name, model in models.items():
        print_loss_by_candidates(name, model, train, test)


@job("large-shop", on_request=True)
def large_shop():
    """1,000,000 users by 500,000 items, with 20 million dated lines."""
    import lacunar as lc

    print_shop(*next_month(1_020_000, 502_000, 21_700_000), {"`Auto()`": lc.Auto()})


def our_fit(path, name):
    import lacunar as lc

    table = lc.read(tables.load(path), kind="counts")

    def call():
        getattr(lc, name)().fit(fresh(table)).recommend()

    return call


@job("robot")
def robot():
    """A fit and all lists on 90,000 cells, of which one user has 60,000, or 3,000 users do."""

    def table(n_owners):
        shop = tables.synthetic_orders(3000, 2000, 30_000)
        users = np.append(shop.user, 3000 + np.arange(60_000) % n_owners)
        return sp.csr_array((np.ones(90_000), (users, np.append(shop.item, np.arange(60_000)))))

    paths = [tables.cached_matrix(f"robot-{n}", partial(table, n)) for n in (1, 3000)]
    print_heading("Seconds", "One robot", "The same cells, shared out")
    for name in "ItemKNN", "RP3beta", "EASE", "SpectralFilter", "Auto":
        runs = (run_once(Side("lacunar", our_fit), [path, name]) for path in paths)
        print_line(name, *(f"{run.seconds:.2f}" for run in runs))


def steps_of_a_shop(n_lines, folder):
    """Yield each step's name and seconds. Users and items grow with the lines."""
    import pyarrow as pa
    from pyarrow import csv

    import lacunar as lc

    def timed(call, *arguments):
        start = time.perf_counter()
        return call(*arguments), time.perf_counter() - start

    lines = tables.synthetic_orders(n_lines // 20, n_lines // 200, n_lines)
    csv.write_csv(pa.table(lines), orders := folder / "orders.csv")
    table, seconds = timed(lc.read, orders)
    yield "Reading", seconds
    for model in lc.ImplicitALS(), lc.RP3beta(), lc.ItemKNN(), lc.CA():
        yield f"`{type(model).__name__}`", timed(model.fit, fresh(table))[1]
        if isinstance(model, lc.RP3beta):
            yield "Its lists for all", timed(model.recommend)[1]
            yield "Saving it", timed(model.save, folder / "model")[1]
            yield "Loading it", timed(lc.load, folder / "model")[1]


@job("scaling", on_request=True)
def scaling():
    """From 2 to 20 million dated lines."""
    with tempfile.TemporaryDirectory() as folder:
        dict(steps_of_a_shop(SCALES[0], Path(folder)))  # It only warms up.
        rounds = [[dict(steps_of_a_shop(n, Path(folder))) for n in SCALES] for _ in range(ROUNDS)]
    print_heading("Seconds", "2 million", "20 million", "Times as long")
    for step in rounds[0][0]:
        small, large = np.array([[run[step] for run in pair] for pair in rounds]).T
        print_line(step, *(f"{np.median(t):.2f}" for t in (small, large, large / small)))
