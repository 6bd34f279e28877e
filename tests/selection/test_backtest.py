"""`evaluate` against a backtest in plain pandas."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import orders, purchases, sequences

import lacunar as lc

PERIOD = pd.Timedelta(days=28)
BOUGHT = orders()
RETURNED = BOUGHT.sample(150, random_state=0).assign(
    quantity=-1, date=lambda f: f.date + PERIOD / 2
)
ORDERS = pd.concat([BOUGHT, RETURNED[RETURNED.date <= BOUGHT.date.max()]], ignore_index=True)
CUT = ORDERS.date.max() - PERIOD


def pairs(lines):
    totals = lines.groupby(["user", "item"]).quantity.sum()
    return totals[totals > 0].reset_index().groupby("user").item.agg(set)


def plain_ndcg(lists, past, future, keep_seen):
    had, values = pairs(past), []
    for user, taken in pairs(future).items():
        if user in had and (wanted := taken if keep_seen else taken - had[user]):
            gains = 1 / np.log2(np.arange(2, 12))
            hits = lists.item[lists.user == user].isin(wanted).to_numpy()
            values.append(gains[: len(hits)] @ hits / gains[: len(wanted)].sum())
    return np.mean(values)


@pytest.mark.parametrize("keep_seen", [False, True])
@pytest.mark.parametrize("model", [lc.EASE(half_life="30d", penalty=20), lc.BuyAgain()], ids=repr)
def test_rolling_periods_agree_with_pandas(model, keep_seen):
    expected = []
    for cut in CUT, CUT - PERIOD, CUT - 2 * PERIOD:
        past, future = (
            ORDERS[ORDERS.date <= cut],
            ORDERS[(ORDERS.date > cut) & (ORDERS.date <= cut + PERIOD)],
        )
        lists = model.clone().fit(past).recommend(keep_seen=keep_seen)
        expected.append(plain_ndcg(lists, past, future, keep_seen))

    split = lc.Split("time", horizon="28d", n_folds=3)
    board = lc.evaluate(model, ORDERS, split=split, keep_seen=keep_seen)

    assert board.ndcg.iloc[0] == pytest.approx(np.mean(expected))
    assert board.ndcg_low.iloc[0] < board.ndcg.iloc[0] < board.ndcg_high.iloc[0]


def test_the_last_basket_agrees_with_pandas():
    is_last = BOUGHT.date == BOUGHT.groupby("user").date.transform("max")
    is_last &= BOUGHT.groupby("user").date.transform("nunique") > 1
    lists = lc.NextItem().fit(BOUGHT[~is_last]).recommend(keep_seen=True)

    board = lc.evaluate("next-item", BOUGHT, split="last", keep_seen=True)

    assert board.ndcg["NextItem"] == pytest.approx(
        plain_ndcg(lists, BOUGHT[~is_last], BOUGHT[is_last], True)
    )


def test_changing_lines_after_the_cut_changes_no_list():
    cut = CUT + pd.Timedelta(hours=1)
    past, future = ORDERS[ORDERS.date < cut], ORDERS[ORDERS.date > cut]
    # Other items and users appear, and a user and an item are returned away altogether.
    undone = past[(past.user == "u000") | (past.item == "i020")]
    undone = undone.assign(quantity=-undone.quantity, date=future.date.max())
    strange = future.assign(item="a" + future.item, user=future.user.str.replace("u1", "a1"))
    split = lc.Split("time", horizon="28d", cut=cut)

    lists = [
        lc.Auto().fit(next(split.folds(lc.read(pd.concat([past, *later])))).train).recommend()
        for later in ([future], [strange, undone])
    ]

    assert_frame_equal(*lists, check_exact=True)
    assert_frame_equal(lists[0], lc.Auto().fit(past).recommend(), check_exact=True)


def test_lists_made_elsewhere_are_judged_like_a_models(tmp_path):
    past, future = BOUGHT[BOUGHT.date <= CUT], BOUGHT[BOUGHT.date > CUT]
    lists = lc.EASE().fit(past).recommend()[["user", "rank", "item"]].sample(frac=1, random_state=0)
    lists.to_csv(tmp_path / "lists.csv", index=False)
    models = {
        "frame": lists,
        "file": tmp_path / "lists.csv",
        "model": lc.EASE(),
        "half": lists[lists.user < "u150"],
    }

    board = lc.evaluate(models, past, test=future)

    expected = plain_ndcg(lists.sort_values("rank"), past, future, False)
    assert list(board.ndcg[:3]) == pytest.approx([expected] * 3)
    assert board.ndcg["half"] < 0.7 * expected
    assert "Recent bestsellers" in board.index


def test_lists_made_elsewhere_need_their_test_and_the_same_ids():
    lists = pd.DataFrame({"user": ["x"], "rank": [1], "item": ["y"]})

    with pytest.raises(lc.ParameterError, match="came after them"):
        lc.evaluate({"ours": lists}, BOUGHT)
    with pytest.raises(lc.TableError, match="Check their ids"):
        lc.evaluate({"ours": lists}, BOUGHT[BOUGHT.date <= CUT], test=BOUGHT[BOUGHT.date > CUT])


@pytest.mark.parametrize(
    ("frame", "method"), [(ORDERS, "time"), (sequences(), "last"), (purchases(), "random")]
)
def test_the_default_follows_the_tables_times(frame, method):
    evaluation = lc.Evaluation.run("ease", frame)

    assert evaluation.split.method == method
    assert ("Buy it again" in evaluation.records) == (method != "random")


def test_the_report_says_how_much_better_than_by_hand(tmp_path):
    evaluation = lc.Evaluation.run(["auto"], ORDERS)
    ndcg = evaluation.leaderboard().ndcg

    evaluation.report(tmp_path / "page.html")

    gain = ndcg["Auto"] / ndcg["Recent bestsellers"] - 1
    assert (
        f"Auto was {gain:.0%} better than recent bestsellers"
        in (tmp_path / "page.html").read_text()
    )


def test_odd_dates_are_named_and_do_not_move_the_cut():
    odd = BOUGHT.head(2).assign(date=pd.to_datetime(["2099-01-01", None]))

    with pytest.warns(lc.DataWarning) as caught:
        (fold,) = lc.Split("time", horizon="28d").folds(lc.read(pd.concat([BOUGHT, odd])))

    assert [str(w.message)[:20] for w in caught] == ["Took 1 line with no ", "Left out 1 line date"]
    assert fold.test.size == len(BOUGHT[BOUGHT.date > CUT].drop_duplicates(["user", "item"]))
