"""Lists from models of ratings weigh the evidence."""

import numpy as np
import pytest
from samples import star_ratings

import lacunar as lc

RATERS = ["Baseline", "ItemKNN", "UserKNN", "SVD", "NMF", "ALS", "SoftImpute", "BayesianMF"]


def test_every_default_list_beats_popularity_on_real_ratings(data):
    board = lc.evaluate(["Popular", *RATERS], data / "filmtrust/ratings.txt")

    assert board.ndcg.idxmin() == "Popular"


@pytest.mark.parametrize("name", [*RATERS, "GaussianEM"])
def test_the_textbooks_order_is_by_prediction_and_predictions_are_the_same(name):
    frame, cls = star_ratings(), getattr(lc, name)
    usual, textbook = cls().fit(frame), cls(rank_by="prediction").fit(frame)

    lists = textbook.recommend("u001", 100)

    np.testing.assert_allclose(
        lists.score, usual.predict("u001", lists.item, clip=False), atol=1e-4
    )
    assert list(usual.recommend("u001", 100).item) != list(lists.item)


def test_the_score_is_the_documented_formula():
    model = lc.ALS().fit(frame := star_ratings(n_users=60, n_items=20))
    stars = frame.pivot(index="user", columns="item", values="rating")
    rated, liked = stars.notna().to_numpy(float), (stars >= 4).to_numpy(float)
    by_user, by_item, total = rated.sum(1), rated.sum(0), rated.sum()
    a, b = (by_user + by_user.mean()) ** -0.5, (by_item + 0.1 * by_item @ by_item / total) ** -0.5
    trivial = np.outer(a * by_user, b * by_item) / total
    residuals = a[:, None] * rated * b - trivial
    kernel = 2 * total * np.outer(b, b) * (residuals.T @ residuals) / np.sum(trivial**2)
    items = list(stars.columns)
    personal = model.predict("u001", items, clip=False) - model.predict("?", items, clip=False)
    expected = personal / frame.rating.std(ddof=0) + np.log1p(liked.sum(0))
    expected += liked[1] @ kernel / (liked[1].sum() + 15)

    lists = model.recommend("u001", 20, keep_seen=True).set_index("item")

    np.testing.assert_allclose(lists.score[items], expected, atol=1e-3)


def test_a_list_does_not_depend_on_whether_one_was_asked_for_before_an_event():
    early, late = (lc.SVD().fit(star_ratings()) for _ in range(2))
    early.recommend()

    lists = (model.record("new", "i001", 5).recommend("u002") for model in (early, late))

    assert next(lists).equals(next(lists))
