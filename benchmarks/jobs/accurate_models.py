"""ALS, Bayesian MF and EASE."""

import numpy as np

from benchmarks import tables
from benchmarks.harness import N_THREADS, Side, fresh, job, race

EASE_PENALTY = 500.0


def our_ratings(model, train_path, test_path):
    import lacunar as lc

    table, test = lc.read(tables.load(train_path), kind="ratings"), tables.load(test_path).tocoo()

    def call():
        model.fit(fresh(table))
        return lambda: {"predicted": model.predict(test.row, test.col)}

    return call


def our_als(train_path, test_path):
    import lacunar as lc

    return our_ratings(lc.ALS(n_components=32, penalty=1.0), train_path, test_path)


def cmfrec_als(train_path, test_path):
    from cmfrec import CMF

    train, test = tables.load(train_path).tocoo(), tables.load(test_path).tocoo()

    def call():
        model = CMF(k=32, lambda_=0.06, scale_lam=True, nthreads=N_THREADS, verbose=False).fit(
            train
        )
        return lambda: {
            "predicted": np.nan_to_num(model.predict(test.row, test.col), nan=3.58).clip(1, 5)
        }

    return call


@job("als")
def als():
    """32 factors on 80% of MovieLens 1M, each side with a given penalty."""
    paths = tables.movielens_split()
    peer = Side("cmfrec", cmfrec_als, "python", variables={"OPENBLAS_NUM_THREADS": "1"})
    race(Side("lacunar", our_als), [peer], paths, judge=tables.rmse_on(paths[1]), measure="RMSE")


def our_bayesian(train_path, test_path):
    import lacunar as lc

    return our_ratings(lc.BayesianMF(n_components=31, max_iter=80), train_path, test_path)


def myfm_bayesian(train_path, test_path):
    import scipy.sparse as sp
    from myfm import MyFMRegressor

    train, test = tables.load(train_path).tocoo(), tables.load(test_path).tocoo()

    def design(cells):
        indices = np.column_stack([cells.row, train.shape[0] + cells.col]).ravel()
        arrays = np.ones(len(indices)), indices, 2 * np.arange(cells.nnz + 1)
        return sp.csr_matrix(arrays, (cells.nnz, sum(train.shape)))

    x = design(train)

    def call():
        model = MyFMRegressor(rank=31, random_seed=0)
        model.fit(x, train.data, n_iter=80, n_kept_samples=64, group_shapes=list(train.shape))
        return lambda: {"predicted": model.predict(design(test)).clip(1, 5)}

    return call


@job("bayesian-mf")
def bayesian_mf():
    """Rank 31 and 80 sweeps on 80% of MovieLens 1M."""
    paths = tables.movielens_split()
    peer = Side("myfm", myfm_bayesian, "python", warm=False, variables={"TQDM_DISABLE": "1"})
    race(
        Side("lacunar", our_bayesian), [peer], paths, judge=tables.rmse_on(paths[1]), measure="RMSE"
    )


def our_ease(path):
    import lacunar as lc

    table, model = lc.read(tables.ones(path), kind="counts"), lc.EASE(penalty=EASE_PENALTY)

    def call():
        model.fit(fresh(table))
        users, items = np.indices((100, table.shape[1])).reshape(2, -1)
        return lambda: {"scores": model.predict(users, items).reshape(100, -1)}

    return call


def irspack_ease(path):
    from irspack import DenseSLIMRecommender

    matrix = tables.ones(path)

    def call():
        model = DenseSLIMRecommender(matrix, reg=EASE_PENALTY).learn()
        return lambda: {"scores": model.get_score(np.arange(100))}

    return call


def ease_on(path):
    rows = tables.ones(path)[:100].toarray()
    race(
        Side("lacunar", our_ease),
        [Side("irspack", irspack_ease, "python", warm=False)],
        [path],
        judge=lambda answer: float(np.sum((answer["scores"] - rows) ** 2, dtype=float)),
        measure="squared error of 100 rows",
        slack=1e-4,
    )


@job("ease")
def ease():
    """A fit with a given penalty on 80% of MovieLens 1M."""
    ease_on(tables.movielens_split()[0])


@job("ease-10m")
def ease_ten_million():
    """The same on 10 million cells and 10,700 items."""
    ease_on(tables.ten_million())
