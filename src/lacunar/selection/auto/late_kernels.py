"""Run as a program, with a kind and a size: cache the kernels that `Auto` reaches last."""

import gc
import sys

import numpy as np

from lacunar.compute.ranking.top_n import ItemIndex, top_of_scores
from lacunar.compute.sparse.cells import Cells
from lacunar.data.table import Kind
from lacunar.io.read import read
from lacunar.models.factor.als import ALS
from lacunar.models.factor.bayesian_mf import BayesianMF
from lacunar.models.knn.item_knn import ItemKNN


def compile_late_kernels(kind: Kind, is_small: bool) -> None:
    """Rank, and fit the last candidates to a made-up table.

    A small one has kernels of its own, in float64.
    """
    one, request = np.ones((1, 1), np.float32), (1, Cells.empty(1, 1), np.ones(1, np.bool_))
    ItemIndex(one, np.zeros(1), 1.0).top(one, *request)
    top_of_scores(one, *request)
    side = 40 if is_small else 300
    values = np.random.default_rng(0).choice([np.nan, 1, 5], (side, side))
    table = read(values if kind == "ratings" else np.nan_to_num(values), kind=kind)
    for model in (BayesianMF(max_iter=2), ALS()) if kind == "ratings" else (ItemKNN(),):
        model.set_params(n_threads=1).fit(table).predict_at(*np.zeros((2, 1), np.int32))


if __name__ == "__main__":
    gc.disable()  # Compiling makes many lasting objects, and this process is short-lived.
    compile_late_kernels("ratings" if "ratings" in sys.argv else "counts", "small" in sys.argv)
