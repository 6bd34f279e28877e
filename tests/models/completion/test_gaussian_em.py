"""GaussianEM against plain EM in NumPy, and its errors against the truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from samples import cells_of, holed_matrices

import lacunar as lc
from lacunar.compute.linalg.conditional import Gaussian

EMPTY_ROWS = pytest.mark.filterwarnings("ignore:No cell is observed")


def draws(n_rows=300, n_columns=8, share=0.3, seed=0):
    random = np.random.default_rng(seed)
    signal = random.normal(size=(n_rows, 3)) @ random.normal(size=(3, n_columns))
    full = signal + random.normal(0, 0.4, signal.shape)
    hidden = random.random(full.shape) < share
    hidden[:, 0] = False
    return full, np.where(hidden, np.nan, full)


def conditioned(matrix, mean, covariance):
    """Yield each row filled in, its conditional covariance, and its deviance."""
    for row in matrix:
        seen = ~np.isnan(row)
        block, departures = covariance[np.ix_(seen, seen)], (row - mean)[seen]
        slopes = np.linalg.solve(block, covariance[seen])
        deviance = np.linalg.slogdet(block)[1] + departures @ np.linalg.solve(block, departures)
        yield mean + departures @ slopes, covariance - covariance[:, seen] @ slopes, deviance


@given(holed_matrices(max_side=40))
def test_conditioning_matches_numpy(matrix):
    n = matrix.shape[1]
    mixing = np.random.default_rng(n).normal(size=(n, n))
    covariance, cells = mixing @ mixing.T / n + np.eye(n), cells_of(matrix)
    means, spreads, deviances = map(np.array, zip(*conditioned(matrix, 0, covariance), strict=True))
    gaussian = Gaussian.of(covariance)

    sums, squares, deviance = gaussian.moments(cells)

    np.testing.assert_allclose(gaussian.means(cells), means, atol=1e-9)
    np.testing.assert_allclose(gaussian.variances(cells), np.einsum("ijj->ij", spreads), atol=1e-9)
    np.testing.assert_allclose(
        gaussian.variances(cells, slice(1, 3)), np.einsum("ijj->ij", spreads)[:, 1:3], atol=1e-9
    )
    np.testing.assert_allclose(sums, means.sum(axis=0), atol=1e-8)
    np.testing.assert_allclose(squares, means.T @ means + spreads.sum(axis=0), atol=1e-8)
    assert deviance == pytest.approx(deviances.sum())
    for j, surprises in enumerate(gaussian.surprises(cells).T):
        hidden = np.where(np.arange(n) == j, np.nan, matrix)
        expected = np.array([mean[j] for mean, *_ in conditioned(hidden, 0, covariance)])
        np.testing.assert_allclose(surprises, np.nan_to_num(matrix[:, j] - expected), atol=1e-8)


def test_reaches_the_fixed_point_of_plain_em():
    _, holed = draws(60, 5, 0.4)
    mean, prior = np.nanmean(holed, axis=0), np.diag(np.nanvar(holed, axis=0))
    covariance = prior
    for _ in range(150):
        filled, spreads, _ = map(np.array, zip(*conditioned(holed, mean, covariance), strict=True))
        mean = filled.mean(axis=0)
        covariance = ((filled - mean).T @ (filled - mean) + spreads.sum(axis=0) + 4 * prior) / 64

    model = lc.GaussianEM(shrinkage=4, tol=1e-14).fit(holed)

    np.testing.assert_allclose(model.means_, mean, atol=1e-6)
    np.testing.assert_allclose(model.covariance_, covariance, atol=1e-6)
    np.testing.assert_allclose(model.complete(), filled, atol=1e-5)
    errors = np.sqrt(np.abs(np.einsum("ijj->ij", spreads)))
    np.testing.assert_allclose(model.standard_errors(), errors, atol=1e-5)
    assert model.n_iter_ < 50


@pytest.mark.parametrize("shape", [(2000, 10), (120, 40)])
def test_standard_errors_cover_the_truth(shape):
    full, holed = draws(*shape)
    model, hidden = lc.GaussianEM().fit(holed), np.isnan(holed)

    errors = model.standard_errors()

    assert np.mean(
        np.abs(model.complete() - full)[hidden] < 1.96 * errors[hidden]
    ) == pytest.approx(0.95, abs=0.025)
    assert not errors[~hidden].any()


def test_each_columns_origin_and_unit_change_nothing():
    _, holed = draws()
    origins, units = np.linspace(-1e4, 100, 8), np.geomspace(1e-3, 1e6, 8)

    plain, moved = (lc.GaussianEM().fit(x) for x in (holed, origins + units * holed))

    np.testing.assert_allclose((moved.complete() - origins) / units, plain.complete(), atol=1e-5)
    np.testing.assert_allclose(moved.standard_errors() / units, plain.standard_errors(), atol=1e-5)


def test_an_empty_row_gets_the_means_and_a_constant_column_stays():
    full, holed = draws()
    holed += 100
    holed[5], holed[::2, 1], holed[1::2, 1] = np.nan, 7, np.nan

    with pytest.warns(lc.DataWarning, match="No cell is observed in 1 row"):
        filled = lc.GaussianEM().fit(np.ma.masked_invalid(holed)).complete()

    np.testing.assert_allclose(filled[5, 2:], 100 + full.mean(axis=0)[2:], atol=0.2)
    assert set(filled[:, 1]) == {7}


def test_new_rows_get_errors_by_label():
    frame = pd.DataFrame(draws()[1], columns=list("stuvwxyz"))
    model = lc.GaussianEM().fit(frame)

    errors = model.standard_errors(frame.iloc[:30, ::-1])

    pd.testing.assert_frame_equal(errors, model.standard_errors().iloc[:30, ::-1])


@EMPTY_ROWS
@given(holed_matrices(max_side=7))
def test_any_small_table_is_filled(matrix):
    model = lc.GaussianEM().fit(matrix)

    assert np.isfinite(model.complete()).all()
    assert np.isfinite(model.standard_errors()).all()


def test_a_wide_table_is_refused_and_a_short_fit_warns():
    with pytest.raises(lc.TableError, match=r"1,001\. Choose SoftImpute"):
        lc.GaussianEM().fit(draws(3, 1001)[1])
    with pytest.warns(lc.ConvergenceWarning, match="max_iter=2,"):
        lc.GaussianEM(shrinkage=1, max_iter=2).fit(draws()[1])
