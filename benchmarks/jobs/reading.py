"""From a CSV of ratings to a sparse matrix with labels."""

from statistics import median

import numpy as np

from benchmarks import tables
from benchmarks.harness import ROUNDS, Side, job, race, report_memory, run_once


def ratings_file(name, matrix_file, *, text_ids=False):
    """Write a matrix as lines of user, item, rating and time, in the order of a log: shuffled."""

    def write(path):
        import pyarrow as pa
        import pyarrow.csv

        cells, random = tables.load(matrix_file()).tocoo(), np.random.default_rng(0)
        order = random.permutation(cells.nnz)
        ids = [pa.array(np.arange(1, length + 1)) for length in cells.shape]
        if text_ids:
            ids = [pa.array(f"A{n:09X}" for n in random.choice(16**9, len(i), False)) for i in ids]
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        with path.open("wb") as stream:
            stream.write(b"userId,movieId,rating,timestamp\n")
            for part in np.array_split(order, 50):
                fields = {
                    "user": ids[0].take(cells.row[part]),
                    "item": ids[1].take(cells.col[part]),
                    "rating": cells.data[part] - random.integers(0, 2, len(part)) / 2,
                    "time": random.integers(800_000_000, 1_600_000_000, len(part)),
                }
                pyarrow.csv.write_csv(pa.table(fields), stream, options)

    return tables.cached(f"{name}.csv", write)


def our_read(path):
    import lacunar as lc

    def call():
        cells = lc.read(path).cells
        return lambda: {"sum": cells.values.sum(dtype=float), "cells": cells.size}

    return call


def pandas_read(path):
    import pandas as pd
    import scipy.sparse as sp

    def call():
        frame = pd.read_csv(path)
        (rows, _), (columns, _) = pd.factorize(frame["userId"]), pd.factorize(frame["movieId"])
        matrix = sp.csr_array((frame["rating"], (rows, columns)))
        return lambda: {"sum": matrix.data.sum(), "cells": matrix.nnz}

    return call


OURS, PANDAS = Side("lacunar", our_read), Side("pandas", pandas_read)


def race_pandas(path):
    runs = race(OURS, [PANDAS], [path], judge=lambda a: float(a["sum"]), measure="sum of values")
    report_memory(runs[-1], int(runs[-1].answer["cells"]))


@job("reading")
def reading():
    """10 million shuffled lines with whole-number ids."""
    race_pandas(ratings_file("10m", tables.ten_million))


@job("reading-text-ids")
def reading_text_ids():
    """10 million shuffled lines with ids of ten letters and digits."""
    race_pandas(ratings_file("10m-text", tables.ten_million, text_ids=True))


@job("reading-100m", on_request=True)
def reading_hundred_million():
    """100 million shuffled lines, against 10 million."""
    files = ratings_file("10m", tables.ten_million), ratings_file("100m", tables.hundred_million)
    small, large = ([run_once(OURS, [path]) for _ in range(ROUNDS)] for path in files)
    before, after = (median(run.seconds for run in runs) for runs in (small, large))
    print(f"{after:.3g} s against {before:.3g} s: {after / before:.1f} times as long.")
    report_memory(large[-1], int(large[-1].answer["cells"]))
