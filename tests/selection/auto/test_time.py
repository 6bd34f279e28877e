"""`Auto` predicts what users take next."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from samples import START, orders, purchases, sequences
from scipy.optimize import minimize
from scipy.special import log_softmax

import lacunar as lc
from lacunar.selection import baselines
from lacunar.selection.auto import mix_learning
from lacunar.selection.auto.mix import N_SIGNALS
from lacunar.selection.auto.softmax import Choices, fit_logistic, fit_softmax

ORDERS = orders()
END = ORDERS.date.max()


@pytest.fixture(scope="module")
def fitted():
    return lc.Auto().fit(ORDERS)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def line(user, item, quantity, date):
    return pd.DataFrame({"user": [user], "item": item, "quantity": quantity, "date": date})


def test_it_beats_the_lists_made_by_hand_and_the_model_that_ignores_time():
    models = {"dated": lc.Auto(), "timeless": lc.Auto(horizon=None)}

    new, both = (lc.evaluate(models, ORDERS, keep_seen=keep).ndcg for keep in (False, True))

    assert new["dated"] > 1.1 * max(new["timeless"], new["Recent bestsellers"])
    assert both["dated"] > both.drop("dated").max()


def test_the_summary_names_the_horizon_the_baselines_and_the_repeats(model):
    summary = model.summary()

    for words in "next 28 days", "Recent bestsellers", "Buy it again", "--keep-seen", "most active":
        assert words in summary
    assert {"ndcg", "ndcg_with_repeats", "lift"} == set(model.leaderboard_.metric)


def test_lists_hold_new_items_or_repeats_as_asked(model):
    own = set(ORDERS.item[ORDERS.user == "u001"])

    assert not own & set(model.recommend("u001", 100).item)
    assert set(model.recommend("u001", 100, only_seen=True).item) == own
    everything = model.recommend("u001", 100, keep_seen=True)
    assert len(everything) == model.table_.shape[1]
    assert list(everything.item[everything.item.isin(own)]) == list(
        model.recommend("u001", 100, only_seen=True).item
    )


@pytest.mark.parametrize("user", ["u001", "u002", "stranger"])
def test_reasons_add_up_and_are_in_a_shoppers_words(model, user):
    for entry in model.recommend(user, 8, keep_seen=True).itertuples():
        reasons = model.explain(user, entry.item)
        n_times = len(ORDERS[(ORDERS.user == user) & (ORDERS.item == entry.item)])

        assert reasons.contribution.sum() == pytest.approx(entry.score, abs=1e-3)
        if user != "stranger":
            assert "trending" in set(reasons.reason)
            assert reasons.reason.str.startswith("goes with i0").any()
            assert n_times < 2 or f"bought {n_times} times" in set(reasons.reason)


def test_a_stranger_gets_what_sells_now(model):
    recent = ORDERS[ORDERS.date > END - pd.Timedelta(days=14)].item.value_counts()

    assert set(model.recommend("stranger", 3).item) <= set(recent.index[:8])


def test_an_item_that_has_stopped_selling_sinks_even_for_its_buyers(model):
    favourite = ORDERS.item.value_counts().index[0]
    stopped = ORDERS[(ORDERS.item != favourite) | (ORDERS.date < END - pd.Timedelta(days=25))]

    before, after = (
        (own.recommend(n=3, keep_seen=True).item == favourite).sum()
        for own in (model, lc.Auto().fit(stopped))
    )

    assert after < before / 4


@pytest.mark.parametrize("way", ["file", "event"])
def test_an_item_that_was_returned_in_full_sinks(model, way):
    best = model.recommend("u001").item[0]
    lines = pd.concat([line("u001", best, 2, END), line("u001", best, -2, END)])

    model = lc.Auto().fit(pd.concat([ORDERS, lines])) if way == "file" else model.update(lines)

    for keep_seen in False, True:
        last = model.recommend("u001", 100, keep_seen=keep_seen).iloc[-1]
        assert last["item"] == best
    assert model.explain("u001", best).contribution.sum() == pytest.approx(last.score, abs=1e-3)
    assert model.audience(best, 1000).user.iloc[-1] == "u001"


def test_a_cart_does_what_the_same_events_would_and_is_not_stored(model, tmp_path):
    before, cart = model.recommend("u001"), list(model.recommend("u002", 2).item)

    with_cart = model.recommend("u001", history=cart)

    assert_frame_equal(model.recommend("u001"), before)
    assert not with_cart.score.equals(before.score)
    model.record("u001", cart[0]).record("u001", cart[1], time="2100-01-01").save(tmp_path / "m")
    assert_frame_equal(lc.load(tmp_path / "m").recommend("u001"), with_cart, atol=1e-4)


def test_a_new_item_and_a_new_user_are_scored(model):
    model.record("newcomer", "novelty", time=END)

    lists = model.recommend(["newcomer", "u001"], 100)

    assert np.isfinite(lists.score).all()
    assert "novelty" in set(lists.item[lists.user == "u001"])


def test_probabilities_add_up_to_what_followed():
    cut = END - pd.Timedelta(days=28)
    past, future = ORDERS[ORDERS.date <= cut], ORDERS[ORDERS.date > cut]
    model = lc.Auto(horizon="28d").fit(past)

    audiences = model.audience(list(model.table_.columns), 1000, keep_seen=True)

    n_taken = len(audiences.merge(future[["user", "item"]].drop_duplicates()))
    assert audiences.probability.sum() == pytest.approx(n_taken, rel=0.25)
    assert audiences.groupby("item").probability.is_monotonic_decreasing.all()


def test_repeats_and_new_items_are_each_calibrated_even_if_the_softmax_misjudges(monkeypatch):
    learn = mix_learning.learn_repeats

    def too_low(*arguments):
        mix = learn(*arguments)
        return replace(mix, seen=mix.seen - 2 * np.eye(len(mix.seen))[N_SIGNALS])

    monkeypatch.setattr(mix_learning, "learn_repeats", too_low)
    monkeypatch.setattr(baselines, "_is_clearly_behind", lambda *_: False)
    cut = END - pd.Timedelta(days=28)
    past, future = ORDERS[ORDERS.date <= cut], ORDERS[ORDERS.date > cut]
    model = lc.Auto(horizon="28d").fit(past)

    audiences = model.audience(list(model.table_.columns), 1000, keep_seen=True)

    pairs = audiences.set_index(["user", "item"]).index
    is_repeat, is_taken = (pairs.isin(f.set_index(["user", "item"]).index) for f in (past, future))
    for kind in is_repeat, ~is_repeat:
        assert audiences.probability[kind].sum() == pytest.approx(is_taken[kind].sum(), rel=0.25)
    repeat = audiences[is_repeat].iloc[0]
    reasons = model.explain(repeat.user, repeat["item"])
    assert reasons.contribution.sum() == pytest.approx(repeat.score, abs=1e-4)


def test_with_only_an_order_it_predicts_the_next_item():
    model = lc.Auto().fit(sequences())

    assert "next item" in model.summary()
    assert model.recommend(history=["i020", "i005"], n=1).item[0] == "i006"
    assert model.recommend(history=["i005", "i020"], n=1).item[0] == "i021"
    assert "probability" not in model.audience("i001")


def test_anonymous_visits_with_dates_are_sequences_too():
    visits = sequences()
    days = pd.to_timedelta(visits.user.str[1:].astype(int) // 3, "D")
    visits["time"] = START + days + pd.to_timedelta(visits.time, "min")

    model = lc.Auto().fit(visits)

    assert model.recommend(history=["i020", "i005"], n=1).item[0] == "i006"


@pytest.mark.parametrize(
    ("frame", "why"),
    [
        (purchases().assign(date=START), "all equal"),
        (ORDERS[ORDERS.user < "u020"], "users came back"),
    ],
)
def test_with_too_little_it_ignores_time_and_says_why(frame, why):
    model = lc.Auto().fit(frame)

    assert why in model.summary()
    assert_frame_equal(model.recommend(), lc.Auto(horizon=None).fit(frame).recommend())


@pytest.mark.parametrize("date", ["2099-01-01", "1970-01-01", None])
def test_one_absurd_or_missing_date_changes_little(model, date):
    spoiled = pd.concat([ORDERS, line("u001", "i001", 1, pd.Timestamp(date))])

    lists = lc.Auto().fit(spoiled).recommend(n=3)

    assert len(lists.merge(model.recommend(n=3), on=["user", "item"])) > 0.9 * len(lists)


@pytest.mark.parametrize(
    ("horizon", "frame", "message"),
    [
        ("28d", purchases(), "needs the table's times"),
        ("28d", sequences(), "only an order"),
        (28, ORDERS, "with its unit"),
        ("a while", ORDERS, "with its unit"),
    ],
)
def test_an_impossible_horizon_is_refused(horizon, frame, message):
    with pytest.raises(lc.LacunarError, match=message):
        lc.Auto(horizon=horizon).fit(frame)


def test_ratings_with_dates_get_lists_from_time_and_predictions_too():
    stars = np.random.default_rng(0).choice([2, 4, 5], len(ORDERS))
    model = lc.Auto().fit(ORDERS.drop(columns="quantity").assign(rating=stars))

    best = model.recommend("u001").iloc[0]

    assert "next 28 days" in model.summary()
    assert 2 <= best.prediction <= 5
    assert model.explain("u001", best["item"]).contribution.sum() == pytest.approx(
        best.score, abs=1e-3
    )


def test_threads_and_the_order_of_lines_change_nothing(model):
    other = lc.Auto(n_threads=1).fit(ORDERS.sample(frac=1, random_state=0))

    assert_frame_equal(other.recommend(), model.recommend(), check_exact=True)


@given(st.integers(0, 1000))
def test_the_softmax_regression_finds_scipys_minimum(seed):
    random = np.random.default_rng(seed)
    features, offsets = random.normal(size=(30, 6, 3)), random.normal(size=(30, 6))
    traits, taken = random.normal(size=(30, 2)), (random.random((30, 6)) < 0.2) * 0.5
    prior, ridges = np.ones(6), np.arange(1.0, 7)

    def loss(weights):
        sums = np.einsum("ut,tf,ucf->uc", traits, weights.reshape(2, 3), features)
        logs = log_softmax(offsets + sums, axis=1)
        return -np.sum(taken * logs) + ridges @ (weights - prior) ** 2 / 2

    found = fit_softmax(Choices(traits, features, offsets, taken), prior, ridges, np.zeros(6))

    assert loss(found) == pytest.approx(minimize(loss, prior).fun, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_logistic_regression_finds_scipys_minimum(seed):
    random = np.random.default_rng(seed)
    inputs, counts = random.normal(size=(50, 3)), random.poisson([3, 1], (50, 2)) / 2
    prior, ridges = np.ones(3), np.array([1.0, 2, 3])

    def loss(weights):
        logs = log_softmax(np.outer(inputs @ weights, [0, 1]), axis=1)
        return -np.sum(counts * logs) + ridges @ (weights - prior) ** 2 / 2

    found = fit_logistic(inputs, counts, prior, ridges, np.zeros(3))

    assert loss(found) == pytest.approx(minimize(loss, prior).fun, rel=1e-4)
