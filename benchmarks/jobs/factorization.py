"""NMF, completion and sparse PCA."""

import subprocess
import sys
import warnings
from functools import partial
from itertools import product

import numpy as np
import scipy.sparse as sp

from benchmarks import tables
from benchmarks.harness import Side, job, print_heading, print_line, race, report_memory, run_once
from benchmarks.jobs.factors import ONE_BLAS_THREAD, fresh

RANK, N_COMPONENTS = 32, 5


def word_counts(name="imdb-reviews"):
    """Return all of a corpus: by default, 50,000 film reviews."""
    parts = (tables.real(f"{name}/{part}_bow.npz") for part in ("train", "test"))
    return tables.cached_matrix(
        name, lambda: sp.vstack(list(map(sp.load_npz, parts))).tocsr().astype(np.float32)
    )


def load_either(path):
    return np.load(path) if str(path).endswith(".npy") else tables.load(path)


def start_for(matrix):
    random, size = np.random.default_rng(0), 2 * np.sqrt(matrix.mean() / RANK)
    return [(size * random.random((n, RANK))).astype(matrix.dtype) for n in matrix.shape]


def our_nmf(path, loss, solver, sweeps):
    import lacunar as lc

    matrix = load_either(path)
    model = lc.NMF(n_components=RANK, loss=loss, solver=solver, max_iter=int(sweeps), tol=0)
    start, table = (
        start_for(matrix),
        lc.read(matrix, kind="counts") if sp.issparse(matrix) else None,
    )

    def call():
        model.fit(matrix if table is None else fresh(table), start=start)
        return {"w": model.row_factors_, "h": model.column_factors_}

    return call


def our_descent(path, loss, _, sweeps):
    return our_nmf(path, loss, "cd", int(sweeps) // 5)


def scikit_learn_nmf(path, loss, solver, sweeps):
    from sklearn.decomposition import NMF

    warnings.simplefilter("ignore")
    matrix, beta = load_either(path), "kullback-leibler" if loss == "kl" else loss
    model = NMF(RANK, init="custom", solver=solver, beta_loss=beta, max_iter=int(sweeps), tol=0)
    w, h = start_for(matrix)
    return lambda: {
        "w": model.fit_transform(matrix, W=w.copy(), H=h.T.copy()),
        "h": model.components_.T,
    }


def nmf_loss(matrix, loss, answer):
    w, h = answer["w"].astype(float), answer["h"].astype(float)
    if not sp.issparse(matrix):
        return np.sum((matrix - w @ h.T) ** 2) / 2
    x, y = matrix.data.astype(float), tables.low_rank_values(matrix, w, h)
    if loss == "kl":
        return x @ (np.log(x / y) - 1) + w.sum(axis=0) @ h.sum(axis=0)
    return x @ (x / 2 - y) + np.sum((w.T @ w) * (h.T @ h)) / 2


def race_nmf(path, loss, solver, sweeps, ours=our_nmf):
    return race(
        Side("lacunar", ours),
        [Side("scikit-learn", scikit_learn_nmf, "python", warm=False)],
        [path, loss, solver, sweeps],
        judge=partial(nmf_loss, load_either(path), loss),
        measure="objective",
    )


@job("nmf")
def nmf():
    """Film reviews, Frobenius loss, rank 32, 50 sweeps of coordinate descent from one start."""
    runs = race_nmf(path := word_counts(), "frobenius", "cd", 50)
    report_memory(runs[-1], tables.load(path).nnz)


@job("nmf-kl")
def nmf_kl():
    """KL loss, rank 32, one random start: 10 sweeps on film reviews, 100 on 20 Newsgroups."""
    race_nmf(word_counts(), "kl", "mu", 10)
    race_nmf(word_counts("20newsgroups"), "kl", "mu", 100)
    print("\nOur default solver, for a fifth of the sweeps:\n")
    race_nmf(word_counts("20newsgroups"), "kl", "mu", 100, our_descent)


@job("nmf-dense")
def nmf_dense():
    """A full float64 array of 5,000 x 1,000, rank 32, 200 sweeps. Our time includes reading it."""

    def write(path):
        random = np.random.default_rng(0)
        w, h = (random.gamma(0.5, 1, (n, 40)) for n in (5000, 1000))
        np.save(path, w @ h.T * random.gamma(20, 1 / 20, (5000, 1000)))

    race_nmf(tables.cached("dense-parts.npy", write), "frobenius", "cd", 200)


@job("nmf-ratings")
def nmf_ratings():
    """NMF with no options on the five folds of MovieLens 100K."""
    import lacunar as lc

    print_heading("Fold", "RMSE", "Fit")
    errors = []
    for fold in range(1, 6):
        model = lc.NMF().fit(tables.real(f"ml-100k/u{fold}.base"))
        errors.append(-model.score(tables.real(f"ml-100k/u{fold}.test")))
        print_line(fold, f"{errors[-1]:.4f}", model.summary())
    print_line("Mean", f"{np.mean(errors):.4f}", "")


def planted_topics(n_topics, length, style, seed):
    """Return 3,000 texts over 600 words."""
    random, common = np.random.default_rng(seed), 1 / np.arange(2, 602)
    common /= common.sum()
    if style == "distinct":
        topics = random.dirichlet(np.full(600, 0.05), n_topics)
        chances = random.dirichlet(np.full(n_topics, 0.1), 3000) @ topics
        lengths = 1 + random.poisson(length - 1, 3000)
    else:
        topics = random.gamma(0.15, 1, (n_topics, 600)) * common**0.7
        topics = 0.6 * topics / topics.sum(axis=1, keepdims=True) + 0.4 * common
        sizes = np.linspace(1, 3, n_topics)
        chances = random.dirichlet(0.12 * sizes / sizes.mean(), 3000) @ topics
        lengths = 1 + random.poisson(length * random.lognormal(-0.4, 0.9, 3000))
    if style == "bursts":
        chances *= random.gamma(0.2, 5, chances.shape)
    return sp.csr_array(random.multinomial(lengths, chances / chances.sum(axis=1, keepdims=True)))


@job("nmf-ranks")
def nmf_ranks():
    """The automatic rank on planted topics, and over five seeds on real counts."""
    import lacunar as lc

    def rank(source, seed):  # The rank is chosen before the fit, which can then be rough.
        return lc.NMF(random_state=seed, tol=0.1).fit(lc.read(source, kind="counts")).n_components_

    warnings.simplefilter("ignore")
    planted = 1, 3, 6, 12, 25
    print_heading("Planted", "Words a text", *map(str, planted))
    for style, length in product(("distinct", "common words", "bursts"), (6, 15, 150)):
        found = (
            [rank(planted_topics(k, length, style, 100 + 10 * k + s), s) for s in range(2)]
            for k in planted
        )
        print_line(style, length, *found)
    print_heading("Counts", "Ranks")
    for name in (
        "20newsgroups/train_bow.npz",
        "associated-press/ap.mtx",
        "austen/chapter_word.csv.gz",
    ):
        print_line(name, [rank(tables.real(name), seed) for seed in range(5)])


def read_matrix(path):
    return np.genfromtxt(path, delimiter=",", skip_header=1)


def hidden_tenth(name, seed):
    """Return a table with a tenth of its observed cells hidden, and the table as it was."""
    import pandas as pd

    frame = pd.read_csv(tables.real(f"missing-values/{name}.csv")).select_dtypes("number")
    frame = frame.dropna(how="all")
    holed = frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.1)
    options = {"index": False, "na_rep": "NA"}
    return [
        tables.cached(f"{name}-{seed}.csv", partial(holed.to_csv, **options)),
        tables.cached(f"{name}.csv", partial(frame.to_csv, **options)),
    ]


def our_command(path, _):
    out = tables.CACHE / "filled.csv"

    def call():
        command = [sys.executable, "-m", "lacunar", "complete", path, "-o", out]
        subprocess.run(command, check=True, capture_output=True)
        return lambda: {"filled": read_matrix(out)}

    return call


def iterative_imputer(path, _):
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    warnings.simplefilter("ignore")
    matrix = read_matrix(path)
    return lambda: {"filled": IterativeImputer(random_state=0).fit_transform(matrix)}


def knn_imputer(path, _):
    from sklearn.impute import KNNImputer

    matrix = read_matrix(path)
    spreads = np.nanstd(matrix, axis=0)
    return lambda: {"filled": KNNImputer().fit_transform(matrix / spreads) * spreads}


def hidden_rmse(paths, answer):
    if "rmse" in answer:  # softImpute gets the penalty that suits the hidden cells.
        return min(answer["rmse"])
    holed, truth = map(read_matrix, paths)
    return np.sqrt(np.nanmean((answer["filled"] - truth)[np.isnan(holed)] ** 2))


IMPUTERS = [
    Side("scikit-learn IterativeImputer", iterative_imputer, "python", False, ONE_BLAS_THREAD),
    Side("scikit-learn KNNImputer", knn_imputer, "python", warm=False),
    Side("softImpute", "soft_impute_scaled.R", "r"),
]


@job("complete")
def complete():
    """A tenth of the German PM10 readings hidden. Our whole command must err 3% less."""
    paths = hidden_tenth("pm10_germany", 0)
    ours = Side("lacunar complete", our_command)
    race(ours, IMPUTERS, paths, judge=partial(hidden_rmse, paths), measure="RMSE", slack=-0.03)


@job("complete-small")
def complete_small():
    """A tenth of New York's air quality readings hidden, with 20 seeds."""
    sides = [Side("lacunar complete", our_command, warm=False), *IMPUTERS]
    cases = [hidden_tenth("airquality", seed) for seed in range(20)]
    print_heading("", "Mean RMSE", "Ours over it")
    errors = {}
    for side in sides:
        answers = [run_once(side, paths).answer for paths in cases]
        mean = np.mean(list(map(hidden_rmse, cases, answers)))
        if "rmse" not in answers[0]:
            errors[side.package] = mean
            continue
        errors["softImpute, its best penalty"] = np.mean([a["rmse"] for a in answers], axis=0).min()
        errors["softImpute, a penalty picked on each seed's hidden cells"] = mean
    for name, error in errors.items():
        print_line(name, f"{error:.3f}", f"{errors[sides[0].package] / error:.3f}")


def scikit_learn_sparse_pca(path, alpha, *_):
    from sklearn.decomposition import SparsePCA

    matrix, model = np.load(path), SparsePCA(N_COMPONENTS, alpha=float(alpha), random_state=0)
    return lambda: {"loadings": model.fit(matrix).components_.T}


def our_sparse_pca(path, _, *counts):
    import lacunar as lc

    matrix = np.load(path)
    model = lc.SparsePCA(n_components=len(counts), n_nonzero=list(map(int, counts)))
    return lambda: {"loadings": model.fit(matrix).loadings_.to_numpy()}


def adjusted_share(matrix, answer):
    """Return the adjusted variance, with the components in the order that suits it."""
    centred = matrix - matrix.mean(axis=0)
    scores = centred @ answer["loadings"]
    orders = np.arange(scores.shape[1]), np.argsort(-scores.var(axis=0))
    added = (np.sum(np.diag(np.linalg.qr(scores[:, order], mode="r")) ** 2) for order in orders)
    return max(added) / np.sum(centred**2)


@job("sparse-pca")
def sparse_pca():
    """Five components of 2,246 news stories by 500 words, as sparse as scikit-learn's."""

    def write(path):
        import scipy.io

        counts = scipy.io.mmread(tables.real("associated-press/ap.mtx")).tocsc()
        commonest = np.argsort(-np.diff(counts.indptr), kind="stable")[:500]
        np.save(path, np.log1p(counts[:, commonest].toarray()))

    arguments = [path := tables.cached("stories.npy", write), 2]
    peer = Side("scikit-learn", scikit_learn_sparse_pca, "python", warm=False)
    loadings = run_once(peer, arguments).answer["loadings"]
    counts = np.count_nonzero(loadings, axis=0)[np.argsort(-(np.load(path) @ loadings).var(axis=0))]
    print(f"Non-zeros: {', '.join(map(str, counts))}.\n")
    race(
        Side("lacunar", our_sparse_pca),
        [peer],
        [*arguments, *counts],
        judge=partial(adjusted_share, np.load(path)),
        measure="adjusted variance",
        lower_is_better=False,
    )
