"""Every public method and command, on inputs of many sizes and shapes that nothing was tuned on.

It has no peer: it shows what is out of line with the work that it has to do. SURVEY=name,name
limits it to some of the inputs.
"""

import contextlib
import io
import os
import time
import warnings

import numpy as np
import scipy.sparse as sp

from benchmarks import tables
from benchmarks.harness import fresh, job, print_heading, print_line

INPUTS = {
    "tiny": (60, 40, 600),
    "usual": (4000, 2500, 200_000),
    "x10": (40_000, 5000, 2_000_000),
    "tall": (50_000, 100, 200_000),
    "wide": (200, 50_000, 200_000),
    "dense": (1000, 220, 200_000),
    "heavy row": (4000, 20_000, 180_000),
    "long ids": (4000, 2500, 200_000),
}
MODELS = [
    *("Popular", "Baseline", "ItemKNN", "UserKNN", "SVD", "NMF", "SoftImpute", "ALS", "BayesianMF"),
    *("ImplicitALS", "EASE", "SpectralFilter", "Auto"),
]


def make_frame(name):
    import pandas as pd

    n_users, n_items, n_cells = INPUTS[name]
    if name == "dense":
        matrix = tables.synthetic_ratings(n_users, 2 * n_items, 2 * n_cells, seed=1)
        matrix = matrix[:, np.argsort(-np.bincount(matrix.indices))[:n_items]]
    else:
        matrix = tables.synthetic_ratings(n_users, n_items, n_cells, seed=1)
    if name == "heavy row":
        matrix = sp.vstack([matrix, sp.csr_array(np.arange(n_items)[None] % 5 + 1.0)])
    cells = matrix.tocoo()
    frame = pd.DataFrame({"user": cells.row, "item": cells.col, "rating": cells.data})
    if name == "long ids":
        for side in "user", "item":
            frame[side] = f"urn:example:{side}:" + "x" * 150 + frame[side].astype(str)
    return frame.sample(frac=1, random_state=0)


def library_steps(frame, path):
    """Yield each step's name and call. Later steps use what earlier ones fitted."""
    import lacunar as lc

    yield "read(frame)", lambda: lc.read(frame)
    yield "read(CSV)", lambda: lc.read(path)
    table, counts = lc.read(frame), lc.read(frame, kind="counts")
    user, item, pairs = *frame.iloc[0, :2], frame.head(10_000)
    if not isinstance(user, str):
        user, item = int(user), int(item)
    some, file = table.rows[:1000], path.with_suffix(".lacunar")
    for name in MODELS:
        model = getattr(lc, name)()
        calls = {
            "fit": lambda m: m.fit(fresh(table)),
            "recommend 1,000": lambda m: m.recommend(some),
            "recommend 1": lambda m: m.recommend(user),
            "history": lambda m: m.recommend(history={item: 5}),
            "predict 10,000": lambda m: m.predict(pairs),
            "similar": lambda m: m.similar(item),
            "audience": lambda m: m.audience(item),
            "explain": lambda m: m.explain(user, item),
            "save, load": lambda m: (m.save(file), lc.load(file)),
            "update 100": lambda m: m.update(pairs.head(100)),
            "record, list_for": lambda m: m.record(user, item, 5).list_for(user),
        }
        for step, call in calls.items():
            yield f"{name}: {step}", lambda call=call, model=model: call(model)
    for rank in 7, 50, 200:
        fixed = {"n_components": min(rank, *table.shape), "penalty": 5, "max_iter": 5, "tol": 0}
        for cls in lc.ImplicitALS, lc.ALS:
            yield (
                f"{cls.__name__}: 5 sweeps, rank {rank}",
                lambda m=cls(**fixed): m.fit(fresh(table)),
            )
        yield f"SVD: rank {rank}", lambda m=lc.SVD(n_components=rank): m.fit(fresh(counts))
    yield "evaluate", lambda: lc.evaluate(["popular", "baseline"], table)
    yield "tune", lambda: lc.tune(lc.Baseline(), table)
    for analysis in lc.CA(), lc.SparseCA(), lc.SparseSVD(n_nonzero_columns=10):
        yield f"{type(analysis).__name__}: fit", lambda a=analysis: a.fit(fresh(counts))
    ca = lc.CA().fit(counts)
    yield "CA: transform", lambda: ca.transform(counts)
    yield "CA: clusters", lambda: ca.clusters(8)
    yield "CA: plot", lambda: ca.plot().savefig(io.BytesIO())
    yield "CA: report", lambda: ca.report(path.with_suffix(".html"))
    yield "NMF on counts: fit", lambda: lc.NMF(n_components=10).fit(fresh(counts))
    yield from front_end_steps(lc.load(file), path, user, item)


def front_end_steps(model, path, user, item):
    from lacunar.cli.app import main

    def run(*words):
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            if main([*map(str, words)]):
                raise SystemExit(errors.getvalue())

    file, out = path.with_suffix(".lacunar"), ["-o", path.with_suffix(".out.csv")]
    commands = {
        "describe": ["describe", path, *out],
        "fit --model als": ["fit", path, "--model", "als", "-o", path.with_suffix(".als")],
        "recommend --user": ["recommend", file, "--user", user, *out],
        "recommend, everyone": ["recommend", path.with_suffix(".als"), *out],
        "predict, every cell": ["predict", path.with_suffix(".als"), path, *out],
        "similar": ["similar", file, item, *out],
        "audience": ["audience", file, item, *out],
        "explain": ["explain", file, user, item, *out],
        "evaluate --model als": ["evaluate", path, "--model", "als", *out],
        "ca": ["ca", path, "--kind", "counts", *out],
    }
    for name, words in commands.items():
        yield f"lacunar {name}", lambda words=words: run(*words)


def seconds(call):
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    return first if first > 0.2 else min(first, seconds_again(call))


def seconds_again(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@job("survey", on_request=True)
def survey():
    """Milliseconds for each step, warm and in one process, with defaults."""
    warnings.simplefilter("ignore")
    names = os.getenv("SURVEY", ",".join(INPUTS)).split(",")
    columns = {}
    for name in ["tiny", *names]:  # The first pass loads the kernels.
        frame = make_frame(name)
        path = tables.cached(f"survey-{name}.csv", lambda out, f=frame: f.to_csv(out, index=False))
        columns[name] = {step: seconds(call) for step, call in library_steps(frame, path)}
    print_heading("Step", *names)
    for step in columns["tiny"]:
        times = (1000 * columns[name][step] for name in names)
        print_line(step, *(f"{ms:,.0f}" if ms >= 10 else f"{ms:.1f}" for ms in times))
