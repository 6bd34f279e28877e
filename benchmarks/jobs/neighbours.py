"""Neighbourhood filters."""

import numpy as np
import scipy.sparse as sp

from benchmarks import tables
from benchmarks.harness import (
    N_THREADS,
    Side,
    fresh,
    job,
    print_heading,
    print_line,
    race,
    report_memory,
    run_once,
)

TOP, SIZE = 100, 30


def our_cosine(path):
    import lacunar as lc

    table = lc.read(tables.ones(path), kind="counts")
    model = lc.ItemKNN(
        similarity="cosine", n_neighbors=TOP, aggregation="sum"
    )  # Neither side tunes.
    return lambda: {"total": np.maximum(model.fit(fresh(table)).similarities_, 0).sum(dtype=float)}


def similaripy_cosine(path):
    import similaripy

    matrix = tables.ones(path)

    def call():
        found = similaripy.cosine(matrix.T, k=TOP + 1, num_threads=N_THREADS, verbose=False)
        return lambda: {"total": found.data.sum(dtype=float) - found.diagonal().sum(dtype=float)}

    return call


@job("item-cosine")
def item_cosine():
    """The 100 nearest items of each: on 10 million cells, and on Gowalla, which is far sparser."""
    for path in tables.ten_million(), tables.gowalla():
        runs = race(
            Side("lacunar", our_cosine),
            [Side("similaripy", similaripy_cosine, "python", warm=False)],
            [path],
            judge=lambda answer: float(answer["total"]),
            measure="sum of similarities",
            lower_is_better=False,
            slack=1e-5,
        )
        report_memory(runs[-1], tables.load(path).nnz)


def our_ratings(train_path, test_path, side, **options):
    import lacunar as lc

    table, test = lc.read(tables.load(train_path), kind="ratings"), tables.load(test_path).tocoo()
    model = (lc.UserKNN if side == "users" else lc.ItemKNN)(n_neighbors=SIZE, **options)
    return lambda: {"predicted": model.fit(fresh(table)).predict(test.row, test.col)}


def our_pearson(*arguments):
    return our_ratings(*arguments)


def our_centred_cosine(*arguments):
    """LensKit's similarity is a centred cosine, not Pearson's."""
    return our_ratings(*arguments, similarity="centered-cosine")


def surprise_pearson(train_path, test_path, side):
    import surprise

    frame, test = tables.frame(train_path), tables.load(test_path).tocoo()
    train = surprise.Dataset.load_from_df(frame, surprise.Reader()).build_full_trainset()
    pairs = list(zip(test.row.tolist(), test.col.tolist(), test.data.tolist(), strict=True))
    options = {"name": "pearson_baseline", "user_based": side == "users"}

    def call():
        model = surprise.KNNBaseline(k=SIZE, sim_options=options, verbose=False).fit(train)
        return {"predicted": [prediction.est for prediction in model.test(pairs)]}

    return call


def lenskit_pearson(train_path, test_path, side):
    from lenskit import batch, data, knn, pipeline

    train, test = data.from_interactions_df(tables.frame(train_path)), tables.frame(test_path)
    wanted = data.ItemListCollection.from_df(test.drop(columns="rating"), ["user_id"])
    scorer = knn.UserKNNScorer if side == "users" else knn.ItemKNNScorer

    def call():
        model = pipeline.predict_pipeline(scorer(max_nbrs=SIZE))
        model.train(train)
        found = batch.predict(model, wanted, n_jobs=N_THREADS)
        return lambda: {
            "predicted": test.merge(found.to_df(), "left")["score"].clip(1, 5).to_numpy()
        }

    return call


def pearson(side):
    paths = tables.movielens_split()
    for ours, peer in (
        (our_pearson, Side("scikit-surprise", surprise_pearson, "python", warm=False)),
        (our_centred_cosine, Side("lenskit", lenskit_pearson, "lenskit", warm=False)),
    ):
        race(
            Side("lacunar", ours),
            [peer],
            [*paths, side],
            judge=tables.rmse_on(paths[1]),
            measure="RMSE",
            slack=5e-4,  # Neither side is tuned, and their shrinkages differ.
        )
        print()


@job("pearson-items")
def pearson_items():
    """Item-item: a fit and 200,000 predictions on MovieLens 1M."""
    pearson("items")


@job("pearson-users")
def pearson_users():
    """User-user: a fit and 200,000 predictions on MovieLens 1M."""
    pearson("users")


def many_users(path, kind):
    import lacunar as lc

    matrix = tables.load(path)
    lc.UserKNN().fit(lc.read(matrix[:20_000], kind=kind)).recommend([0])
    table = lc.read(matrix, kind=kind)
    return lambda: {"lines": len(lc.UserKNN().fit(table).recommend())}


@job("user-knn-200k")
def user_knn_memory():
    """A fit and a top 10 for each of 200,000 users with about three cells each, of 5,000 items."""
    path = tables.cached_matrix(
        "200k", lambda: sp.csr_array(tables.synthetic_ratings(200_000, 5000, 600_000))
    )
    print_heading("Kind", "Seconds", "Peak MB", "Lines")
    for kind in "ratings", "counts":
        run = run_once(Side("lacunar", many_users, warm=False), [path, kind])
        print_line(kind, f"{run.seconds:.1f}", f"{run.peak / 1e6:,.0f}", f"{run.answer['lines']:,}")
