"""Horizons, carts and backtests on the command line."""

from collections import OrderedDict

import pandas as pd
import pytest
from samples import orders, purchases, sequences

import lacunar as lc


@pytest.fixture(autouse=True)
def files(command):
    for name, frame in ("orders", orders()), ("visits", sequences()), ("plain", purchases()):
        frame.to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize(
    ("horizon", "said"), [("7d", "next 7 days"), ("next", "next item"), ("none", "ignored")]
)
def test_a_fit_takes_a_horizon(command, horizon, said):
    assert said in command("fit", "orders.csv", "--horizon", horizon, "-o", "m.lacunar").err
    assert lc.load("m.lacunar").horizon == (None if horizon == "none" else horizon)
    assert "already fitted" in command("recommend", "m.lacunar", "--horizon", horizon).err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("recommend orders.csv --model ease --horizon 7d", "EASE, which has none"),
        ("recommend orders.csv --horizon 7", "such as '12h'"),
        ("recommend visits.csv --horizon 7d", "only an order"),
        ("recommend orders.csv --user a --user b --history c", "one --user, not 2"),
        ("evaluate plain.csv --horizon 7d", "needs the table's times"),
        ("evaluate orders.csv --split random --horizon 7d", "needs the split 'time'"),
        ("evaluate orders.csv --cut soon", "cut must be a date"),
        ("evaluate orders.csv --lists plain.csv", "their cut"),
    ],
)
def test_what_cannot_apply_is_refused(command, words, said):
    run = command(*words.split())
    assert (run.status, said in run.err) == (2, True), run.err


def test_a_half_life_is_set(command):
    run = command("recommend", "orders.csv", "--model", "popular", "--set", "half_life=7d")
    pd.testing.assert_frame_equal(run.frame, lc.Popular(half_life="7d").fit(orders()).recommend())


def test_carts_repeats_and_probabilities(command):
    (model := lc.Auto().fit(orders())).save("m.lacunar")
    cart, words = ["i050", "i001", "i050"], ["m.lacunar", "--user", "u001"]
    words += [f"--history={item}" for item in cart]

    expected = model.recommend("u001", history=cart, only_seen=True)
    pd.testing.assert_frame_equal(command("recommend", *words, "--only-seen").frame, expected)
    reasons = command("explain", *words, "--item", "i050").frame
    pd.testing.assert_frame_equal(reasons, model.explain("u001", "i050", history=cart))
    audience = command("audience", "m.lacunar", "i050").frame
    assert list(audience.probability) == pytest.approx(list(model.audience("i050").probability))


def test_a_history_is_in_order(command):
    (model := lc.NextItem().fit(sequences())).save("m.lacunar")
    for entries, history, first in [
        ("i020 i005", ["i020", "i005"], "i006"),
        ("i020 i005 i020", ["i020", "i005", "i020"], "i021"),
        ("i020=2 i005 i020", OrderedDict(i005=1, i020=3), "i021"),
    ]:
        found = command(
            "recommend", "m.lacunar", *(f"--history={e}" for e in entries.split())
        ).frame
        assert found.item[0] == first
        assert list(found.score) == pytest.approx(list(model.recommend(history=history).score))


@pytest.mark.parametrize(
    ("words", "split", "keep_seen"),
    [
        ("orders.csv", lc.Split("time"), False),
        ("orders.csv --horizon 7d --folds 2", lc.Split("time", horizon="7d", n_folds=2), False),
        ("orders.csv --keep-seen --split last", lc.Split("last"), True),
        ("orders.csv --horizon next", lc.Split("last"), False),
        ("visits.csv", lc.Split("last"), False),
        ("visits.csv --cut 3", lc.Split("time", cut=3), False),
        ("plain.csv --seed 3", lc.Split(random_state=3), False),
    ],
)
def test_evaluate_holds_out_what_it_says(command, words, split, keep_seen):
    run = command("evaluate", *words.split(), "--model", "item-knn")
    table = lc.read(words.split()[0])
    board = lc.evaluate({"item-knn": lc.ItemKNN()}, table, split=split, keep_seen=keep_seen)

    assert f"Held out {split.describe(table)}." in run.err.splitlines()
    found = run.frame.set_index("model").ndcg[board.index]
    assert list(found) == pytest.approx(list(board.ndcg))


def test_a_backtest_compares_auto_and_lists_made_elsewhere(command):
    lines = orders()
    cut = lines.date.max() - pd.Timedelta(days=28)
    lines[lines.date < cut].to_csv("before.csv", index=False)
    command("recommend", "before.csv", "--model", "popular", "-o", "theirs.csv")
    lines[lines.date >= cut].to_csv("after.csv", index=False)

    for words in ["orders.csv", "--cut", cut.date()], ["before.csv", "--test", "after.csv"]:
        ndcg = command("evaluate", *words, "--lists", "theirs.csv").frame.set_index("model").ndcg
        assert ndcg["theirs.csv"] == pytest.approx(ndcg["popular"])
        assert min(ndcg["auto"], ndcg["Recent bestsellers"]) > ndcg["popular"]
