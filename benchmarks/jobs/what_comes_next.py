"""Lists against what users took next. The splits and the metric are plain pandas."""

import gzip
import time

import numpy as np
import pandas as pd

from benchmarks import tables
from benchmarks.harness import Side, job, print_heading, print_line, run_once

DAY = 86_400
PERIODS = {"online-retail": 28, "movietweetings": 14}


def lines_of(name):
    """Return a data set as user, item and time, with each line counted once."""
    if name == "online-retail":
        lines = pd.read_csv(tables.real("online-retail/online_retail.csv.gz"), dtype=str)
        lines = lines[lines.CustomerID.notna() & (lines.Quantity.astype(int) > 0)]
        since = pd.to_datetime(lines.InvoiceDate, utc=True) - pd.Timestamp(0, tz="UTC")
        fields = lines.CustomerID, lines.StockCode, since.dt.total_seconds()
    elif name == "movietweetings":
        path = tables.real("movietweetings-100k/ratings.dat")
        lines = pd.read_csv(path, sep="::", engine="python", header=None)
        lines = lines[lines.groupby(1)[1].transform("size") >= 3]
        fields = lines[0], lines[1], lines[3]
    elif name == "ta-feng":
        lines = pd.read_csv(tables.real("ta-feng/baskets.csv.gz"))
        fields = lines["user"], lines["item"], lines["basket"]
    else:
        with gzip.open(tables.real("amazon-beauty/sequences.txt.gz"), "rt") as stream:
            words = [line.split() for line in stream]
        fields = zip(*((w[0], x, k) for w in words for k, x in enumerate(w[1:])), strict=True)
    users, items, times = map(np.array, fields)
    codes = (pd.factorize(side, sort=True)[0] for side in (users, items))
    return pd.DataFrame({"user": next(codes), "item": next(codes), "time": times.astype(float)})


def period(name, back):
    """Return the lines before the `back`-th last period, and returning users' lines in it."""
    lines, length = lines_of(name), PERIODS[name] * DAY
    cut = lines.time.max() - back * length
    train, test = lines[lines.time <= cut], lines[(lines.time > cut) & (lines.time <= cut + length)]
    return train, test[test.user.isin(train.user)]


def last_baskets(name):
    """Return all but each user's last item or basket, and those."""
    lines = lines_of(name)
    is_last = lines.time == lines.groupby("user").time.transform("max")
    return lines[~is_last], lines[is_last]


def ndcg(lists, train, test, with_repeats):
    """Return the mean nDCG@10 of the users who took anything that counts."""
    taken = test[["user", "item"]].drop_duplicates()
    if not with_repeats:
        taken = taken.merge(train[["user", "item"]].drop_duplicates(), how="left", indicator=True)
        taken = taken[taken.pop("_merge") == "left_only"]
    hits, gains = lists.merge(taken), 1 / np.log2(np.arange(2, 12))
    found = pd.Series(gains[hits["rank"] - 1]).groupby(hits.user.to_numpy()).sum()
    sizes = taken.groupby("user").size()
    return (found / pd.Series(gains.cumsum()[sizes.clip(upper=10) - 1], sizes.index)).sum() / len(
        sizes
    )


def by_hand(train, users, keep_seen, days):
    """The bestsellers of the last days. With repeats, the user's own most frequent go first."""
    recent = train[train.time > train.time.max() - days * DAY] if days else train
    buyers = recent.groupby("item").user.nunique().nlargest(1500).rename("buyers").reset_index()
    own = train[train.user.isin(users)].drop_duplicates().groupby(["user", "item"]).size()
    lists = pd.DataFrame({"user": users}).merge(buyers.head(10 if keep_seen else 1500), how="cross")
    lists = lists[["user", "item"]].merge(own.rename("n").reset_index(), how="outer")
    lists = lists.merge(buyers, how="left").fillna(0)
    lists = lists if keep_seen else lists[lists.n == 0]
    lists = lists.sort_values(["user", "n", "buyers"], ascending=False).groupby("user").head(10)
    return lists.assign(rank=lists.groupby("user").cumcount() + 1)[["user", "rank", "item"]]


def timed(fit, recommend):
    """Return the call that fits, lists with and without seen items, and counts its own time."""

    def call():
        start = time.process_time()
        model = fit()
        lists = {"new": recommend(model, False), "all": recommend(model, True)}
        return lists | {"processor": time.process_time() - start}

    return call


def ours(stem, horizon):
    import lacunar as lc

    saved = np.load(stem)
    train, users = pd.DataFrame(saved["train"], columns=["user", "item", "time"]), saved["users"]
    return timed(
        lambda: lc.Auto(horizon=None if horizon == "none" else horizon).fit(train),
        lambda model, seen: model.recommend(users, keep_seen=seen)[["user", "rank", "item"]].values,
    )


def rectools(stem, name):
    from rectools import models
    from rectools.dataset import Dataset

    saved = np.load(stem)
    user, item, when = saved["train"].T
    lines = {"user_id": user.astype(int), "item_id": item.astype(int), "weight": 1.0}
    lines = pd.DataFrame(lines | {"datetime": pd.to_datetime(when, unit="s")})
    if name != "sasrec":
        lines = lines.sort_values("datetime").drop_duplicates(["user_id", "item_id"], keep="last")
    data, has_dates = Dataset.construct(lines), when.max() > 1e8
    # SASRec pays for every position of its window, also those that a short history leaves empty.
    longest = 20 if len(lines) < 20 * lines.user_id.nunique() else 50
    make = {
        "popular": lambda: models.PopularModel(period=pd.Timedelta(days=7) if has_dates else None),
        "ease": models.EASEModel,
        "sasrec": lambda: models.SASRecModel(
            n_factors=64, epochs=25, session_max_len=longest, deterministic=True
        ),
    }[name]

    def recommend(model, seen):
        lists = model.recommend(saved["users"], data, 10, not seen, on_unsupported_targets="ignore")
        return lists[["user_id", "rank", "item_id"]].to_numpy()

    return timed(lambda: make().fit(data), recommend)


SIDES = {
    "`Auto()`": (Side("lacunar", ours, warm=False), "auto"),
    "`Auto(horizon=None)`": (Side("lacunar", ours, warm=False), "none"),
    "RecTools popular": (Side("rectools", rectools, "rectools", warm=False), "popular"),
    "RecTools EASE": (Side("rectools", rectools, "rectools", warm=False), "ease"),
    "RecTools SASRec": (Side("rectools", rectools, "rectools", warm=False), "sasrec"),
}


def compare(name, splits, sides, tasks):
    """Print each side's mean nDCG@10 over the splits, and its mean time for one."""
    results = {side: [] for side in ["By hand", *sides]}
    for train, test in splits:
        users, stem = test.user.unique(), tables.CACHE / f"{name}-{len(train)}.npz"
        tables.CACHE.mkdir(exist_ok=True)
        np.savez(stem, train=train.to_numpy(), users=users)
        days = {"new": 7, "all": 28} if name in PERIODS else {}
        hand = {task: by_hand(train, users, task == "all", days.get(task)) for task in tasks}
        results["By hand"].append([*(ndcg(hand[t], train, test, t == "all") for t in tasks), 0, 0])
        for side in sides:
            run = run_once(SIDES[side][0], [stem, SIDES[side][1]])
            lists = (pd.DataFrame(run.answer[t], columns=["user", "rank", "item"]) for t in tasks)
            values = [
                ndcg(own, train, test, t == "all") for own, t in zip(lists, tasks, strict=True)
            ]
            results[side].append([*values, run.seconds, run.answer["processor"]])
    print_heading(name, *tasks, "Seconds", "Processor seconds")
    for side, lines in results.items():
        means = np.mean(lines, axis=0)
        print_line(side, *(f"{x:.4f}" for x in means[:-2]), *(f"{x:.1f}" for x in means[-2:]))
    print()


def tasks_of(name):
    return {"online-retail": ["new", "all"], "ta-feng": ["all"]}.get(name, ["new"])


@job("next-period")
def next_period():
    """The last three periods, each from a fit to all that came before it."""
    for name in PERIODS:
        compare(name, (period(name, back) for back in (1, 2, 3)), list(SIDES)[:4], tasks_of(name))


@job("next-item")
def next_item():
    """Each user's last item or basket, with the whole catalogue ranked."""
    import lacunar as lc

    for name in "amazon-beauty", "ta-feng":
        compare(
            name,
            [last_baskets(name)],
            ["`Auto()`", "RecTools popular", "RecTools EASE"],
            tasks_of(name),
        )
    train, test = last_baskets("amazon-beauty")
    is_spared = train.time == train.groupby("user").time.transform("max")
    lists = lc.Auto().fit(train[~is_spared]).update(train[is_spared]).recommend()
    value = ndcg(lists[["user", "rank", "item"]], train, test, False)
    print(f"Beauty, with the second last item in the history but not in the fit: {value:.4f}")


@job("sasrec", on_request=True)
def sasrec():
    """The last period alone, beside a transformer with 64 factors and 25 epochs."""
    for name in PERIODS:
        compare(name, [period(name, 1)], ["`Auto()`", "RecTools SASRec"], tasks_of(name))
