import numpy as np
import pandas as pd
import pytest
from samples import purchases, star_ratings

import lacunar as lc
from lacunar.selection.auto import leaderboard
from lacunar.selection.auto.blending import Blend, best_blend

RATINGS = star_ratings(n_users=300)


def test_on_ratings_it_keeps_the_winner_of_each_leaderboard():
    model = lc.Auto().fit(RATINGS)
    board = model.leaderboard_.groupby("metric").first()

    lists = model.recommend("u001")

    assert board.model["rmse"] == type(model.rater_).__name__ != "Baseline"
    assert board.model["ndcg"] in ("Blend", type(model.rankers_[0]).__name__)
    np.testing.assert_allclose(lists.prediction, model.rater_.predict("u001", lists.item))
    assert all(name in model.summary() for name in model.leaderboard_.model)


def test_a_low_rating_is_no_liking():
    model = lc.Auto().fit(RATINGS)

    plain = model.recommend(history={"i001": 5}, deny=["i002"])

    assert list(model.recommend(history={"i001": 5, "i002": 1}).item) == list(plain.item)


def test_the_goal_and_the_budget_limit_the_candidates():
    assert set(lc.Auto(goal="lists").fit(RATINGS).leaderboard_.metric) == {"ndcg"}
    assert set(lc.Auto(goal="ratings").fit(RATINGS).leaderboard_.metric) == {"rmse"}
    frugal = lc.Auto(budget=1e-12, blend=False).fit(RATINGS).leaderboard_
    assert set(frugal.model) == {"Popular", "ImplicitALS", "Baseline", "ALS"}


def test_a_candidate_that_lacks_memory_is_a_line_of_the_leaderboard(monkeypatch, tmp_path):
    def refuse(*_):
        raise lc.MemoryLimitError("Too large.")

    monkeypatch.setattr(lc.EASE, "_fit", refuse)
    lc.Auto().fit(purchases()).save(tmp_path / "m")
    model = lc.load(tmp_path / "m")

    line = model.leaderboard_.iloc[-1]

    assert (line.model, line.share, line.note) == ("EASE", 0, "too little memory")
    assert np.isnan(line.value)
    assert "too little memory" in model.summary()


def test_a_candidate_enters_by_the_cost_that_it_declares(monkeypatch):
    monkeypatch.setattr(lc.EASE, "cost", lambda *_: np.inf)

    assert "EASE" not in set(lc.Auto().fit(purchases()).leaderboard_.model)


def test_a_blend_is_the_weighted_sum_wherever_it_is_asked(monkeypatch, tmp_path):
    def mixed(models, *_, **__):
        shares = np.isin(np.arange(len(models)), [1, 2, 4]) / 3
        return Blend([0.1] * len(models), shares, shares * np.arange(len(models)), 0.2)

    monkeypatch.setattr(leaderboard, "best_blend", mixed)
    lc.Auto().fit(purchases()).record("new", "i001").save(tmp_path / "m")
    model = lc.load(tmp_path / "m").record("new", "i002")

    lists = model.recommend("new", 3)

    parts = [ranker.predict("new", lists.item) for ranker in model.rankers_]
    assert len(parts) == 3
    np.testing.assert_allclose(
        [model.weights_ @ parts, model.predict("new", lists.item)], [lists.score] * 2, atol=1e-5
    )
    assert model.explain("new", lists.item[0]).contribution.sum() == pytest.approx(
        lists.score[0], abs=1e-5
    )
    audience = model.audience(lists.item[0]).set_index("user")
    assert audience.score["new"] == pytest.approx(lists.score[0], abs=1e-5)


def test_blending_finds_models_that_know_different_things():
    table = lc.read(purchases(n_users=900, density=0.8))
    (fold,) = lc.Split().folds(table)
    models = [
        lc.ImplicitALS(n_components=4, penalty=20, confidence=1).fit(fold.train) for _ in "ab"
    ]
    models[0].row_factors_[:, 1::2] = models[1].row_factors_[:, ::2] = 0

    blend = best_blend([*models, lc.Popular().fit(fold.train)], fold.test, most=2)

    assert blend.ndcg > 1.02 * max(blend.singles)
    assert list(blend.shares > 0) == [True, True, False]


def test_returns_net_against_purchases(command):
    lines = [
        ("a", "x", 2),
        ("a", "y", 3),
        ("a", "y", -3),
        ("b", "x", 1),
        ("b", "y", 1),
        ("b", "z", 1),
    ]
    pd.DataFrame(lines, columns=["customer", "sku", "quantity"]).to_csv("orders.csv", index=False)

    run = command("recommend", "orders.csv", "--user", "a")

    assert set(run.frame.item) == {"y", "z"}
    assert "Dropped 1 pair" in run.err
