"""One rule for an event, by whichever way it comes."""

import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from samples import purchases, star_ratings

import lacunar as lc

TITLES = {"i001": "Toy Story (1995)", "i002": "Heat (1995)", "i003": "Heat (1972)"}
START = [("a", "x", 2.0), ("b", "x", 1.0), ("b", "y", 3.0), ("c", "w", -1.0)]
LINES = st.tuples(st.sampled_from("abcd"), st.sampled_from("wxyz"), st.sampled_from([-2, -1, 1, 2]))


def frame(lines):
    return pd.DataFrame(lines, columns=["user", "item", "quantity"])


def histories(model):
    return {(r, c): v for r, c, v in model.table_.to_frame().to_numpy()[:, :3]}


@given(lines=st.lists(LINES, min_size=1, max_size=10), cut=st.integers(0, 10))
@example(lines=[("d", "z", -1), ("d", "z", 1)], cut=1)
@example(lines=[("c", "w", 1)], cut=0)
def test_singly_in_a_batch_after_a_save_and_from_a_file_agree(lines, cut, tmp_path):
    totals = frame(START + lines).groupby(["user", "item"]).quantity.sum()
    singly, batch = lc.Popular().fit(frame(START)), lc.Popular().fit(frame(START))

    for number, line in enumerate(lines):
        if number == cut:
            singly.save(tmp_path / "m")
            singly = lc.load(tmp_path / "m")
        singly.record(*line)

    expected = totals[totals > 0].to_dict()
    assert histories(singly) == histories(batch.update(frame(lines))) == expected
    if (frame(lines).groupby(["user", "item"]).sum() > 0).any().item():
        read = lc.read(frame(lines), kind="counts")
        assert histories(lc.Popular().fit(frame(START)).update(read)) == expected
    if expected:
        assert histories(lc.Popular().fit(frame(START + lines))) == expected


def test_a_return_brings_no_user_or_item_in():
    model = lc.Popular().fit(frame(START)).record("new", "novelty", -1)

    assert model.table_.shape == (2, 2)


def test_fractions_that_cancel_leave_nothing():
    lines = [("d", "x", 0.1), ("d", "x", 0.2), ("d", "x", -0.3)]
    model = lc.Popular().fit(frame(START))

    for line in lines:
        model.record(*line)

    assert histories(model) == histories(lc.Popular().fit(frame(START + lines)))
    assert ("d", "x") not in histories(model)


@pytest.mark.parametrize("way", ["record", "update"])
def test_a_title_in_an_event_is_its_item(way):
    model = lc.EASE().fit(lc.read(star_ratings(), titles=TITLES))

    if way == "record":
        model.record("new visitor", "Toy Story", 5)
    else:
        model.update([("new visitor", "toy story", 2)])
        model.update([("new visitor", "Toy Story", 5), ("u001", "i001", 4)])

    assert model.table_.shape[1] == 40
    assert histories(model)["new visitor", "i001"] == 5
    assert "i001" not in set(model.recommend("new visitor", 50).item)
    assert "i001" not in set(model.recommend(n=50, deny=["Toy Story"]).item)


def test_a_title_and_its_id_in_one_batch_add_up():
    model = lc.Popular().fit(lc.read(purchases(), titles=TITLES))

    model.update(frame([("new", "Toy Story", 2), ("new", "i001", 3)]))

    assert histories(model)["new", "i001"] == 5


def test_a_shared_title_in_an_event_is_refused_and_changes_nothing():
    model = lc.Popular().fit(lc.read(star_ratings(), titles=TITLES))

    with pytest.raises(lc.UnknownLabelError, match="title of 2 items"):
        model.record("new", "Heat", 5)

    assert model.table_.shape == (80, 40)


def test_a_new_numeric_id_is_not_taken_for_a_title():
    lines = [("1", "7", 1), ("2", "8", 1)]
    model = lc.Popular().fit(lc.read(frame(lines), titles={"7": "300 (2007)"}))

    assert model.record("2", "300").table_.columns == ["7", "8", "300"]


@pytest.mark.parametrize("cls", [lc.ImplicitALS, lc.ItemKNN])
def test_threads_lose_no_event_and_lists_beside_them_stay_sound(cls):
    model, interval = cls().fit(purchases()), sys.getswitchinterval()

    def visit(number):
        model.record(f"new{number}", "i001").record("u001", f"novelty{number % 7}")
        return [line["item"] for line in model.list_for(f"new{number}", 100)]

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            lists = list(pool.map(visit, range(200)))
    finally:
        sys.setswitchinterval(interval)

    kept = histories(model)
    assert all(kept[f"new{number}", "i001"] == 1 for number in range(200))
    assert sum(kept["u001", f"novelty{k}"] for k in range(7)) == 200
    assert not any("i001" in items for items in lists)


@pytest.mark.parametrize(("before", "after"), [(None, 0o600), (0o644, 0o600), (0o640, 0o640)])
def test_a_model_file_is_private_unless_given_to_a_group(before, after, tmp_path):
    path = tmp_path / "m.lacunar"
    if before:
        path.touch()
        path.chmod(before)

    lc.Popular().fit(np.eye(3)).save(path)

    assert stat.S_IMODE(path.stat().st_mode) == after


def test_on_windows_the_access_list_is_cut_to_the_owner_before_writing(tmp_path, monkeypatch):
    from lacunar.runtime import files

    calls = []
    monkeypatch.setattr(files.sys, "platform", "win32")
    monkeypatch.setattr(
        files.subprocess, "run", lambda words, **_: calls.append((words, len(open_(words[1]))))
    )

    def open_(name):
        return files.Path(name).read_bytes()

    with files.replacing(tmp_path / "m", private=True) as stream:
        stream.write(b"histories")

    ((words, n_bytes),) = calls
    assert (words[0], words[2:], n_bytes) == (
        "icacls",
        ["/inheritance:r", "/grant:r", "*S-1-3-4:F"],
        0,
    )
