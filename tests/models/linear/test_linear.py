"""EASE, the spectral filter and SVD, against dense NumPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from samples import holed_matrices, purchases, star_ratings

import lacunar as lc
from lacunar.compute.linalg.inverse import invert

assert_close = np.testing.assert_allclose


def scores_of(model):
    return np.array(
        [model.predict(row, model.table_.columns, clip=False) for row in model.table_.rows]
    )


def plain_ease(x, penalty):
    p = np.linalg.inv(x.T @ x + penalty * np.eye(x.shape[1]))
    return x @ (np.eye(len(p)) - p / np.diag(p))


@pytest.mark.parametrize("size", [1, 128, 129, 1000])
def test_the_inverse_reads_only_the_lower_triangle(size):
    root = np.random.default_rng(0).normal(size=(size, 50))
    matrix = root @ root.T + 10 * np.eye(size)
    inverse = np.tril(matrix).astype(np.float32)

    invert(inverse)

    assert_close(inverse, np.linalg.inv(matrix), atol=1e-6)


@pytest.mark.parametrize("method", ["items", "users", "auto"])
@given(holed_matrices(), st.sampled_from([0.5, 20]))
def test_ease_matches_numpy(method, matrix, penalty):
    x = (np.nan_to_num(matrix) > 0) * 1.0
    model = lc.EASE(penalty=penalty, method=method).fit(
        lc.read(np.nan_to_num(matrix), kind="counts")
    )

    served = x.any(axis=1)
    assert_close(scores_of(model)[served], plain_ease(x, penalty)[served], atol=2e-4)
    assert model.explain(0, 0).contribution.sum() == pytest.approx(scores_of(model)[0, 0], abs=1e-4)


@pytest.mark.parametrize("method", ["items", "users", "local"])
def test_normalised_ease_matches_numpy(method):
    exponents = {"user_exponent": 0.5, "frequency_exponent": 0.75, "popularity_exponent": 0.2}
    model = lc.EASE(penalty=5, method=method, **exponents).fit(purchases())
    x = (model.table_.to_scipy().toarray() > 0) * 1.0
    n, d = x.sum(axis=1), x.sum(axis=0)
    weights, ridge = (
        n**-0.5 / np.average(n**-0.5, weights=n),
        d**0.75 / np.average(d**0.75, weights=d),
    )
    p = np.linalg.inv(x.T * weights @ x + 5 * np.diag(ridge))
    expected = x @ ((np.eye(len(p)) - p / np.diag(p)) * np.divide.outer(d, d) ** 0.2)

    assert_close(scores_of(model), expected, atol=1e-4)
    user, item = model.table_.rows[0], model.table_.columns[3]
    assert model.explain(user, item).contribution.sum() == pytest.approx(expected[0, 3], abs=1e-4)


def test_local_ease_is_exact_on_one_neighbourhood_and_close_on_many(tmp_path):
    small = lc.EASE(penalty=5, method="local").fit(purchases())
    assert_close(
        scores_of(small), plain_ease((small.table_.to_scipy().toarray() > 0) * 1.0, 5), atol=1e-4
    )

    random, users = np.random.default_rng(0), np.repeat(np.arange(6000), 15)
    items = (users * 0.4 + random.normal(0, 12, len(users))).astype(int) % 2400
    table = lc.read(sp.coo_array((np.ones(len(users)), (users, items))), kind="counts")
    lc.EASE(penalty=20, method="local").fit(table).save(tmp_path / "m")
    local, exact = lc.load(tmp_path / "m").recommend(), lc.EASE(penalty=20).fit(table).recommend()

    assert len(local.merge(exact, on=["user", "item"])) > 0.97 * len(exact)


def test_ease_keeps_its_method_when_memory_is_short(monkeypatch):
    monkeypatch.setattr("lacunar.models.linear.ease.free_memory", lambda: 0)

    assert lc.EASE().fit(purchases()).by_items_ is not None


def test_ease_refuses_200000_items_and_a_penalty_lost_in_rounding():
    with pytest.raises(
        lc.MemoryLimitError, match=r"200,000 items would take 160.0 GB.*ImplicitALS"
    ):
        lc.EASE().fit(pd.DataFrame({"user": np.arange(200_000) // 2, "item": range(200_000)}))
    with pytest.raises(lc.ParameterError, match="lost in rounding"):
        lc.EASE(penalty=1e-12, method="items").fit(np.ones((4, 4)))


@pytest.mark.parametrize("tilt", [0, 1])
def test_the_spectral_filter_matches_numpy(tilt):
    model = lc.SpectralFilter(n_components=4, alpha=0.3, beta=0.4, tilt=tilt).fit(purchases())
    x = (model.table_.to_scipy().toarray() > 0) * 1.0
    d = x.sum(axis=0)
    n = x / np.sqrt(np.outer(x.sum(axis=1), d))
    _, s, vt = np.linalg.svd(n)
    gains = 0.3 * (1 - tilt * s[:4] ** 2) / (1 - tilt / 3)

    assert_close(
        scores_of(model), x * d**-0.4 @ (n.T @ n + vt[:4].T * gains @ vt[:4]) * d**0.4, atol=1e-4
    )


@pytest.mark.parametrize("frame", [purchases(), star_ratings()], ids=["counts", "ratings"])
def test_svd_matches_numpy(frame):
    model = lc.SVD(n_components=5).fit(frame)
    x = model.table_.to_scipy().toarray().astype(float)
    baseline = scores_of(lc.Baseline().fit(frame)) if model.predicts_ratings else 0
    u, s, vt = np.linalg.svd((x - baseline) * (x > 0))

    assert_close(model.singular_values_, s[:5])
    assert_close(scores_of(model), baseline + u[:, :5] * s[:5] @ vt[:5], atol=1e-8)


@pytest.mark.parametrize("cls", [lc.EASE, lc.SpectralFilter, lc.ImplicitALS, lc.ItemKNN])
def test_a_huge_count_does_not_swamp_the_rest(cls):
    frame = purchases(n_users=300)
    spiked = frame.assign(quantity=frame.quantity.mask(frame.index == 0, 1e6))

    plain, swamped = (cls().fit(f).recommend(n=3) for f in (frame, spiked))

    assert len(plain.merge(swamped, on=["user", "item"])) > 0.75 * len(plain)


def test_a_huge_count_costs_auto_no_accuracy():
    """Its lists may change, since any change can tip the choice between close candidates."""
    frame = purchases(n_users=300)
    train, test = frame[frame.index % 5 < 4], frame[frame.index % 5 == 4]
    spiked = train.assign(quantity=train.quantity.mask(train.index == 0, 1e6))

    assert lc.Auto().fit(spiked).score(test) > 0.95 * lc.Auto().fit(train).score(test)
