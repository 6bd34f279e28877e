"""Soft-Impute, implicit ALS and top-n lists."""

import warnings
from functools import partial

import numpy as np
import scipy.io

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

RANK, SWEEPS, PENALTY, CONFIDENCE = 64, 10, 100.0, 4.0
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def our_soft_impute(path, penalty, rank, tol="auto"):
    import lacunar as lc

    warnings.simplefilter("ignore", lc.ConvergenceWarning)  # The cap binds, for R too.
    matrix = scipy.io.mmread(path).tocsr()
    table = lc.read(matrix, kind="ratings")

    def answer(model):
        cells = matrix.tocoo()
        errors = cells.data - model.predict(cells.row, cells.col, clip=False)
        return {"objective": errors @ errors / 2 + float(penalty) * model.singular_values_.sum()}

    model = lc.SoftImpute(penalty=float(penalty), n_components=int(rank), center=False)
    model.tol = tol if tol == "auto" else float(tol)
    return lambda: partial(answer, model.fit(fresh(table)))


def centred(name):
    """Return a Matrix Market file of some ratings less their mean."""

    def write(path):
        import lacunar as lc

        matrix = lc.read(tables.real(name)).to_scipy().astype(float)
        matrix.data -= matrix.data.mean()
        scipy.io.mmwrite(path, matrix)

    return tables.cached(f"{name.split('/')[0]}-centred.mtx", write)


@job("soft-impute")
def soft_impute():
    """MovieLens 1M with penalty 20 and rank 60, and ml-latest-small with 10 and 40."""
    peer, ours = Side("softImpute", "soft_impute.R", "r"), Side("lacunar", our_soft_impute)
    for name, *setting in ("ml-1m/ratings.dat.gz", 20, 60), ("ml-latest-small/ratings.csv", 10, 40):
        arguments = centred(name), *setting
        race(ours, [peer], arguments, judge=lambda a: float(a["objective"]), measure="objective")
        run = run_once(ours, [*arguments, 1e-3])  # The default goes well past R's objective.
        print(f"\nWith tol=1e-3: {run.seconds:.3g} s, to {float(run.answer['objective']):,.0f}.\n")


def implicit_model():
    import lacunar as lc

    return lc.ImplicitALS(
        n_components=RANK, penalty=PENALTY, confidence=CONFIDENCE, max_iter=SWEEPS, tol=0
    )


def our_implicit_als(path):
    import lacunar as lc

    table = lc.read(tables.ones(path), kind="counts")

    def call():
        model = implicit_model().fit(fresh(table))
        return {"users": model.row_factors_, "items": model.column_factors_}

    return call


def irspack_als(path):
    from irspack import IALSRecommender

    matrix = tables.ones(path)

    def call():
        # Its objective is ours over CONFIDENCE: absent cells weigh alpha0, stored ones 1 more.
        model = IALSRecommender(
            matrix,
            n_components=RANK,
            alpha0=1 / CONFIDENCE,
            reg=PENALTY / CONFIDENCE,
            nu=0,
            loss_type="ORIGINAL",
            train_epochs=SWEEPS,
            n_threads=N_THREADS,
        ).learn()
        return {"users": model.get_user_embedding(), "items": model.get_item_embedding()}

    return call


def implicit_package_model():
    from implicit.cpu.als import AlternatingLeastSquares

    return AlternatingLeastSquares(
        RANK, PENALTY, 1 + CONFIDENCE, iterations=SWEEPS, num_threads=N_THREADS, random_state=0
    )


def implicit_als(path):
    matrix = tables.ones(path)

    def call():
        model = implicit_package_model()
        model.fit(matrix, show_progress=False)
        return {"users": model.user_factors, "items": model.item_factors}

    return call


def implicit_loss(matrix, answer, penalty=PENALTY):
    users, items = answer["users"].astype(float), answer["items"].astype(float)
    scores = tables.low_rank_values(matrix, users, items)
    stored = (1 + CONFIDENCE) * np.sum((1 - scores) ** 2) - scores @ scores
    everywhere = np.sum((users.T @ users) * (items.T @ items))
    return stored + everywhere + penalty * (np.sum(users**2) + np.sum(items**2))


@job("implicit-als")
def implicit_als_job():
    """10 million cells, 64 factors, 10 sweeps."""
    matrix = tables.ones(path := tables.ten_million())
    peers = [
        Side("irspack", irspack_als, "python", warm=False),
        Side("implicit", implicit_als, "python", warm=False, variables=ONE_BLAS_THREAD),
    ]
    ours = Side("lacunar", our_implicit_als)
    runs = race(ours, peers, [path], judge=partial(implicit_loss, matrix), measure="loss")
    report_memory(runs[-1], matrix.nnz)


def our_top_ten(path, model_path, factors_path):
    import lacunar as lc

    model = lc.load(model_path)

    def call():
        model._forget_caches()  # Packing the items is part of the job.
        lists = model.recommend(n=10)
        return lambda: {"items": lists["item"].to_numpy().reshape(-1, 10)}

    return call


def implicit_top_ten(path, model_path, factors_path):
    matrix, model, factors = tables.ones(path), implicit_package_model(), np.load(factors_path)
    model.user_factors, model.item_factors = factors["users"], factors["items"]
    return lambda: {"items": model.recommend(np.arange(matrix.shape[0]), matrix, N=10)[0]}


@job("top-10")
def top_ten():
    """The 10 best unseen items for each of 70,000 users, from the same 64 factors."""
    import lacunar as lc

    matrix = tables.ones(path := tables.ten_million())
    model = implicit_model().fit(lc.read(matrix, kind="counts"))
    users, items = model.row_factors_, model.column_factors_
    model.save(model_path := tables.CACHE / "top-10.lacunar")
    np.savez(factors_path := tables.CACHE / "top-10.npz", users=users, items=items)

    def mean_score(answer):
        return np.einsum("uf,unf->un", users, items[answer["items"]], dtype=float).mean()

    race(
        Side("lacunar", our_top_ten),
        [Side("implicit", implicit_top_ten, "python", variables=ONE_BLAS_THREAD)],
        [path, model_path, factors_path],
        judge=mean_score,
        measure="mean score",
        lower_is_better=False,
        slack=1e-7,
    )


def default_fit(path, name):
    import lacunar as lc

    matrix = tables.load(path)
    getattr(lc, name)().fit(lc.read(matrix[:2000], kind="ratings"))
    table = lc.read(matrix, kind="ratings")
    del matrix
    return lambda: {"summary": getattr(lc, name)().fit(table).summary()}


def report_default_fits(path):
    n_cells = tables.load(path).nnz
    print_heading(f"{n_cells:,} ratings", "Seconds", "Peak MB", "Bytes added a cell", "Result")
    for name in "ImplicitALS", "SoftImpute":
        run = run_once(Side("lacunar", default_fit, warm=False), [path, name])
        figures = f"{run.seconds:.1f}", f"{run.peak / 1e6:,.0f}", f"{run.added / n_cells:.1f}"
        print_line(name, *figures, run.answer["summary"])


@job("defaults-10m")
def defaults_ten_million():
    """Fits with no options, the choice of penalty included."""
    report_default_fits(tables.ten_million())


@job("defaults-100m", on_request=True)
def defaults_hundred_million():
    """The same on ten times the cells."""
    report_default_fits(tables.hundred_million())
