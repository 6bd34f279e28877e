import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import purchases, star_ratings

import lacunar as lc
from lacunar.data.growing import GrowingCells
from lacunar.estimator.persistence.registry import registered
from lacunar.estimator.recommender import Recommender

START = {("a", "x"): 2.0, ("b", "x"): 1.0, ("b", "y"): 3.0}
EVENTS = st.tuples(
    st.sampled_from("abcd"), st.sampled_from("wxyz"), st.sampled_from([-2, 0.25, 1, 4])
)


def cells_in(model):
    return {(row, column): value for row, column, value in model.table_.to_frame().to_numpy()}


@pytest.mark.parametrize("kind", ["ratings", "counts"])
@given(st.lists(EVENTS | st.none(), max_size=12))
def test_events_act_as_on_a_dictionary(kind, events):
    frame = pd.DataFrame([(*pair, v) for pair, v in START.items()], columns=["user", "item", "v"])
    table, expected = lc.read(frame, kind=kind), dict(START)
    model, totals = lc.Popular().fit(table), dict(START)

    for event in events:
        if event is None:  # Reading everything merges the changes.
            assert cells_in(model) == pytest.approx(expected)
            continue
        model.record(*event)
        totals[event[:2]] = event[2] + (totals.get(event[:2], 0) if kind == "counts" else 0)
        expected = {pair: v for pair, v in totals.items() if v > 0 or kind == "ratings"}
        assert all((event[0], line["item"]) not in expected for line in model.list_for(event[0]))

    assert cells_in(model) == pytest.approx(expected)
    assert (model.table_.n_cells, table.n_cells, table.shape) == (len(expected), 3, (2, 2))


@pytest.mark.parametrize("cls", registered(Recommender).values())
def test_an_event_and_the_next_list_never_rebuild_the_table(cls, monkeypatch):
    model = cls().fit(star_ratings()).record("u001", "i001", 5)
    monkeypatch.delattr(GrowingCells, "merged")

    model.record("newcomer", "i001", 5).record("u002", "novelty", 5).record("u003", "novelty", 4)

    if cls is not lc.UserKNN:  # Its next list searches the users afresh.
        assert "i001" not in [line["item"] for line in model.list_for("newcomer", 100)]
        assert "novelty" in [line["item"] for line in model.list_for("u001", 100)]
    assert model.table_.shape == (81, 41)


@pytest.mark.parametrize("cls", [lc.SoftImpute, lc.ImplicitALS])
def test_a_new_item_is_learned_event_by_event_also_after_loading(cls, tmp_path):
    frame = star_ratings(n_users=300)
    model, original = cls().fit(frame), frame.query("rating >= 4").item.mode()[0]

    for number, (user, _, rating) in enumerate(frame[frame.item == original].to_numpy()[:64]):
        model.record(user, "twin", rating)
        if number == 40:
            model.save(tmp_path / "m")
            model = lc.load(tmp_path / "m")

    assert original in set(model.similar("twin", 3).item)
    score = model.recommend(user, keep_seen=True, allow=["i001"]).score[0]
    assert model.explain(user, "i001").contribution.sum() == pytest.approx(score, abs=1e-4)


def test_numbers_stay_numbers_beside_a_label_that_cannot_be_one():
    model = lc.Popular().fit(np.eye(3)).record("7", 0)
    assert model.table_.rows == [0, 1, 2, 7]

    assert model.record("007", 0).table_.rows == [0, 1, 2, 7, "007"]


@pytest.mark.parametrize(
    "event",
    [
        (" ", "x", 1),
        (None, "x", 1),
        ("a", "x" * 10_001, 1),
        ("a", ["x"], 1),
        ("a", "x", np.inf),
        ("a", "x", "5"),
    ],
)
def test_a_bad_event_changes_nothing(event):
    model = lc.Popular().fit(purchases())

    with pytest.raises(lc.ParameterError):
        model.record(*event)

    assert model.table_.shape == lc.read(purchases()).shape


def test_list_for_is_recommend_without_the_frame():
    model = lc.ImplicitALS().fit(lc.read(purchases(), titles={"i001": "Up"}))

    for user in "u001", "stranger":
        expected = model.recommend(user, 50).drop(columns="user")
        pd.testing.assert_frame_equal(
            pd.DataFrame(model.list_for(user, 50)), expected, check_dtype=False
        )
