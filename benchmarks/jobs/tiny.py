"""The races again, on inputs so small that only overheads count."""

from dataclasses import replace

import numpy as np
import scipy.io

from benchmarks import tables
from benchmarks.harness import Side, job, print_heading, print_line, run_once
from benchmarks.jobs import accurate_models as models
from benchmarks.jobs import ca, factorization, factors, neighbours, reading

N_USERS, N_ITEMS, N_CELLS = 150, 110, 3000


def races():
    """Yield each race's name, our function, its fastest peer, and their arguments."""
    import lacunar as lc

    path = tables.cached_matrix("tiny", lambda: tables.synthetic_ratings(N_USERS, N_ITEMS, N_CELLS))
    matrix = tables.load(path)
    matrix = matrix[:, matrix.getnnz(axis=0) > 0]
    centred = matrix.astype(float)
    centred.data -= centred.data.mean()
    counts, ratings = (
        tables.cached(f"tiny-{name}.mtx", lambda out, m=m: scipy.io.mmwrite(out, m))
        for name, m in (("counts", matrix), ("centred", centred))
    )
    array = tables.cached("tiny.npy", lambda out: np.save(out, matrix.toarray().astype(float)))
    model = factors.implicit_model().fit(lc.read(tables.ones(path), kind="counts"))
    fitted = tables.CACHE / "tiny.lacunar", tables.CACHE / "tiny-factors.npz"
    model.save(fitted[0])
    np.savez(fitted[1], users=model.row_factors_, items=model.column_factors_)

    def python(package, run, **variables):
        return Side(package, run, "python", variables=variables)

    one_thread, nmf = (
        factors.ONE_BLAS_THREAD,
        python("scikit-learn", factorization.scikit_learn_nmf),
    )
    yield (
        "soft-impute",
        factors.our_soft_impute,
        Side("softImpute", "soft_impute.R", "r"),
        [ratings, 6, 60],
    )
    yield "implicit-als", factors.our_implicit_als, python("irspack", factors.irspack_als), [path]
    yield (
        "top-10",
        factors.our_top_ten,
        python("implicit", factors.implicit_top_ten, **one_thread),
        [path, *fitted],
    )
    yield "als", models.our_als, python("cmfrec", models.cmfrec_als, **one_thread), [path, path]
    yield (
        "bayesian-mf",
        models.our_bayesian,
        python("myfm", models.myfm_bayesian, TQDM_DISABLE="1"),
        [path, path],
    )
    yield "ease", models.our_ease, python("irspack", models.irspack_ease), [path]
    yield (
        "item-cosine",
        neighbours.our_cosine,
        python("similaripy", neighbours.similaripy_cosine),
        [path],
    )
    for side in "items", "users":
        yield (
            f"pearson-{side}",
            neighbours.our_pearson,
            python("scikit-surprise", neighbours.surprise_pearson),
            [path, path, side],
        )
    yield "nmf", factorization.our_nmf, nmf, [path, "frobenius", "cd", 50]
    yield "nmf-kl", factorization.our_nmf, nmf, [path, "kl", "mu", 10]
    yield "nmf-dense", factorization.our_nmf, nmf, [array, "frobenius", "cd", 200]
    yield "ca", ca.our_ca, Side("irlba", "irlba_ca.R", "r"), [counts, 10]
    yield "sparse-ca", ca.our_sparse_ca, Side("PMA", "pma.R", "r-pma"), [counts, 2, 3]
    yield (
        "sparse-pca",
        factorization.our_sparse_pca,
        python("scikit-learn", factorization.scikit_learn_sparse_pca),
        [array, 2, *[20] * 5],
    )
    yield (
        "complete, in Python",
        our_imputer,
        factorization.IMPUTERS[0],
        factorization.hidden_tenth("airquality", 0),
    )
    yield "reading", reading.our_read, reading.PANDAS, [reading.ratings_file("tiny", lambda: path)]


def our_imputer(path, _):
    import lacunar as lc

    matrix = factorization.read_matrix(path)
    return lambda: {"filled": lc.Imputer().fit_transform(matrix)}


@job("tiny")
def tiny():
    """150 x 110 with 3,000 cells, or 153 x 6 for completion: the best of five warm calls."""
    print_heading("Job", "Milliseconds", "Peer", "Its milliseconds", "Ratio")
    for name, run, peer, arguments in races():
        ours, theirs = (
            1000
            * run_once(
                replace(s, warm=True, variables=s.variables | {"REPEATS": "5"}), arguments
            ).seconds
            for s in (Side("lacunar", run), peer)
        )
        print_line(name, f"{ours:.3g}", peer.package, f"{theirs:.3g}", f"{theirs / ours:.1f}x")
