"""Business rules, changes of stock and forgetting, on a shop's orders."""

import os
import time
from functools import partial

import numpy as np

from benchmarks import tables
from benchmarks.harness import ROUNDS, job, print_heading, print_line

KINDS = "BAG HEART CAKE CANDLE T-LIGHT CARD MUG SIGN CHRISTMAS BOX TIN BOTTLE WRAP CLOCK FRAME"
WHERE, MAX_PER = {"in_stock": True, "type": "product"}, {"kind": 2}
clock = time.process_time if os.getenv("CPU_TIME") else time.perf_counter


def shop():
    """Return Online Retail's orders, and a product file that is made from them.

    An item's kind is the first of `KINDS` in its name, or else its name's last word. A tenth of
    the items are out of stock, at random.
    """
    import pandas as pd

    orders = pd.read_csv(
        tables.real("online-retail/online_retail.csv.gz"), dtype={"StockCode": str}
    )
    orders = orders.dropna(subset="CustomerID")
    items = orders.groupby("StockCode").agg(
        name=("Description", "last"), price=("UnitPrice", "median")
    )
    words = items.name.str.split()
    items["kind"] = [next((k for k in KINDS.split() if k in own), own[-1]).lower() for own in words]
    items["type"] = np.where(items.index.str.match(r"\d{5}"), "product", "charge")
    items["in_stock"] = np.random.default_rng(0).random(len(items)) > 0.1
    return orders.drop(columns="Description"), items.reset_index()


def least_times(calls, n_rounds):
    """Time the calls in turn, and return each one's best round."""
    best = np.full(len(calls), np.inf)
    for _ in range(1 + n_rounds):
        for k, call in enumerate(calls):
            start = clock()
            call()
            best[k] = min(best[k], clock() - start)
    return best


@job("rules")
def rules():
    """What rules add to the time of lists on Online Retail."""
    import lacunar as lc

    orders, items = shop()
    table, models = lc.read(orders), [lc.Auto(), lc.EASE(penalty="usual"), lc.ImplicitALS()]
    print_heading("Model", "Lists", "Plain, ms", "`where`", "`max_per`", "Both", "`deny` pairs")
    for model in models:
        model.fit(table).set_items(items)
        users = model.table_.rows[::20]
        sent = model.recommend(n=3)[["user", "item"]]
        options = {}, {"where": WHERE}, {"max_per": MAX_PER}, {"where": WHERE, "max_per": MAX_PER}

        def one_by_one(ask, users=users, **rules):
            for user in users:
                ask(user, **rules)

        for name, call, n_calls, more in [
            ("One, `list_for`", partial(one_by_one, model.list_for), len(users), []),
            ("One, `recommend`", partial(one_by_one, model.recommend), len(users), []),
            ("Everyone", model.recommend, 1, [{"deny": sent}]),
        ]:
            plain, *ruled = least_times([partial(call, **o) for o in (*options, *more)], ROUNDS)
            added = [f"{seconds / plain - 1:+.0%}" for seconds in ruled] + [""] * (not more)
            print_line(type(model).__name__, name, f"{1000 * plain / n_calls:.3g}", *added)

    model, item, left = models[0], items.StockCode[0], iter(table.rows)
    stock, forget = least_times(
        [
            lambda: model.update_items({item: {"in_stock": False}}).list_for(
                users[-1], where=WHERE
            ),
            lambda: model.forget(next(left)).list_for(users[-1], where=WHERE),
        ],
        ROUNDS,
    )
    print(f"\nWith the next list: a change of stock {1000 * stock:.2g} ms, ", end="")
    print(f"forgetting a user {1000 * forget:.2g} ms.")


def lists_from_vectors(model, **options):
    """Rank each user's new items by dot product, as another system would."""
    import pandas as pd

    users, items = (model.embeddings(side, **options) for side in ("users", "items"))
    scores = np.where(model.table_.to_scipy().toarray(), -np.inf, users.values @ items.values.T)
    best = np.argsort(-scores, axis=1)[:, :10]
    lists = {"user": users.index.repeat(10), "item": items.index[best.ravel()]}
    return pd.DataFrame(lists).assign(rank=np.arange(best.size) % 10 + 1), items.attrs["agreement"]


@job("embeddings")
def embeddings():
    """Lists from `Auto`'s vectors, judged on new items in Online Retail's last 28 days."""
    import pandas as pd

    import lacunar as lc

    orders, _ = shop()
    dates = pd.to_datetime(orders.InvoiceDate)
    is_early = dates < dates.max() - pd.Timedelta("28D")
    train, model = lc.read(orders[is_early]), lc.Auto()
    test = lc.read(orders[~is_early & orders.CustomerID.isin(train.rows.tolist())])
    lists = {"Auto": model.fit(train).recommend()}
    for size in 32, 64, 128, 256:
        own, agreement = lists_from_vectors(model, n_components=size)
        lists[f"{size} factors, agreement {agreement:.2f}"] = own
    for other in lc.ImplicitALS(half_life="auto"), lc.Popular(half_life="auto"):
        lists[repr(other)] = other.fit(train).recommend()
    print(lc.evaluate(lists, train, test=test).filter(like="ndcg").round(4).to_string())
