"""Every public method and command, on inputs of many sizes and shapes that nothing was tuned on.

It has no peer: it shows what is out of line with the work that it has to do. SURVEY=name,name
limits it to some of the inputs.
"""

import contextlib
import http.client
import io
import json
import os
import sys
import time
import warnings
from functools import partial
from itertools import chain
from urllib.parse import urlencode

import numpy as np
import scipy.sparse as sp

from benchmarks import tables
from benchmarks.harness import fresh, job, print_heading, print_line
from benchmarks.jobs.serving import serving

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
        for model in lc.ImplicitALS(confidence=5, **fixed), lc.ALS(**fixed):
            name = f"{type(model).__name__}: 5 sweeps, rank {rank}"
            yield name, lambda m=model: m.fit(fresh(table))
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
    yield "SparsePCA: fit", lambda: lc.SparsePCA(method="pmd", n_nonzero=10).fit(fresh(counts))
    yield from command_steps(path, user, item)
    yield from http_steps(file, user, item)


def matrix_steps(name):
    """A matrix with holes, of as many entries as the input has cells, and as many bandit rounds."""
    import pandas as pd

    import lacunar as lc

    n_entries, random = INPUTS[name][2], np.random.default_rng(1)
    n_columns = {"tiny": 6, "tall": 8, "wide": 2000}.get(name, 40)
    full = random.normal(size=(n_entries // n_columns, 4)) @ random.normal(size=(4, n_columns))
    full += random.normal(size=full.shape)
    holed = np.where(random.random(full.shape) < (0.02 if name == "dense" else 0.3), np.nan, full)
    path = tables.cached(
        f"survey-{name}-holed.csv",
        lambda out: (
            pd.DataFrame(holed).add_prefix("x").to_csv(out, index=False, float_format="%.4f")
        ),
    )
    imputer, narrow = lc.Imputer(), full[:, :40]
    answers = pd.DataFrame(narrow.round().clip(-2, 2)).astype(str)
    yield "Imputer: fit", lambda: imputer.fit(holed)
    yield "Imputer: transform", lambda: imputer.transform(holed)
    yield "Imputer: standard_errors", lambda: imputer.standard_errors(holed)
    yield "SparsePCA on a matrix: fit", lambda: lc.SparsePCA(n_nonzero=3).fit(narrow)
    yield "SimpleComponents: fit", lambda: lc.SimpleComponents().fit(narrow)
    yield "MCA: fit", lambda: lc.MCA().fit(answers)
    yield (
        "lacunar complete",
        lambda: run_command("complete", path, "-o", path.with_suffix(".out.csv")),
    )
    n_rounds = n_entries // 100
    for cls in lc.EpsilonGreedy, lc.UCB, lc.Thompson, lc.Exp3, lc.LinUCB, lc.LinThompson:

        def play(cls=cls):
            policy = cls(arms=20)
            for context in narrow[np.arange(n_rounds) % len(narrow), :6]:
                policy.update(policy.choose(context), float(context[0] > 0))

        yield f"{cls.__name__}: a round for each 100 cells", play


def http_steps(model, user, item):
    """One request each, to `lacunar serve` with the last model that was saved."""
    pair = {"user": str(user), "item": str(item)}
    requests = {
        "GET /recommend": {"user": user, "keep_seen": "true"},
        "POST /recommend": {"history": {str(item): 5}},
        "GET /predict": pair,
        "POST /predict": {"pairs": [pair] * 1000},
        "GET /similar": {"item": item},
        "GET /explain": pair,
        "GET /items": {"q": "1"},
        "POST /events": pair | {"value": 4},
        "POST /bandit/choose": {"context": "visitor"},
    }
    with serving(model, 1) as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.port)

        def ask(method, route, fields):
            if method == "GET":
                connection.request(method, f"{route}?{urlencode(fields)}")
            else:
                body = json.dumps(fields).encode()
                connection.request(method, route, body, {"content-type": "application/json"})
            reply = connection.getresponse()
            if (text := reply.read()) and reply.status != 200:
                raise SystemExit(f"{route}: {text}")

        for name, fields in requests.items():
            yield name, partial(ask, *name.split(), fields)


def run_command(*words):
    from lacunar.cli.app import main

    with contextlib.redirect_stderr(io.StringIO()) as errors:
        if main([*map(str, words)]):
            raise SystemExit(errors.getvalue())


def command_steps(path, user, item):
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
        "factorize --method svd": ["factorize", path, "--method", "svd", *out],
    }
    for name, words in commands.items():
        yield f"lacunar {name}", partial(run_command, *words)


def seconds(call):
    """Time a call. If it was short, or had to compile, time it again."""
    from lacunar.compute.kernel import announcing_compilation

    compiled, times = [], []
    while not times or (len(times) == 1 and (compiled or times[0] < 0.2)):
        with announcing_compilation(lambda: compiled.append(True)):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return min(times)


@job("survey", on_request=True)
def survey():
    """Milliseconds for each step, warm and in one process, with defaults."""
    warnings.simplefilter("ignore")
    names = os.getenv("SURVEY", ",".join(INPUTS)).split(",")
    columns = {}
    for name in names:
        frame = make_frame(name)
        path = tables.cached(f"survey-{name}.csv", lambda out, f=frame: f.to_csv(out, index=False))
        steps = chain(library_steps(frame, path), matrix_steps(name))
        columns[name] = {step: seconds(call) for step, call in steps}
        print(f"{name}: {sum(columns[name].values()):.0f} s", file=sys.stderr)
    print_heading("Step", *names)
    for step in columns[names[0]]:
        times = (1000 * columns[name][step] for name in names)
        print_line(step, *(f"{ms:,.0f}" if ms >= 10 else f"{ms:.1f}" for ms in times))
