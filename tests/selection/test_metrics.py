import numpy as np
import pandas as pd
import pytest
from samples import cells_of, purchases, star_ratings
from sklearn.metrics import mean_absolute_error, ndcg_score, root_mean_squared_error

import lacunar as lc
from lacunar.compute.ranking.heap import EMPTY
from lacunar.validation.bootstrap import Ratio, interval, resampled
from lacunar.validation.metrics import Hits


def halves(frame):
    test = frame.sample(frac=0.25, random_state=0)
    return frame.drop(test.index), test


def pairs(*words):
    return pd.DataFrame(map(tuple, words), columns=["user", "item"])


def test_ranking_metrics_match_ranx_with_short_and_empty_lists(reference):
    case = reference("ranking_metrics")
    lists = np.array([own + [EMPTY] * (7 - len(own)) for own in case["lists"]], np.int32)
    relevant = np.array(
        [[1 if j in own else np.nan for j in range(30)] for own in case["relevant"]]
    )

    hits = Hits(lists, cells_of(relevant), case["n"])

    assert {name: getattr(hits, name).mean() for name in case["means"]} == pytest.approx(
        case["means"]
    )


def test_evaluate_matches_scikit_learn_and_the_definitions():
    train, test = halves(star_ratings())
    model = lc.SoftImpute(rank_by="prediction").fit(train)
    liked, predicted = test[test.rating >= 4], model.predict(test)
    truth = pd.crosstab(liked.user, liked.item).reindex(columns=model.table_.columns, fill_value=0)
    scores = model.complete().mask(pd.crosstab(train.user, train.item) > 0, -99).loc[truth.index]
    lists = model.recommend(truth.index, n=5)
    share = pd.Series(model.popularity_, model.table_.columns)
    of_lists, of_liked = (f.item.map(share).groupby(f.user).mean().sum() for f in (lists, liked))

    line = lc.evaluate(model, train, test, n=5).loc["SoftImpute"]

    assert line.rmse == pytest.approx(root_mean_squared_error(test.rating, predicted))
    assert line.mae == pytest.approx(mean_absolute_error(test.rating, predicted))
    assert line.ndcg == pytest.approx(ndcg_score(truth, scores, k=5))
    assert line.coverage == pytest.approx(lists.item.nunique() / 40)
    assert line.popularity_bias == pytest.approx(of_lists / of_liked)
    assert line.rmse_low < line.rmse < line.rmse_high


def test_one_relevant_item_found_in_a_list_of_four():
    line = lc.evaluate("popular", pairs("ax", "bx", "by"), pairs("ay"), n=4).iloc[0]

    assert (line.precision, line.recall, line.ndcg) == (0.25, 1, 1)
    assert np.isnan(line.rmse)


def test_users_with_empty_lists_new_users_and_new_items_all_count():
    train, test = pairs("ax", "ay", "bx"), pairs("az", "by", "cx", "cz")

    line = lc.evaluate("popular", train, test).iloc[0]

    assert line.recall == pytest.approx((0 + 1 + 0.5) / 3)


def test_lift_is_one_for_a_model_that_cannot_tell_users_apart():
    board = lc.evaluate(["popular", "implicit-als"], purchases(n_users=2000, density=0.7))

    assert board.lift["Popular"] == pytest.approx(1, abs=0.15)
    assert board.lift["ImplicitALS"] > 1.5


@pytest.mark.parametrize("n_users", [400, 20_000])
def test_intervals_match_the_standard_error_and_pairing_narrows_them(n_users):
    random, ones = np.random.default_rng(0), np.ones(n_users)
    first = random.normal(size=n_users)
    second = first + random.normal(0, 0.1, n_users)

    a, b = resampled([Ratio(first, ones), Ratio(second, ones)], seed=0)

    width = 2 * 1.96 / np.sqrt(n_users)
    assert np.ptp(interval(a)) == pytest.approx(width, rel=0.12)
    assert np.ptp(interval(a - b)) == pytest.approx(width / 10, rel=0.12)
