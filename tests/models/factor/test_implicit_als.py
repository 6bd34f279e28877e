import numpy as np
import pandas as pd
import pytest
from samples import purchases, star_ratings

import lacunar as lc
from lacunar.estimator import held_out
from lacunar.validation.hold_out import sample_rows


@pytest.mark.parametrize("n_idle", [0, 50])
@pytest.mark.parametrize("exponent", [0, 0.7])
def test_ends_at_a_stationary_point_of_the_stated_objective(exponent, n_idle):
    bought = lc.read(purchases()).to_scipy().toarray()
    model = lc.ImplicitALS(
        n_components=5, penalty=3, confidence=2, frequency_exponent=exponent, tol=0, max_iter=300
    ).fit(np.pad(bought, [(n_idle, 0), (0, n_idle)]))
    counts = model.table_.to_scipy().toarray()
    x, y, liked = model.row_factors_, model.column_factors_, counts > 0
    weights, errors = 1 + 2 * np.log2(1 + counts), liked - x @ y.T
    on_x, on_y = (
        3 * ((side.shape[1] + 2 * side.sum(axis=1, keepdims=True)) / np.sqrt(side.size)) ** exponent
        for side in (liked, liked.T)
    )

    objective = np.sum(weights * errors**2) + np.sum(on_x * x**2) + np.sum(on_y * y**2)

    assert model.objective_ == pytest.approx(objective, rel=1e-5)
    np.testing.assert_allclose(weights * errors @ y, on_x * x, atol=2e-3)
    np.testing.assert_allclose((weights * errors).T @ x, on_y * y, atol=2e-2)


def test_stopping_short_warns():
    with pytest.warns(lc.ConvergenceWarning, match="max_iter=2"):
        lc.ImplicitALS(max_iter=2).fit(purchases())


def test_a_low_rating_is_seen_but_is_no_liking():
    model = lc.ImplicitALS().fit(star_ratings())

    plain = model.recommend(history={"i001": 5}, deny=["i002"])

    pd.testing.assert_frame_equal(model.recommend(history={"i001": 5, "i002": 1}), plain)
    assert set(model.recommend(history={"i002": 1}).source) == {"fallback"}


def test_a_return_undoes_a_purchase():
    frame = purchases()
    bought = frame.head(1)
    model = lc.ImplicitALS().fit(frame).update(bought.assign(quantity=-bought.quantity))

    assert bought.item[0] in set(model.recommend(bought.user[0], n=100).item)


def test_a_huge_rank_is_refused_before_it_allocates():
    table = lc.read(pd.DataFrame({"user": range(300_000), "item": range(300_000)}))

    with pytest.raises(lc.MemoryLimitError, match="Lower n_components"):
        lc.ImplicitALS(n_components=300_000).fit(table)


def test_beats_popularity_on_movielens(data):
    ratings = pd.read_csv(data / "ml-latest-small" / "ratings.csv")
    test = ratings.groupby("userId").sample(frac=0.2, random_state=0)
    train = ratings.drop(test.index)

    assert lc.ImplicitALS().fit(train).score(test) >= 1.5 * lc.Popular().fit(train).score(test)


def test_weights_chosen_on_a_sample_of_users_serve_the_whole_table(monkeypatch):
    table = lc.read(purchases(n_users=1500))
    folds = [next(iter(lc.Split(random_state=seed).folds(table))) for seed in range(8)]

    def mean_score():
        models = [lc.ImplicitALS(n_components=4).fit(fold.train) for fold in folds]
        assert {model.row_factors_.shape for model in models} == {(1500, 4)}
        return np.mean([held_out.score(m, f.test) for m, f in zip(models, folds, strict=True)])

    whole = mean_score()
    monkeypatch.setitem(sample_rows.__kwdefaults__, "most", folds[0].train.n_cells // 3)

    assert mean_score() > 0.97 * whole
