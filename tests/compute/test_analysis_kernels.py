"""The loops under the analyses, each against a plain version."""

import numpy as np
import pytest
import scipy.sparse as sp
from analysis.oracles import keep, scattered
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.optimize import minimize_scalar
from scipy.sparse.csgraph import connected_components
from scipy.stats import poisson

import lacunar as lc
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.resample import resample
from lacunar.compute.sparse.connected import connected_blocks
from lacunar.compute.sparse_svd.projection import BOUND, HARD, SOFT, Limit, project
from lacunar.compute.ward import cut, ward

seeds = st.integers(0, 10_000)
with_ties = st.lists(st.integers(-4, 4), min_size=1, max_size=30).filter(any).map(np.array)
without_ties = seeds.map(lambda seed: np.random.default_rng(seed).standard_t(3, seed % 300 + 1))


@settings(max_examples=300)
@given(
    with_ties | without_ties, st.floats(1, 6) | st.integers(1, 9).map(np.sqrt), st.integers(-9, 9)
)
def test_the_projection_is_feasible_and_meets_its_dual(z, bound, power):
    w = project(z * 10.0 ** (20 * power), Limit(BOUND, bound))

    def dual(threshold):
        return np.linalg.norm(np.maximum(np.abs(z) - threshold, 0)) + bound * threshold

    top = np.abs(z).max()
    least = min(
        minimize_scalar(dual, bounds=(0, top), options={"xatol": 1e-12}).fun, dual(0), dual(top)
    )
    assert np.linalg.norm(w) == pytest.approx(1, abs=1e-12)
    assert np.abs(w).sum() <= bound + 1e-9
    assert z @ w == pytest.approx(least, rel=1e-6)


@given(without_ties, st.integers(1, 60))
def test_counts(z, k):
    hard = np.where(np.argsort(np.argsort(-np.abs(z))) < k, z, 0)

    assert_allclose(project(z, Limit(SOFT, k)), keep(z, k), atol=1e-12)
    assert_allclose(project(z, Limit(HARD, k)), hard / np.linalg.norm(hard), atol=1e-12)


def test_ties_at_the_cut():
    z = np.array([2.0, -3, 2, 2 + 1e-15, 1])

    assert np.flatnonzero(project(z, Limit(HARD, 2))).tolist() == [0, 1]
    assert np.flatnonzero(project(z, Limit(SOFT, 2))).tolist() == [1]
    assert np.flatnonzero(project(np.ones(4), Limit(SOFT, 2))).tolist() == [0, 1]
    assert not project(np.zeros(3), Limit(BOUND, 1.5)).any()


@pytest.mark.parametrize("rank", [0, 1, 3, 12])
def test_the_operator_gives_its_products_entries_and_norms(rank, monkeypatch):
    monkeypatch.setattr("lacunar.compute.linalg.operator._QUICK_ANYWAY", 0)
    random = np.random.default_rng(rank)
    cells = sp.random_array((2000, 90), density=0.4, rng=random)
    left, right = random.normal(size=(2000, rank)), random.normal(size=(90, rank))
    a, b = random.random(2000), random.random(90)
    matrix = SparsePlusLowRank(lc.read(cells, kind="counts").cells, left, right, a, b)
    dense = a[:, None] * cells.toarray() * b + left @ right.T
    rows, columns = np.arange(3, 2000, 41, dtype=np.int32), np.arange(1, 90, 7, dtype=np.int32)

    for width in 1, 4, 11:
        x = random.normal(size=(90, width))
        assert_allclose(matrix @ x, dense @ x, atol=1e-11)
        assert_allclose(matrix.gram_product(x), dense.T @ dense @ x, atol=1e-8)
        x[np.arange(90) % 20 > 0] = 0
        assert_allclose(matrix.times_sparse(x), dense @ x, atol=1e-11)
    assert_allclose(matrix.squared_row_norms(), (dense**2).sum(1))
    assert_allclose(matrix.block(rows, columns), dense[np.ix_(rows, columns)], atol=1e-12)
    assert_allclose(matrix.T.gram_of_rows(columns), dense.T[columns] @ dense[:, columns])


@given(seeds, st.integers(2, 400), st.integers(1, 6))
def test_ward_equals_scipy(seed, n, n_axes):
    points = np.random.default_rng(seed).standard_t(2, (n, n_axes))

    assert_allclose(ward(points, np.ones(n)), hierarchy.linkage(points, "ward"), rtol=1e-8)


@given(seeds)
def test_a_weight_acts_as_that_many_copies(seed):
    random = np.random.default_rng(seed)
    points, weights = random.normal(size=(90, 2)), random.integers(1, 9, 90)

    copies = hierarchy.linkage(np.repeat(points, weights, axis=0), "ward")

    assert_allclose(ward(points, weights.astype(float))[:, 2], copies[-89:, 2])


@pytest.mark.parametrize("noise", [0, 2e-16])
def test_ward_survives_duplicates(noise):
    random = np.random.default_rng(0)
    groups = random.integers(5, size=5000)
    points = (1 + groups[:, None]) * (1 + noise * random.normal(size=(5000, 2)))

    linkage = ward(points, random.uniform(0.1, 9, 5000))

    assert hierarchy.is_valid_linkage(linkage)
    assert len(set(zip(cut(linkage, 5), groups, strict=True))) == 5


@pytest.mark.parametrize(("n", "n_cells"), [(50, 40), (60_000, 70_000)])
def test_blocks_equal_scipy(n, n_cells):
    matrix, everything = scattered(n, n_cells), np.ones(n, bool)
    theirs = connected_components(sp.block_array([[None, matrix], [matrix.T, None]]))[1]

    ours = np.concatenate(connected_blocks(lc.read(matrix, kind="counts").cells, *[everything] * 2))

    used = ours >= 0
    assert_array_equal(used, np.concatenate([matrix.sum(1), matrix.sum(0)]) > 0)
    pairs = set(zip(ours[used], theirs[used], strict=True))
    assert len(pairs) == len(set(theirs[used])) == ours.max() + 1


@pytest.mark.parametrize("mean", [1, 7, 50, 51, 4000])
def test_resampled_counts_are_poisson_by_row_and_by_column(mean):
    cells = lc.read(np.full((300, 400), mean), kind="counts").cells

    drawn = resample(cells, np.random.default_rng(mean))

    levels, counts = np.unique(drawn.values, return_counts=True)
    assert_allclose(np.cumsum(counts) / cells.size, poisson.cdf(levels, mean), atol=0.005)
    assert_array_equal(drawn.T.to_scipy().toarray().T, drawn.to_scipy().toarray())
