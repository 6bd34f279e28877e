"""Lists from candidates, as in a large catalogue."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from samples import orders, purchases

import lacunar as lc
from lacunar.estimator.histories import Users
from lacunar.selection.auto import candidates, leaderboard, mix_learning
from lacunar.selection.auto.blending import Blend


@pytest.fixture(scope="module", params=["dated", "undated"])
def model(request):
    def evenly(models, *_, **__):
        shares = np.array([model.scores_sparsely for model in models]) / 3
        return Blend([0.1] * len(models), shares, shares, 0.2)

    with pytest.MonkeyPatch.context() as patch:
        for module in "model", "leaderboard", "time_mix":
            patch.setattr(f"lacunar.selection.auto.{module}.MOST_SCORED", 10)
        for name in "_BY_TASTE", "_BY_LATEST", "_BY_SALES", "_USUAL_LIST":
            patch.setattr(candidates, name, 10)
        for name in "_POOLED", "_SEEN":  # There are always more candidates than these.
            patch.setattr(mix_learning, name, 40)
        patch.setattr(leaderboard, "best_blend", evenly)
        yield lc.Auto().fit(orders() if request.param == "dated" else purchases(n_items=200))


def test_lists_are_close_to_the_exact_ones_and_have_their_scores(model):
    scores = model.complete().where(model.table_.to_scipy().toarray() == 0)

    lists = model.recommend(n=5)

    assert all(ranker.scores_sparsely for ranker in model.rankers_)
    np.testing.assert_allclose(lists.score, model.predict(lists.user, lists.item), atol=1e-4)
    first = lists[lists["rank"] == 1]
    assert (
        np.mean(first.score.to_numpy() > scores.max(axis=1).to_numpy() - 1e-4) > 0.85
    )  # From ten of each kind.
    reasons = model.explain(lists.user[0], lists.item[0])
    assert reasons.contribution.sum() == pytest.approx(lists.score[0], abs=1e-4)


def test_a_list_is_the_same_alone_as_in_a_batch(model):
    lists = model.recommend().query("user == 'u007'").reset_index(drop=True)

    assert_frame_equal(model.recommend("u007"), lists, atol=1e-4)


def test_a_list_is_full_however_long_and_whatever_is_allowed(model):
    everything = model.recommend("u007", 1000)
    worst = list(everything.item[-4:])

    assert len(everything) == model.table_.shape[1] - model.table_.cells.counts[7]
    assert list(model.recommend("u007", allow=worst).item) == worst
    own = model.recommend("u007", 1000, only_seen=True)
    assert len(own) == model.table_.cells.counts[7]
    np.testing.assert_allclose(own.score, model.predict(own.user, own.item), atol=1e-4)


def test_quotas_drawn_from_a_longer_list_are_those_drawn_from_every_item(monkeypatch):
    frame = purchases(n_items=400, density=0.1)
    model = lc.RP3beta().fit(frame)
    model.set_items({item: {"shelf": int(item[1:]) % 4} for item in frame.item})
    expected = model.recommend(n=3, max_per={"shelf": 1})

    monkeypatch.setattr("lacunar.estimator.scorer._DEEPER", 1)

    assert_frame_equal(model.recommend(n=3, max_per={"shelf": 1}), expected)


def test_tastes_count_in_proportion_to_an_items_appeal():
    model = lc.RP3beta(beta=0.3).fit(purchases(n_items=200))
    appeal = np.random.default_rng(0).normal(0, 2, model.table_.shape[1])
    users, everything = Users(model.table_.cells), np.ones(len(appeal), np.bool_)
    scores = model.score_rows(users) * np.exp(appeal) * (model.table_.to_scipy().toarray() == 0)

    by_taste = candidates.Candidates.of(model, appeal, -appeal).by_taste

    found = by_taste(users, 5, users.histories, everything).scores
    np.testing.assert_allclose(found, -np.sort(-scores)[:, :5], rtol=1e-4)
