"""ALS and Bayesian MF."""

import numpy as np
import pandas as pd
import pytest
from samples import cells_of, star_ratings

import lacunar as lc
from lacunar.compute.row_solvers.posterior import Draws, squared_error
from lacunar.compute.simd import padded
from lacunar.models.factor import bayesian_mf

assert_close = np.testing.assert_allclose


@pytest.mark.parametrize("exponent", [0, 0.5])
def test_als_ends_at_a_stationary_point_of_the_stated_objective(exponent):
    frame = star_ratings()
    model = lc.ALS(
        n_components=4, penalty=0.8, frequency_exponent=exponent, tol=0, max_iter=500
    ).fit(frame)
    unit, effects = frame.rating.std(ddof=0), model.effects_
    ratings = frame.pivot(index="user", columns="item").to_numpy()
    x, y = model.row_factors_ / unit**0.5, model.column_factors_ / unit**0.5
    a, b = effects.rows / unit, effects.columns / unit
    errors = np.nan_to_num((ratings - effects.mean) / unit - a[:, None] - b - x @ y.T)
    on_x, on_y = (0.8 * np.sum(~np.isnan(ratings), axis)[:, None] ** exponent for axis in (1, 0))

    assert_close(errors @ y, on_x * x, atol=2e-3)
    assert_close(errors.T @ x, on_y * y, atol=2e-3)
    assert_close(errors.sum(axis=1), effects.row_shrinkage * a, atol=2e-3)
    assert_close(errors.sum(axis=0), effects.column_shrinkage * b, atol=2e-3)
    ridges = np.sum(on_x * x**2) + np.sum(on_y * y**2)
    ridges += effects.row_shrinkage * a @ a + effects.column_shrinkage * b @ b
    assert model.objective_ == pytest.approx(np.sum(errors**2) + ridges, rel=1e-4)


@pytest.mark.parametrize(("size", "n_cells"), [(3, 2), (20, 150)])
def test_draws_have_the_posteriors_mean_and_covariance(size, n_cells):
    random, n = np.random.default_rng(0), 20_000
    y, values, offsets = random.normal(size=(n_cells, size)), *random.normal(size=(2, n_cells))
    prior, pull = np.eye(size) + 0.5, random.normal(size=size)
    covariance = np.linalg.inv(prior + y.T @ y)
    mean = covariance @ (pull + y.T @ (values - offsets))
    other, x = padded(y, np.float32), padded(np.tile(pull, (n, 1)), np.float32)
    square = padded(np.pad(prior, (0, other.shape[1] - size)), np.float32)
    cells, offsets = cells_of(np.tile(values, (n, 1)), np.float32), offsets.astype(np.float32)
    draws = Draws(other[None], offsets[None], square[None], x[None, :1].copy(), size)

    x = draws.sample(cells, np.empty((n, 0), np.float32), 1.0, random)
    squares = squared_error(cells, other, offsets, x)

    whitened = (x[:, :size] - mean) @ np.linalg.cholesky(prior + y.T @ y)
    assert_close(whitened.T @ whitened / n, np.eye(size), atol=0.04)
    assert squares == pytest.approx(np.sum((values - offsets - x[:, :size] @ y.T) ** 2), rel=1e-4)
    one = cells.part(slice(0, 1))
    assert_close(draws.means(one, np.empty((1, 0), np.float32))[0, 0, :size], mean, atol=1e-4)
    assert_close(draws.variances(one, one)[:, 0], np.sum(y @ covariance * y, axis=1), rtol=1e-3)


@pytest.mark.parametrize("implicit", [False, True])
def test_on_its_own_model_the_noise_and_the_coverage_are_right(implicit):
    random = np.random.default_rng(0)
    full = random.normal(size=(400, 3)) @ random.normal(size=(3, 100)) + random.normal(
        0, 0.5, (400, 100)
    )
    seen = random.random(full.shape) < np.linspace(0.03, 0.4, 400)[:, None]
    model = lc.BayesianMF(implicit=implicit).fit(np.where(seen, full, np.nan))

    spans = model.predict_interval(*np.nonzero(~seen), level=0.8)

    assert np.mean((spans.low <= full[~seen]) & (full[~seen] <= spans.high)) == pytest.approx(
        0.8, abs=0.03
    )
    assert model.unit_ * np.sqrt(model.noises_.mean()) == pytest.approx(0.5, rel=0.08)
    sd = model.predict_interval([399, 80, -1, 0], [0, 0, 0, -1]).sd
    assert sd[0] < sd[1] < min(sd[2:])


def test_which_items_were_rated_is_used_only_if_asked():
    random = np.random.default_rng(0)
    is_fan = np.arange(600) % 2 == 0
    ratings = np.where(is_fan, 4.5, 1.5)[:, None] * (np.arange(41) == 40) + random.normal(
        0, 0.3, (600, 41)
    )
    seen = (random.random((600, 41)) < 0.5) & (is_fan[:, None] == (np.arange(41) < 20))
    seen[:, 40] = np.arange(600) < 400
    holed, hidden = np.where(seen, ratings, np.nan), np.arange(400, 600)

    blind, aware = (
        np.std(lc.BayesianMF(implicit=flag).fit(holed).predict(hidden, 40) - ratings[hidden, 40])
        for flag in (False, True)
    )

    assert aware < 0.6 < 1.2 < blind


def test_the_saved_file_does_not_grow_with_the_sweeps(tmp_path):
    for sweeps in 100, 400:
        lc.BayesianMF(max_iter=sweeps).fit(star_ratings()).save(tmp_path / str(sweeps))

    assert (tmp_path / "400").stat().st_size == pytest.approx(
        (tmp_path / "100").stat().st_size, abs=200
    )


def test_accuracy_and_coverage_on_movielens_100k(data):
    errors, covered = [], []
    for k in range(1, 6):
        test = lc.read(data / "ml-100k" / f"u{k}.test").to_frame()
        spans = (
            lc.BayesianMF()
            .fit(data / "ml-100k" / f"u{k}.base")
            .predict_interval(test.row, test.column)
        )
        errors.append(np.sqrt(np.mean((spans.prediction - test.value) ** 2)))
        covered.append(np.mean((spans.low <= test.value) & (test.value <= spans.high)))

    assert np.mean(errors) <= 0.897
    assert 0.87 <= np.mean(covered) <= 0.93


@pytest.mark.parametrize("user", [None, "u001", "a stranger"])
def test_a_lists_predictions_are_those_of_the_whole_row(user):
    model = lc.BayesianMF(max_iter=30, n_draws=19).fit(star_ratings())
    history = {"i001": 5, "i002": 1} if user is None else None

    listed = model.recommend(user, history=history)

    if user is None:
        row = model.complete(pd.DataFrame([history], ["visitor"])).iloc[0]
        expected = model.clipped(row[listed.item].to_numpy())
    else:
        expected = model.predict(user, list(listed.item))
    assert_close(listed.prediction, expected, atol=1e-4)


@pytest.mark.parametrize("room", [1, 1 << 23])
def test_what_is_kept_of_a_user_never_outlives_an_event(room, monkeypatch):
    monkeypatch.setattr(bayesian_mf, "_NUMBERS_KEPT", room)
    model = lc.BayesianMF(max_iter=30).fit(star_ratings())
    users = ["u003", "u001", "u002"]
    item = min(set.intersection(*(set(model.recommend(u, 40).item) for u in users)))

    def whole_rows():
        return model.complete().loc[users, item].to_numpy()

    before = model.predict(users, item, clip=False)
    assert_close(before, whole_rows(), atol=1e-4)

    model.record("u001", next(i for i in model.table_.columns if i != item), 1)
    after = model.predict(users, item, clip=False)
    assert_close(after, whole_rows(), atol=1e-4)
    assert list(after == before) == [True, False, True]

    model.forget(["u000"])  # The others move up a row.
    assert_close(model.predict(users, item, clip=False), after, atol=1e-6)
