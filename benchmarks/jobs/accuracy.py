"""Accuracy on real data. Every choice is made inside the training cells."""

import itertools

import numpy as np

from benchmarks import tables
from benchmarks.harness import N_THREADS, Side, job, print_heading, print_line, run_once

SHOP_LIKE = {
    "online-retail": "online-retail/online_retail.csv.gz",
    "lastfm-2k": "lastfm-2k/user_artists.dat",
    "ml-latest-small": "ml-latest-small/ratings.csv",
}
SETS = SHOP_LIKE | {
    "groceries": "groceries/groceries.csv",
    "filmtrust": "filmtrust/ratings.txt",
    "movietweetings": "movietweetings-100k/ratings.dat",
    "ml-100k": "ml-100k/u.data",
    "ml-1m": "ml-1m/ratings.dat.gz",
}
RANKERS = ["Popular", "ItemKNN", "UserKNN", "SVD", "ImplicitALS", "EASE", "SpectralFilter"]
RATERS = ["Baseline", "ItemKNN", "UserKNN", "SVD", "NMF", "ALS", "SoftImpute", "BayesianMF"]


@job("ml-100k")
def movielens_folds():
    """Mean RMSE with defaults on the folds u1 to u5."""
    import lacunar as lc

    files = [
        [tables.real(f"ml-100k/u{k}.{part}") for part in ("base", "test")] for k in range(1, 6)
    ]
    folds = [[lc.read(path) for path in pair] for pair in files]
    print_heading("Model", "RMSE")
    for name in [*RATERS, "Auto"]:
        errors = [-getattr(lc, name)().fit(train).score(test) for train, test in folds]
        print_line(name, f"{np.mean(errors):.4f}")


@job("gowalla")
def gowalla():
    """The standard split of Gowalla, with every unseen item ranked."""
    import lacunar as lc

    train, test = (
        lc.read(tables.real(f"gowalla/{part}.txt"), layout="baskets", row=1, time="none")
        for part in ("train", "test")
    )
    models = [
        lc.ItemKNN(similarity="cosine", n_neighbors=100),
        lc.EASE(),
        lc.SpectralFilter(n_components=512, alpha=0.2, beta=0.4),
        lc.Auto(),
    ]
    print_heading("Model", "Recall@20", "nDCG@20", "Seconds to fit", "Seconds to rank")
    for model in models:
        line = lc.evaluate(model, train, test, n=20).iloc[0]
        times = f"{line.fit_seconds:.1f}", f"{line.score_seconds:.1f}"
        print_line(f"`{model!r}`", f"{line.recall:.4f}", f"{line.ndcg:.4f}", *times)


@job("model-choice")
def model_choice():
    """Each model with its defaults, on a random fifth of each user's cells."""
    import lacunar as lc

    ndcgs, from_ratings, errors = {}, {}, {}
    for name, path in SETS.items():
        table = lc.read(tables.real(path))
        raters = RATERS if table.kind == "ratings" else []
        board = lc.evaluate(list(dict.fromkeys([*RANKERS, *raters, "Auto"])), table, split="random")
        ndcgs[name] = board.ndcg[[*RANKERS, "Auto"]]
        if raters:
            from_ratings[name] = board.ndcg[["Popular", *RATERS]]
            errors[name] = board.rmse[[*RATERS, "Auto"]]
    for metric, results in ("nDCG@10", ndcgs), ("nDCG@10", from_ratings), ("RMSE", errors):
        print_heading(metric, *next(iter(results.values())).index)
        for name, values in results.items():
            print_line(name, *(f"{value:.3f}" for value in values))
        print()


def plain_ndcg(scores, seen, relevant):
    judged = relevant.getnnz(axis=1) > 0
    scores = np.where(seen[judged].toarray() > 0, -np.inf, scores[judged])
    best = np.argpartition(-scores, 10)[:, :10]
    best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)
    gains, truth = 1 / np.log2(np.arange(2, 12)), relevant[judged].toarray() > 0
    ideal = np.cumsum(gains)[np.minimum(truth.sum(axis=1), 10) - 1]
    return np.mean(np.take_along_axis(truth, best, 1) @ gains / ideal)


def tuned_peers(stem):
    """Tune irspack's EASE and implicit's ALS on the inner split, and score them on the outer."""
    from implicit.cpu.als import AlternatingLeastSquares
    from irspack import DenseSLIMRecommender
    from threadpoolctl import threadpool_limits

    def ease(liked, penalty):
        used = np.flatnonzero(liked.getnnz(axis=0))
        model = DenseSLIMRecommender(liked[:, used].sign(), reg=penalty).learn()
        scores = np.zeros(liked.shape, np.float32)
        scores[:, used] = model.get_score(np.arange(liked.shape[0]))
        return scores

    def als(liked, rank, confidence, strength):
        weights = liked.copy()
        weights.data = 1 + confidence * weights.data / weights.data.mean()
        penalty = strength * (1 + confidence) ** 0.75
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(rank, penalty, num_threads=N_THREADS, random_state=0)
            model.fit(weights, show_progress=False)
        return model.user_factors @ model.item_factors.T

    grids = {
        ease: [(30,), (100,), (300,)],
        als: list(itertools.product([64, 128], [2, 8, 32], [4, 8, 14])),
    }
    inner, outer = (
        [tables.load(f"{stem}-{split}-{part}.npz") for part in ("liked", "seen", "relevant")]
        for split in ("inner", "outer")
    )

    def call():
        best = {
            fit: max(grid, key=lambda s: plain_ndcg(fit(inner[0], *s), *inner[1:]))
            for fit, grid in grids.items()
        }
        return {fit.__name__: plain_ndcg(fit(outer[0], *s), *outer[1:]) for fit, s in best.items()}

    return call


@job("auto-against-peers", on_request=True)
def auto_against_peers():
    """nDCG@10 of Auto, beside irspack's EASE and implicit's ALS tuned on an inner split."""
    import scipy.sparse as sp

    import lacunar as lc
    from lacunar.data.interactions import interactions, liking_threshold

    print_heading("Data", "Auto", "EASE", "Implicit ALS", "Auto over the better")
    for name, path in SHOP_LIKE.items():
        table = lc.read(tables.real(path))
        (outer,) = lc.Split().folds(table)
        (inner,) = lc.Split(random_state=1).folds(outer.train)
        threshold, stem = liking_threshold(table), tables.CACHE / name
        for split, fold in ("inner", inner), ("outer", outer):
            parts = {
                "liked": interactions(fold.train.cells, threshold, graded=True),
                "seen": fold.train.cells.apply(np.ones_like),
                "relevant": interactions(fold.test, threshold),
            }
            for part, cells in parts.items():
                sp.save_npz(f"{stem}-{split}-{part}.npz", cells.to_scipy())
        peers = run_once(Side("irspack", tuned_peers, "python", warm=False), [stem]).answer
        ours = lc.evaluate(lc.Auto(goal="lists"), table, split="random").ndcg.item()
        figures = (f"{value:.4f}" for value in (ours, peers["ease"], peers["als"]))
        print_line(name, *figures, f"{ours / max(peers.values()):.1%}")
