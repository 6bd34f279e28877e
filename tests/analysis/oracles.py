"""Plain dense versions of the mathematics, and tables to try them on."""

import numpy as np
import pandas as pd
import scipy.sparse as sp


def frame_of(given):
    return pd.DataFrame(given["counts"], given["rows"], given["columns"], dtype=float).fillna(0)


def residuals(counts):
    shares = np.asarray(counts, float) / np.sum(np.asarray(counts, float))
    expected = np.outer(shares.sum(1), shares.sum(0))
    return (shares - expected) / np.sqrt(expected)


def signs(ours, theirs):
    """One sign for each axis, to be applied to every result on that axis."""
    return np.sign(np.sum(np.asarray(ours) * np.asarray(theirs), axis=0))


def soft(z, threshold):
    w = np.sign(z) * np.maximum(np.abs(z) - threshold, 0)
    return w / np.linalg.norm(w)


def bisect(z, bound):
    if np.abs(soft(z, 0)).sum() <= bound:
        return soft(z, 0)
    low, high = 0, np.abs(z).max()
    for _ in range(55):
        middle = (low + high) / 2
        low, high = (middle, high) if np.abs(soft(z, middle)).sum() > bound else (low, middle)
    return soft(z, low)


def keep(z, count):
    return soft(z, np.sort(np.abs(z))[-count - 1] if count < len(z) else 0)


def alternate(y, q, on_rows, on_columns):
    for _ in range(5000):
        p = on_rows(y @ q)
        previous, q = q, on_columns(y.T @ p)
        if np.linalg.norm(q - previous) < 1e-11:
            break
    return p, p @ y @ q, q


def topics(n_rows, n_columns, length, seed=0):
    """Counts with a few strong axes, no empty row or column, and no two equal scores."""
    random = np.random.default_rng(seed)
    profiles = random.gamma(0.6, size=(4, n_columns)) + 0.05
    mixtures = random.dirichlet([0.5, 0.4, 0.3, 0.2], n_rows)
    means = mixtures @ (profiles / profiles.sum(1, keepdims=True)) * length
    counts = random.poisson(means * random.uniform(0.5, 2, (n_rows, 1)))
    return counts[counts.any(1)][:, counts.any(0)]


def scattered(n, n_cells, seed=0):
    random = np.random.default_rng(seed)
    places = random.integers(n, size=(2, n_cells))
    return sp.coo_array((random.integers(1, 5, n_cells), tuple(places)), (n, n)).tocsr()
