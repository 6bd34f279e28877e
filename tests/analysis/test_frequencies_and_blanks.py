"""What is no count must not be analysed as one: labels, ids and holes."""

import numpy as np
import pandas as pd
import pytest

import lacunar as lc
from lacunar.io.options import UndecidedError
from lacunar.runtime.errors import TableError


def frequencies(**levels):
    frame = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    return frame.assign(Freq=np.random.default_rng(0).integers(1, 90, len(frame)))


@pytest.fixture
def saved(tmp_path):
    def save(frame):
        frame.to_csv(tmp_path / "in.csv", index=False)
        return tmp_path / "in.csv"

    return save


@pytest.mark.parametrize(
    "levels",
    [
        {"left": [1, 2, 3, 4], "right": [1, 2, 3]},
        {"finger": [9.4, 9.5, 9.6, 9.7], "height": [142.24, 144.78, 147.32]},
        {"Visit.frequency": list("abcd"), "stay": ["2-9", "10-19", "20+"]},
    ],
    ids=["codes", "fractions", "words"],
)
def test_two_fields_with_frequencies_are_a_cross_table(saved, levels):
    frame = frequencies(**levels)
    expected = lc.CA().fit(frame["Freq"].to_numpy().reshape(4, 3)).eigenvalues_
    series = frame.set_index(list(levels))["Freq"]

    np.testing.assert_allclose(lc.analyse(saved(frame)).eigenvalues_, expected)
    for name in "count", "proportion", None:
        np.testing.assert_allclose(lc.CA().fit(series.rename(name)).eigenvalues_, expected)


@pytest.mark.parametrize("levels", [["a", "b"], [1, 2, 3]], ids=["words", "codes"])
def test_three_questions_with_frequencies_are_a_weighted_survey(saved, levels):
    frame = frequencies(hair=levels, eye=levels, sex=["f", "m"])
    path = saved(pd.concat([frame.astype(str), pd.DataFrame({"hair": ["Total"], "Freq": [999]})]))
    mca = lc.analyse(path)

    assert mca.active_variables_.tolist() == ["hair", "eye", "sex"]
    assert mca.n_respondents_ == frame["Freq"].sum()
    with pytest.raises(UndecidedError, match="--mca") as refusal:
        lc.read(saved(frame))
    assert len(refusal.value.choices) == 3
    assert lc.read(path, **refusal.value.choices[0]).to_scipy().sum() == frame["Freq"].sum()


def test_a_factor_that_is_summed_over_is_named():
    table = lc.read(frequencies(shop=list("abc"), product=list("uvwxyz"), day=["sat", "sun"]))

    assert any(note.startswith("Left out 'day'") for note in table.notes)


def test_a_column_called_count_does_not_make_a_matrix_long(saved):
    counts = np.random.default_rng(0).poisson(2, (60, 4))

    assert lc.read(saved(pd.DataFrame(counts, columns=["a", "id", "b", "count"]))).shape == (60, 4)


def test_frequencies_count_as_people():
    frame = frequencies(a=list("xyz"), b=list("xy"), c=list("xy"))
    frame.loc[:1, "Freq"] = 0
    mca, n = lc.analyse(frame), frame["Freq"].sum()

    assert f"of {n} individuals (on 10 lines)" in mca.summary()
    assert mca.clusters(3).to_frame()["size"].sum() == n
    np.testing.assert_allclose(mca.to_frame().query("side == 'row'")["mass"], frame["Freq"] / n)


def test_an_id_that_repeats_is_no_count(saved):
    frame = pd.DataFrame(np.random.default_rng(0).poisson(20, (30, 4)), columns=list("abcd"))
    frame.insert(0, "ID", [1000025, *range(1000025, 1000315, 10)])
    table = lc.analyse(saved(frame)).table_

    assert table.columns.tolist() == list("abcd")
    assert "Left out 1 field of ids: 'ID'." in table.notes


def long_tailed(least):
    counts = np.random.default_rng(0).geometric(0.4, (150, 4)).astype(float)
    counts[0] = 600
    return pd.DataFrame(counts + least - 1, columns=list("abcd"))


@pytest.mark.parametrize("least", [0, 1, 40], ids=["zeros", "ones", "far from 0"])
def test_blanks_that_cannot_be_zeros_are_holes(saved, least):
    frame = long_tailed(least)
    frame.iloc[[3, 9], 1] = np.nan
    frame["a"] += 1  # No row is empty.
    path = saved(frame)

    assert lc.read(path).kind == "ratings"
    for source in path, lc.read(path):
        with pytest.raises(TableError, match=r"line 5, field 'b' is blank.*--kind counts"):
            lc.CA().fit(source)
    assert "Took 2 blank cells as 0." in lc.analyse(path, kind="counts").table_.notes


def test_a_cross_table_may_leave_its_zeros_blank(saved):
    frame = long_tailed(0)
    frame = frame[frame.any(axis=1)]
    table = lc.analyse(saved(frame.replace(0, np.nan))).table_

    np.testing.assert_array_equal(table.to_scipy().toarray(), frame)
    assert f"Took {(frame == 0).sum().sum()} blank cells as 0." in table.notes
