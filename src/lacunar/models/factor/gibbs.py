"""The Gibbs sampler of Bayesian matrix factorisation, on ratings in units of their spread.

A row's or column's vector is its factors followed by its bias.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg import dense
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import truncated_svd
from lacunar.compute.row_solvers.posterior import ROW_COST, Draws, squared_error
from lacunar.compute.simd import aligned_zeros, padded
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.weighted_rows import add_dense_rows

# The Normal-Wishart prior is that of Salakhutdinov and Mnih (2008). Its numbers, the features'
# exponents and the chain's start are judgements, which no benchmark job chose.
_N_FEATURES = 48  # More describe a history better, and cost time in every sweep.
_PRIOR_SCATTER = 0.3  # Less lets unused factors shrink further, and makes them slower to form.
_SETTLING_SWEEPS = 5  # For so long the noise is capped, which favours fitting over shrinking.
# The noise soon moves little, and drawing it costs a pass over the cells. A judgement.
_EARLY_SWEEPS, _SWEEPS_A_NOISE = 20, 3


class Prior(NamedTuple):
    """Vectors are Gaussian with this `precision`, around `[1, features] @ loadings`."""

    precision: Floats
    loadings: Floats


class Draw(NamedTuple):
    """The columns' vectors, both sides' priors, and the variance of a rating's error."""

    columns: Floats
    row_prior: Prior
    column_prior: Prior
    noise: float


def feature_basis(cells: Cells, seed: int) -> Floats:
    """Return the leading directions in which rows differ by which columns they have."""
    ones = cells.apply(lambda values: np.ones(len(values), np.float32))
    scales = [np.maximum(side.counts, 1.0) for side in (cells, cells.T)]
    matrix = SparsePlusLowRank(ones, row_scale=scales[0] ** -0.5, column_scale=scales[1] ** -0.25)
    rank = min(_N_FEATURES, min(cells.shape) // 8 + 1)
    _, values, right = truncated_svd(matrix, rank, tol=0.02, dtype=np.float32, seed=seed)
    scale = np.sqrt(cells.shape[0]) / values[min(1, rank - 1)].clip(values[0] / 10)
    return np.ascontiguousarray(right * scales[1][:, None] ** -0.25 * scale, np.float32)


def features_of(cells: Cells, basis: Floats) -> Floats:
    """Return each row's place along `basis` and the log of its length, or with no basis nothing."""
    if not basis.shape[1]:
        return np.empty((cells.shape[0], 0), np.float32)
    lengths = np.maximum(cells.counts, 1.0)[:, None]
    places = np.zeros((len(lengths), basis.shape[1]), np.float32)
    add_dense_rows(cells.apply(np.ones_like), basis, places)
    return np.concatenate([places / np.sqrt(lengths), np.log(lengths) - 3], 1, dtype=np.float32)


def as_regressors(vectors: Floats, size: int) -> tuple[Floats, Floats]:
    """Return vectors as the other side sees them: a 1 in place of the bias, and the biases."""
    shape = vectors.shape[:-1]
    regressors = aligned_zeros(math.prod(shape), size, np.float32)
    regressors = regressors.reshape(*shape, regressors.shape[1])
    regressors[..., :size] = vectors[..., :size]
    biases = regressors[..., size - 1].copy()
    regressors[..., size - 1] = 1
    return regressors, biases


def in_error_units(prior: Prior, noise: float, width: int) -> tuple[Floats, Floats]:
    """Return the precision and the loadings of the pulls, as `posterior` takes them."""
    size = len(prior.precision)
    precision = aligned_zeros(width, width, np.float32)
    precision[:size, :size] = prior.precision * noise
    return precision, padded(prior.loadings @ prior.precision * noise, np.float32)


@dataclass
class _Side:
    cells: Cells
    features: Floats
    vectors: Floats
    shrinkage: float = 10.0

    def __post_init__(self) -> None:
        self.cells = self.cells.reblocked(row_cost=ROW_COST)
        self.active = np.flatnonzero(self.cells.counts)
        self.design = np.pad(self.features[self.active], [(0, 0), (1, 0)], constant_values=1)
        self.gram = dense.cross(self.design, self.design)

    def draw_prior(self, size: int, random: np.random.Generator) -> Prior:
        """Draw from the conjugate posterior: Wishart precision, matrix-normal loadings."""
        (n_rows, n_loadings), vectors = self.design.shape, self.vectors
        vectors = vectors if n_rows == len(vectors) else vectors.take(self.active, 0)
        root = np.linalg.cholesky(self.gram + np.diag([2.0] + [self.shrinkage] * (n_loadings - 1)))
        unroot = np.linalg.inv(root)
        half = unroot @ dense.cross(self.design, vectors)[:, :size]
        scatter = dense.cross(vectors, vectors)[:size, :size] - half.T @ half
        spread = np.linalg.cholesky(scatter + _PRIOR_SCATTER * np.eye(size))
        bartlett = np.tril(random.standard_normal((size, size)), -1)
        bartlett[np.diag_indices(size)] = np.sqrt(random.chisquare(size + n_rows - np.arange(size)))
        factor = np.linalg.solve(spread.T, bartlett)
        noise = np.linalg.solve(factor.T, random.standard_normal((size, n_loadings))).T
        loadings = unroot.T @ (half + noise)
        size_of_loadings = np.sum((loadings[1:] @ factor) ** 2)
        self.shrinkage = random.gamma(1 + loadings[1:].size / 2, 1 / (0.01 + size_of_loadings / 2))
        return Prior(factor @ factor.T, loadings)

    def draw(
        self, others: tuple[Floats, Floats], prior: Prior, noise: float, random: np.random.Generator
    ) -> None:
        """Draw every vector, given the other side's `as_regressors`."""
        size = len(prior.precision)
        precision, loadings = in_error_units(prior, noise, self.vectors.shape[1])
        given = Draws(others[0][None], others[1][None], precision[None], loadings[None], size)
        self.vectors = given.sample(self.cells, self.features, noise, random)


def sample(
    cells: Cells,
    rank: int,
    features: tuple[Floats, Floats],
    random: np.random.Generator,
    start: tuple[Floats, Prior, float] | None = None,
) -> Iterator[Draw]:
    """Yield the state after each sweep, without end.

    It may `start` from another chain's columns, rows' prior and noise.
    """
    size = rank + 1
    rows, columns = (
        _Side(side, own, padded(0.1 * random.standard_normal((side.shape[0], size), np.float32)))
        for side, own in zip((cells, cells.T), features, strict=True)
    )
    noise, sweep = 0.7, 0
    if start is not None:
        columns.vectors, noise, sweep = padded(start[0], np.float32), start[2], _SETTLING_SWEEPS
        rows.draw(as_regressors(columns.vectors, size), start[1], noise, random)
    while True:
        row_prior, column_prior = (side.draw_prior(size, random) for side in (rows, columns))
        rows.draw(as_regressors(columns.vectors, size), row_prior, noise, random)
        columns.draw(others := as_regressors(rows.vectors, size), column_prior, noise, random)
        if sweep <= _EARLY_SWEEPS or sweep % _SWEEPS_A_NOISE == 0:
            squares = squared_error(columns.cells, *others, columns.vectors)
            drawn = (1 + squares) / 2 / random.gamma(1 + cells.size / 2)
        # From a cold start, too large an error would shrink the factors before they have formed.
        noise, sweep = min(drawn, 0.5) if sweep < _SETTLING_SWEEPS else drawn, sweep + 1
        yield Draw(columns.vectors, row_prior, column_prior, float(drawn))
