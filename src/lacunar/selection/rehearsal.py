"""Small runs of each method, which leave its kernels in the cache."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lacunar.analysis.ca.simple import CA
from lacunar.analysis.sparse.sparse_ca import SparseCA
from lacunar.compute.parse import parse_lines
from lacunar.data.table import Table
from lacunar.estimator.persistence.registry import registered
from lacunar.estimator.recommender import Recommender
from lacunar.io.read import read
from lacunar.models.factor.als import ALS
from lacunar.models.factor.implicit_als import ImplicitALS
from lacunar.models.linear.ease import EASE
from lacunar.models.nmf.model import NMF
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.policy import Policy
from lacunar.runtime.progress import track
from lacunar.selection.auto.blending import MOST_SCORED
from lacunar.selection.auto.model import Auto
from lacunar.selection.auto.time_mix import TimeMix
from lacunar.selection.imputer.model import Imputer

# Small tables are fitted in float64 and larger ones in float32, and each has its own kernels.
_N_LINES = 3000, 40_000


def rehearse() -> None:
    """Fit and ask every model and analysis on made-up tables."""
    jobs: list[Callable[[], Any]] = []
    for n_lines in _N_LINES:
        lines = _lines(n_lines)
        tables = read(lines.drop(columns="time"), kind="ratings"), read(lines, kind="counts")
        for table in tables:
            classes = (cls for cls in registered(Recommender).values() if table.kind in cls.kinds)
            jobs += [partial(_recommend, cls(), table) for cls in classes]
        models = Auto(horizon=None), EASE(method="users")
        jobs += [partial(_recommend, model, tables[1]) for model in models]
        jobs += [
            partial(model.fit, tables[1])
            for model in (CA(), SparseCA(), NMF(n_components=3, loss="kl"))
        ]
        holed = lines.pivot_table("value", "user", "item").iloc[:, :12]
        jobs.append(partial(Imputer().fit_transform, holed))
    jobs.append(_rehearse_large_inputs)
    jobs += [partial(_choose, cls, tables[0]) for cls in registered(Policy).values()]
    with warnings.catch_warnings(action="ignore"):
        for job in track(jobs, "Compiling"):
            job()


def _rehearse_large_inputs() -> None:
    """A long file, a large catalogue and factors that outgrow the cache have their own kernels."""
    parse_lines(b"1,a\n", 0, 4, np.array([False, True]), ord(","), points=True)
    numbers = np.arange(4 * MOST_SCORED)
    lines = {"user": numbers // 2, "item": numbers % (MOST_SCORED + 1)}
    table = read(pd.DataFrame(lines), kind="counts")
    ImplicitALS(penalty=1, confidence=1, max_iter=1).fit(table)
    TimeMix(horizon=None).fit(table).recommend(0)


def _lines(n_lines: int) -> pd.DataFrame:
    random, side = np.random.default_rng(0), int(n_lines**0.5)
    users, items = random.integers(0, 3 * side, n_lines), random.integers(0, side, n_lines)
    values = np.clip(1 + (users + items) % 4 + random.integers(0, 2, n_lines), 1, 5)
    times = 1.7e9 + 86_400 * random.integers(0, 365, n_lines)
    return pd.DataFrame({"user": users, "item": items, "value": values, "time": times})


def _recommend(model: Recommender, table: Table) -> None:
    model.fit(table).recommend()
    model.predict([0, 1], [0, 1])
    model.recommend(history=[0, 1], deny=[2])
    model.set_items({item: {"shelf": item % 2} for item in range(4)})
    model.recommend(0, max_per={"shelf": 1})
    model.similar(0)
    model.audience(0)
    model.explain(0, 1)
    model.record("visitor", "novelty").recommend("visitor")


def _choose(cls: type[Policy], ratings: Table) -> None:
    policy: Policy
    if cls is CollaborativeBandit:
        policy, context = CollaborativeBandit(model=ALS().fit(ratings)), "visitor"
        policy.update(policy.choose(context), 4)
    else:
        policy = cls(["a", "b"])
        policy.update(policy.choose([1.0, 0.5]), 1)
