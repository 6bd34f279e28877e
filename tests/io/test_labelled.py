"""SPSS and Stata files. pandas writes the Stata ones, independently of the reader's library."""

import numpy as np
import pandas as pd
import pytest

import lacunar as lc
from lacunar.io.formats.sources import read_grid
from lacunar.io.pairs import read_pairs

pyreadstat = pytest.importorskip("pyreadstat")

AGREE = {1: "Disagree", 2: "Neutral", 3: "Agree"}
FILMS = {1: "Up", 2: "Heat", 3: "Amélie"}
RATINGS = pd.DataFrame(
    {
        "user": [10, 10, 11, 11, 12],
        "film": [1, 2, 1, 3, 2],
        "rating": [1, 5, 4, 2, 3],
        "date": pd.date_range("2024-03-01 12:30", periods=5),
    }
)


@pytest.fixture(params=["sav", "zsav", 114, 118])
def save(request, tmp_path):
    def saved(frame, labels):
        path, form = tmp_path / "data", request.param
        if isinstance(form, int):
            frame.to_stata(path, write_index=False, version=form, value_labels=labels)
        else:
            pyreadstat.write_sav(frame, path, compress=form == "zsav", variable_value_labels=labels)
        return path

    return saved


def test_labels_name_the_items_and_a_labelled_rating_is_a_number(save):
    path = save(RATINGS, {"film": FILMS, "rating": {1: "Awful", 5: "Superb"}})
    named = RATINGS.assign(film=RATINGS["film"].map(FILMS))
    read, expected = (lc.read(x).to_frame().to_numpy().tolist() for x in (path, named))

    assert sorted(read) == sorted(expected)
    assert read_pairs(path)[1].to_pylist() == list(named["film"])


def test_labelled_kinds_of_event_go_by_their_labels(save):
    kinds = {1: "view", 2: "purchase"}
    events = RATINGS[["user", "film"]].assign(event=[1, 2, 2, 1, 2])
    read, expected = (
        lc.read(save(events, {"event": kinds})),
        lc.read(events.replace({"event": kinds})),
    )

    assert read.event_weights == expected.event_weights
    assert list(read.cells.values) == list(expected.cells.values) != [1] * 5


def test_a_survey_has_its_labels_in_the_order_of_their_codes(save, command):
    answers = pd.DataFrame(np.random.default_rng(0).integers(1, 4, (60, 3)), columns=[*"abc"])
    path = save(answers, {"a": AGREE, "b": {1: "Low", 3: "High"}, "c": {1: "X", 2: "X", 3: "Y"}})
    expected = [
        "a=Disagree",
        "a=Neutral",
        "a=Agree",
        "b=Low",
        "b=2",
        "b=High",
        "c=X (1)",
        "c=X (2)",
        "c=Y",
    ]
    table = lc.MCA().fit(path).table_

    assert list(table.columns) == expected
    assert table.cells.column_counts()[2] == (answers["a"] == 3).sum()
    assert set(expected) <= set(command("ca", path).frame["label"])


def test_a_labelled_field_is_filled_with_its_labels(tmp_path, command):
    random = np.random.default_rng(0)
    film = random.integers(1, 4, 60)
    frame = pd.DataFrame({key: random.normal(5 * (film == 2)) for key in ("x", "y", "z")})
    frame["kind"] = np.where(np.arange(60) < 6, np.nan, film)
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels={"kind": FILMS})
    filled = command("complete", "a.sav").frame["kind"]

    assert set(filled) == set(FILMS.values())
    assert list(filled == "Heat") == list(film == 2)


def test_spss_codes_for_no_answer_are_missing(tmp_path):
    frame = pd.DataFrame({"q": [1, 98, 99, -1], "age": [30, 999, 41, 52], "town": [*"a?b", ""]})
    pyreadstat.write_sav(
        frame,
        path := tmp_path / "a.sav",
        missing_ranges={"q": [{"lo": 98, "hi": 99}, -1], "age": [999], "town": ["?"]},
        variable_value_labels={"q": AGREE | {99: "Refused"}, "age": {999: "Refused"}},
    )
    grid = read_grid(path)

    assert [field.to_pylist() for field in grid.fields] == [
        [1, None, None, None],
        [30, None, 41, 52],
        ["a", None, "b", None],
    ]
    assert grid.value_labels == {0: {"1": "Disagree"}}
    assert "q 98 to 99, -1; age 999" in grid.notes[0]


def test_statas_lettered_codes_are_missing(tmp_path):
    pd.DataFrame({"q": np.int8([1, 2, 3])}).to_stata(path := tmp_path / "a.dta", write_index=False)
    path.write_bytes(path.read_bytes().removesuffix(b"\2\3") + bytes([102, 3]))  # 102 is .a

    assert read_grid(path).fields[0].to_pylist() == [1, None, 3]


def test_statas_floats_read_as_they_were_typed(tmp_path):
    pd.DataFrame({"x": np.float32([5.1, 3])}).to_stata(tmp_path / "a.dta", write_index=False)

    assert read_grid(tmp_path / "a.dta").fields[0].to_pylist() == [5.1, 3]


def test_a_file_that_was_cut_short_is_refused(save):
    path = save(RATINGS, {})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    with pytest.raises(lc.TableError, match=r"not a readable (SPSS|Stata) file"):
        lc.read(path)
