"""The models that use time, against plain NumPy."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import orders, purchases, sequences

import lacunar as lc

ORDERS = orders(n_users=80)
AGES = ORDERS.assign(left=2 ** -((ORDERS.date.max() - ORDERS.date).dt.days / 50))
MODELS = [
    lc.Popular(half_life="7d"),
    lc.BuyAgain(),
    lc.BuyAgain(half_life=timedelta(days=50)),
    lc.NextItem(),
    lc.EASE(half_life="50d"),
    lc.ImplicitALS(half_life="auto"),
]


def scores(model):
    lists = model.recommend(n=1000, keep_seen=True)
    return lists.pivot(index="user", columns="item", values="score")


def test_recent_bestsellers_count_each_buyer_by_their_last_purchase():
    expected = AGES.groupby(["item", "user"]).left.max().groupby("item").sum() / 80

    np.testing.assert_allclose(lc.Popular(half_life="50d").fit(ORDERS).popularity_, expected, 1e-6)


def test_on_an_order_a_half_life_is_in_steps():
    lines = sequences()
    lines["left"] = 2 ** -((lines.groupby("user").time.transform("max") - lines.time) / 2)
    expected = lines.groupby(["item", "user"]).left.max().groupby("item").sum() / 300

    model = lc.Popular(half_life=2).fit(lines.drop(columns="left"))

    np.testing.assert_allclose(model.popularity_, expected, 1e-6)


def test_buy_again_counts_occasions_and_not_units_or_lines():
    lines = pd.concat([ORDERS, ORDERS.head(40)]).assign(quantity=lambda f: 1 + f.index % 7)
    expected = 1 + ORDERS.groupby(["user", "item"]).size()

    lists = lc.BuyAgain().fit(lines).recommend(n=100, only_seen=True)

    assert (
        np.floor(lists.set_index(["user", "item"]).score).sort_index().tolist() == expected.tolist()
    )


def test_fading_ease_is_the_closed_form_on_faded_cells():
    x = AGES.pivot_table("left", "user", "item", "max", fill_value=0).to_numpy()
    inverse = np.linalg.inv(x.T @ x + 3 * np.eye(x.shape[1]))
    weights = np.eye(len(inverse)) - inverse / np.diag(inverse)

    found = scores(lc.EASE(half_life="50d", penalty=3).fit(ORDERS))

    np.testing.assert_allclose(found, x / x.max(axis=1, keepdims=True) @ weights, atol=1e-4)


def test_fading_als_is_als_on_faded_counts():
    settings = {"penalty": 2.0, "confidence": 5.0, "n_components": 4}
    faded = AGES[["user", "item"]].assign(quantity=AGES.left)

    found = scores(lc.ImplicitALS(half_life="50d", **settings).fit(ORDERS))

    np.testing.assert_allclose(found, scores(lc.ImplicitALS(**settings).fit(faded)), atol=1e-3)


@pytest.mark.parametrize("n_inverted", [15_000, 0])
def test_next_item_is_the_ridge_regression(n_inverted, monkeypatch):
    monkeypatch.setattr("lacunar.models.linear.next_item._MOST_INVERTED", n_inverted or 1)
    lines = ORDERS[ORDERS.user < "u030"]
    sources, targets, inputs = [], [], []
    for _, own in pd.crosstab([lines.user, lines.date], lines.item).groupby("user"):
        baskets = own.to_numpy() / np.sqrt(own.to_numpy().sum(axis=1, keepdims=True))
        gaps = np.subtract.outer(*[np.arange(len(baskets))] * 2)
        back = np.maximum(gaps, 0)
        recency = 0.4 / np.sqrt(1 + back) + 0.6 * np.exp(-back / 1.5)
        earlier = np.roll(recency * (gaps >= 0) * (gaps < 20), 1, axis=0) * (gaps > 0)
        ahead = sum(weight * (gaps == -k) for k, weight in enumerate((1, 0.3, 0.15)))
        same = np.diag(np.count_nonzero(baskets, axis=1) > 1)
        sources.append(np.vstack([earlier, 0.5**0.5 * earlier.T, 0.5**0.5 * same]) @ baskets)
        targets.append(np.vstack([ahead, 0.5**0.5 * ahead.T, 0.5**0.5 * same]) @ baskets)
        inputs.append(recency[-1] @ baskets)
    s, t = np.vstack(sources), np.vstack(targets)
    gram, squares = s.T @ s, np.sum(s**2, axis=0)
    gram = gram if n_inverted else np.diag(squares)
    weights = np.linalg.solve(gram + np.diag(5 * np.sqrt(squares / squares.mean())), s.T @ t)

    found = scores(lc.NextItem(penalty=5).fit(lines))

    np.testing.assert_allclose(found, np.array(inputs) @ weights, atol=2e-3)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_events_act_at_once_add_up_and_survive_saving(model, tmp_path):
    model = model.clone().fit(ORDERS)
    best = model.recommend("u001").item[0]

    model.record("u001", best, time="2023-10-09").record("new", best).record("new", "novelty")
    model.save(tmp_path / "m")

    lists = model.recommend(["u001", "new"], keep_seen=True)
    assert best not in set(model.recommend("u001", 100).item)
    assert_frame_equal(lc.load(tmp_path / "m").recommend(["u001", "new"], keep_seen=True), lists)
    for entry in lists.itertuples():
        total = model.explain(entry.user, entry.item).contribution.sum()
        assert total == pytest.approx(entry.score, abs=1e-4)


def test_each_occasion_is_kept_by_updates_and_files(tmp_path):
    past, future = ORDERS.iloc[::2], ORDERS.iloc[1::2]
    lc.Popular().fit(past).update(future).save(tmp_path / "m")

    again = lc.BuyAgain(half_life="9d").fit(lc.load(tmp_path / "m").table_)

    expected = scores(lc.BuyAgain(half_life="9d").fit(ORDERS))
    assert_frame_equal(scores(again), expected)


def test_kinds_of_event_have_weights_and_a_dislike_sinks():
    model = lc.EASE().fit(ORDERS)
    best, second = model.recommend("u001", 2).item

    model.record("u001", best, event="Dislike").record("u001", second, event="view")

    assert model.recommend("u001", 100).item.iloc[-1] == best
    assert model.complete().loc["u001", second] == 0.2
    with pytest.raises(lc.ParameterError, match="Did you mean 'purchase'"):
        model.record("u001", best, event="purchse")


@pytest.mark.parametrize(
    ("half_life", "table", "message"),
    [
        ("7d", purchases(), "needs the table's times"),
        ("7d", sequences(), "only an order"),
        (7, ORDERS, "with its unit"),
        ("-7d", ORDERS, "with its unit"),
    ],
)
def test_an_impossible_half_life_is_refused(half_life, table, message):
    with pytest.raises(lc.LacunarError, match=message):
        lc.Popular(half_life=half_life).fit(table)


@pytest.mark.parametrize("moment", ["soon", np.nan, True, pd.NaT])
def test_an_event_with_an_unreadable_time_changes_nothing(moment):
    model = lc.Popular().fit(ORDERS)

    with pytest.raises(lc.ParameterError, match="time must be a date"):
        model.record("new", "i001", time=moment)

    assert "new" not in model.table_.rows
