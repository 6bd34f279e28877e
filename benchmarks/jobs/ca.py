"""Correspondence analysis, plain and sparse."""

import os
import warnings
from itertools import product

import numpy as np
import scipy.io
import scipy.sparse as sp
from scipy.sparse.linalg import svds

from benchmarks import tables
from benchmarks.harness import ROUNDS, Side, job, print_heading, print_line, race, run_once
from benchmarks.jobs.factors import fresh

SPARSE_TASKS = {
    "Sparse CA, 2 axes, 50 columns each": {"sparse": "columns", "n_nonzero_columns": 50},
    "Sparse CA, 2 axes, both sides by the grid": {},
}


def counts(path):
    import lacunar as lc

    warnings.simplefilter("ignore", lc.DataWarning)  # Real texts have rare words that own an axis.
    is_cached = str(path).endswith(".npz")
    return lc.read(tables.load(path) if is_cached else scipy.io.mmread(path), kind="counts")


def our_ca(path, n_axes, robust=False):
    import lacunar as lc

    table = counts(path)

    def call():
        ca = lc.CA(n_components=int(n_axes), robust=robust).fit(fresh(table))
        rows, columns = (ca.points(side).principal for side in ("rows", "columns"))
        return {"eigenvalues": ca.eigenvalues_, "rows": rows[:1], "columns": columns[:1]}

    return call


def prince_ca(path, n_axes):
    import pandas as pd
    import prince

    frame = pd.DataFrame(scipy.io.mmread(path).toarray())
    model = prince.CA(n_components=int(n_axes), random_state=0)
    return lambda: {"eigenvalues": model.fit(frame).eigenvalues_}


def newsgroups():
    def write(path):
        parts = (tables.real(f"20newsgroups/{part}_bow.npz") for part in ("train", "test"))
        scipy.io.mmwrite(path, sp.vstack([sp.load_npz(part) for part in parts]))

    return tables.cached("20newsgroups.mtx", write)


@job("ca")
def ca():
    """CA of 20 Newsgroups, 10 axes."""
    path, n_axes = newsgroups(), 10
    matrix = sp.csr_array(scipy.io.mmread(path), dtype=float)
    scaled = matrix / np.sqrt(matrix.sum(axis=1))[:, None] / np.sqrt(matrix.sum(axis=0))
    exact = np.sort(svds(scaled, n_axes + 1, return_singular_vectors=False))[-2::-1] ** 2

    def error(answer):
        return max(np.abs(answer["eigenvalues"] / exact - 1).max(), 1e-10)  # Below that, a tie.

    peers = [Side("irlba", "irlba_ca.R", "r"), Side("prince", prince_ca, "python", warm=False)]
    race(Side("lacunar", our_ca), peers, (path, n_axes), judge=error, measure="eigenvalue error")


def our_robust_ca(path, n_axes):
    return our_ca(path, n_axes, robust=True)


@job("robust-ca")
def robust_ca():
    """The time of robust CA over that of plain CA."""
    print_heading("", "Axes", "Plain, seconds", "Robust, seconds", "Ratio")
    paths = {
        "20 Newsgroups": newsgroups(),
        "Associated Press": tables.real("associated-press/ap.mtx"),
    }
    for (name, path), n_axes in product(paths.items(), (2, 10)):
        sides = Side("lacunar", our_ca), Side("lacunar", our_robust_ca)
        times = np.array(
            [[run_once(side, (path, n_axes)).seconds for side in sides] for _ in range(ROUNDS)]
        )
        seconds = (f"{median:.3g}" for median in np.median(times, axis=0))
        print_line(name, n_axes, *seconds, f"{np.median(times[:, 1] / times[:, 0]):.2f}")


def our_sparse_ca(path, n_axes, bound):
    import lacunar as lc

    table = counts(path)
    model = lc.SparseCA(
        n_components=int(n_axes),
        sparse="columns",
        column_bound=float(bound),
        start="leading",
        deflation="hotelling",  # PMA's.
    )
    return lambda: {"values": model.fit(fresh(table)).singular_values_}


@job("sparse-ca")
def sparse_ca():
    """Sparse CA of the Associated Press articles: 2 axes, column bound 5, one start."""
    race(
        Side("lacunar", our_sparse_ca),
        [Side("PMA", "pma.R", "r-pma")],
        (tables.real("associated-press/ap.mtx"), 2, 5),
        judge=lambda answer: float(np.sum(answer["values"])),
        measure="sum of d",
        lower_is_better=False,
        slack=1e-6,  # PMA meets its bound to this.
    )


def synthetic_texts(n_rows, n_columns, n_cells, n_topics=12):
    """Make word counts: each document draws half its words from one topic, and half from all."""
    random = np.random.default_rng(0)
    popularity = np.cumsum(1 / (np.arange(n_columns) + n_columns / 200))
    topics = np.array([random.permutation(n_columns) for _ in range(n_topics + 1)], np.int32)
    purity = np.linspace(0.7, 0.35, n_topics)
    length, parts = round(1.012 * n_cells / n_rows), []  # Some draws repeat a word.
    for size in np.diff(np.linspace(0, n_rows, 21).astype(int)):
        topic = random.integers(n_topics, size=(size, 1))
        source = np.where(random.random((size, length)) < purity[topic], topic, n_topics)
        ranks = np.searchsorted(popularity, popularity[-1] * random.random((size, length)))
        indptr = np.arange(size + 1, dtype=np.int32) * length
        values = np.ones(size * length, np.float32)
        part = sp.csr_array((values, topics[source, ranks].ravel(), indptr), (size, n_columns))
        part.sum_duplicates()
        parts.append(part)
    return sp.vstack(parts, format="csr")


def our_large_task(path, task):
    import lacunar as lc

    table = counts(path)
    model = lc.SparseCA(**SPARSE_TASKS[task]) if task in SPARSE_TASKS else lc.CA(n_components=10)
    corner = table.restricted(np.arange(table.shape[0]) < 5000, np.ones(table.shape[1], bool))
    model.fit(corner)  # Load the kernels.
    return lambda: {"shares": model.fit(table).explained_inertia_}


@job("ca-large", on_request=True)
def large():
    """A synthetic table of 1,000,000 x 100,000, with 50 million cells. SHRINK=10 tries a tenth."""
    shrink = int(os.getenv("SHRINK", "1"))
    sizes = [n // shrink for n in (1_000_000, 100_000, 50_000_000)]
    path = tables.cached_matrix(f"texts-{sizes[0]}", lambda: synthetic_texts(*sizes))
    n_cells = tables.load(path).nnz
    print(f"{sizes[0]:,} x {sizes[1]:,}, {n_cells:,} cells.\n")
    print_heading("", "Seconds", "Peak MB", "Bytes added a cell", "Share of axis 1")
    for task in "CA, 10 axes", *SPARSE_TASKS:
        run = run_once(Side("lacunar", our_large_task, warm=False), (path, task))
        memory = f"{run.peak / 1e6:,.0f}", f"{run.added / n_cells:.1f}"
        print_line(task, f"{run.seconds:.3g}", *memory, f"{100 * run.answer['shares'][0]:.2g}%")
