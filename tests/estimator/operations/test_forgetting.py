"""A forgotten user is in no answer and in no saved byte, whatever the model."""

import copy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import START, orders, purchases, star_ratings

import lacunar as lc
from lacunar.estimator.persistence.registry import registered

ANN, AMOUNT, RETURNED = "ann.secret@example.com", 3.1415, -7.0625
WHEN = START + pd.Timedelta("100 days 3:25:45")
MODELS = {
    **{(name, kind): cls for name, cls in registered(lc.Recommender).items() for kind in cls.kinds},
    ("ease by users", "counts"): lambda: lc.EASE(method="users", half_life="90d"),
}


@cache
def lines(kind):
    frame = orders(70) if kind == "counts" else star_ratings(n_users=50)
    if kind == "ratings":
        frame["date"] = START + pd.to_timedelta(frame.index % 200, "D")
    own = [(ANN, f"i{k:03}", AMOUNT, WHEN) for k in (1, 4, 5, 9, 16, 25, 36)]
    own += [(ANN, "i002", RETURNED, WHEN)] * (kind == "counts")
    return pd.concat([frame, pd.DataFrame(own, columns=frame.columns)], ignore_index=True)


@cache
def fitted(key):
    return MODELS[key]().fit(lc.read(lines(key[1]), kind=key[1]).noting(f"Merged {ANN}."))


def saved(model, tmp_path):
    model.save(path := tmp_path / "m.lacunar")
    return path.read_bytes()


def traces(model):
    """What a file could hold of Ann, as bytes."""
    numbers = AMOUNT, RETURNED, WHEN.timestamp()
    found = [
        ANN.encode(),
        np.float32(AMOUNT).tobytes(),
        *(np.float64(x).tobytes() for x in numbers),
    ]
    row = model.table_.rows.find([ANN])
    found.append(model.table_.cells.take(row).indices.tobytes())
    for part in [*model.members, *(m.model_ for m in model.members if hasattr(m, "model_"))]:
        if hasattr(part, "row_factors_") and part.row_factors_[row].any():
            found.append(part.row_factors_[row].tobytes())
        biases = getattr(part, "effects_", None) or getattr(part, "baseline_", None)
        if biases and biases.rows[row].any():
            found.append(biases.rows[row].tobytes())
    return found


@pytest.mark.parametrize("key", MODELS, ids="-".join)
def test_a_forgotten_user_is_in_no_answer_and_no_byte(key, tmp_path):
    model = copy.deepcopy(fitted(key)).record("newcomer", "i001").record(ANN, "i049", time=WHEN)
    before, content, wanted = model.recommend(), saved(model, tmp_path), traces(model)
    assert sum(trace in content for trace in wanted) >= 3

    model.forget(ANN)

    content = saved(model, tmp_path)
    assert [trace for trace in wanted if trace in content] == []
    for after in model, lc.load(tmp_path / "m.lacunar"):
        lists = after.recommend()
        assert set(lists.user) == set(before.user) - {ANN}
        assert_frame_equal(
            after.recommend(ANN).drop(columns="user"), after.recommend("x").drop(columns="user")
        )
        assert ANN not in set(after.audience("i003", 1000, keep_seen=True).user)
        assert ANN not in after.explain("u001", "i004").to_csv()
        if key[0] not in ("user-knn", "ease by users"):  # There, Ann's history had a vote.
            expected = before[before.user != ANN].score.to_numpy()
            np.testing.assert_allclose(lists.score, expected, atol=1e-4)
    again = model.record(ANN, "i003")
    assert again.recommend(ANN, only_seen=True).item.tolist() == ["i003"]


@pytest.mark.parametrize("gone", [["u003"], ["u000", "u001", "u040", "u079"]])
@pytest.mark.parametrize("says_whose", [True, False])
def test_ease_by_users_becomes_the_fit_without_them(gone, says_whose):
    frame = purchases()
    model = lc.EASE(method="users", penalty=20).fit(frame)
    model.is_stored_ = model.is_stored_ if says_whose else None
    expected = model.clone().fit(frame[~frame.user.isin(gone)])

    for users in gone[:1], gone[1:]:
        model.forget(users)

    assert_frame_equal(model.recommend(), expected.recommend(), atol=1e-4)
    assert model.by_users_.cells.shape == expected.by_users_.cells.shape


def test_ease_outlives_all_whom_it_was_fitted_to(tmp_path):
    model = lc.EASE(method="users").fit(purchases()).record("newcomer", "i001")

    saved(model.forget(purchases().user.unique()), tmp_path)

    assert not lc.load(tmp_path / "m.lacunar").recommend("newcomer").score.any()


@pytest.mark.parametrize("name", ["ease-by-users", "user-knn", "auto"])
def test_a_file_of_the_first_format_can_forget(name, tmp_path):
    model = lc.load(Path(__file__).parents[2] / "formats" / "1" / f"{name}.lacunar")
    user, n_users = model.table_.rows[3], model.table_.shape[0]

    saved(model.forget(user), tmp_path)

    users = set(lc.load(tmp_path / "m.lacunar").recommend().user)
    assert user not in users
    assert len(users) == n_users - 1


def test_a_neighbour_is_no_longer_a_reason():
    model = lc.UserKNN().fit(purchases())
    item = model.recommend("u001").item[0]
    neighbour = model.explain("u001", item).query("kind == 'user'").user.iloc[0]

    model.forget(neighbour)

    assert neighbour not in set(model.explain("u001", item).user)
    with pytest.raises(lc.UnknownLabelError):
        model.similarity_between("u001", neighbour)


def test_one_who_only_sent_things_back_is_forgotten_too(tmp_path):
    model = lc.Popular().fit(purchases()).record(ANN, "i001", -1)
    assert ANN.encode() in saved(model, tmp_path)

    assert ANN.encode() not in saved(model.forget(ANN), tmp_path)


def test_the_table_that_was_fitted_is_left_alone_and_so_is_a_refusal():
    model = lc.ImplicitALS().fit(table := lc.read(purchases())).forget("u001")
    lists = model.recommend()

    with pytest.warns(lc.DataWarning, match="1 unknown user to forget: 'u001'"):
        model.forget(["u001"])
    with pytest.raises(lc.TableError, match="all of its users"):
        model.forget(model.table_.rows)

    assert "u001" in table.rows
    assert_frame_equal(model.recommend(), lists)


class Own(lc.Recommender):
    def _fit(self, table):
        self.by_user_ = table.to_scipy().toarray().T
        self.inner_ = lc.ImplicitALS().fit(replace(table))

    def _scores(self, users):
        return self.by_user_[:, users.rows].T.copy()


def own_class(name, *axes):
    state = {"by_user_": lc.learned(*axes), "inner_": lc.learned()}
    hints = {"by_user_": np.ndarray, "inner_": lc.Recommender}
    return lc.register(type(name, (Own,), {**state, "__annotations__": hints}))


def test_a_users_own_model_forgets_by_its_declarations(monkeypatch, tmp_path):
    monkeypatch.setattr("lacunar.estimator.persistence.registry._added", {})
    model = own_class("Declared", "columns", "rows")().fit(lines("counts"))
    expected = model.recommend("u005", keep_seen=True)

    content = saved(model.forget([ANN, "u000"]), tmp_path)

    assert ANN.encode() not in content
    assert np.float64(AMOUNT).tobytes() not in content
    assert_frame_equal(model.recommend("u005", keep_seen=True), expected)
    with pytest.raises(lc.TableError, match=r"Unsaid\.by_user_ may hold"):
        own_class("Unsaid")().fit(purchases()).forget("u001")
