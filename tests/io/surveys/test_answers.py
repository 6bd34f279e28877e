"""What each field of a survey is taken for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lacunar as lc

N = 240


@pytest.fixture
def answers():
    random = np.random.default_rng(0)
    return pd.DataFrame({f"Q{k}": random.choice(["no", "yes", "maybe"], N) for k in range(1, 6)})


def cycled(values):
    return [values[k % len(values)] for k in range(N)]


def categories(mca, name):
    return [x.removeprefix(f"{name}=") for x in mca.table_.columns if x.startswith(f"{name}=")]


@pytest.mark.parametrize("mark", [";", ", ", ",", "|", list])
def test_several_answers_share_a_vote(answers, mark):
    chosen = cycled(
        [["Desk"], ["Web", "Desk"], ["App (iOS, Android)"], ["Web"], [], ["Desk", "Web"]]
    )
    answers["use"] = chosen if mark is list else [mark.join(parts) for parts in chosen]

    mca = lc.MCA().fit(answers)

    assert categories(mca, "use") == ["App (iOS, Android)", "Desk", "Web", "(missing)"]
    assert_allclose(mca.category_shares_[-4:], np.array([1, 3, 3, 1]) / 6)
    assert_allclose(mca.column_masses_[-4:] * 6, np.array([1, 2, 2, 1]) / 6)
    assert_allclose(mca.transform(answers[1:2]), mca.row_coordinates_[1:2], atol=1e-9)
    uses_desk = pd.Series(["Desk" in parts for parts in chosen])
    correlations = mca.row_coordinates_.corrwith(uses_desk)
    assert_allclose(mca.test_values_.loc["use=Desk"], correlations * np.sqrt(N - 1))


@pytest.mark.parametrize(
    "values",
    [
        ["Yes, often", "Yes, rarely", "No", "No, never"],
        ["Under $10,000", "$10,000 to $20,000", "Over $20,000"],
        ["Married, with children", "Married", "Single, with children", "Single"],
    ],
)
def test_a_comma_does_not_make_two_answers(answers, values):
    assert categories(lc.MCA().fit(answers.assign(x=cycled(values))), "x") == sorted(values)


def test_na_and_a_blank_are_one_category_but_none_and_north_america_are_answers(answers, tmp_path):
    answers["sport"] = cycled(["None", "Some", "NA", "", "N/A", "Some"])
    answers["region"] = cycled(["EU", "NA", "APAC"])
    answers.to_csv(tmp_path / "s.csv", index=False)

    for source in answers, tmp_path / "s.csv":
        mca = lc.MCA().fit(source)
        assert categories(mca, "sport") == ["None", "Some", "(missing)"]
        assert categories(mca, "region") == ["APAC", "EU", "NA"]


def test_declared_codes_are_no_answer(answers, tmp_path):
    answers.assign(x=cycled([1, 2, 99, np.nan]), age=cycled([*range(20, 59), 99])).to_csv(
        tmp_path / "s.csv", index=False
    )

    mca = lc.analyse(tmp_path / "s.csv", missing=99)

    assert categories(mca, "x") == ["1", "2", "(missing)"]
    assert mca.clusters(1).numeric_means()["mean"].tolist() == pytest.approx([39])


def test_numbers_are_codes_or_measures(answers):
    frame = answers.assign(nps=cycled([*range(11), 98, 99]), age=cycled(range(18, 71)))
    frame = frame.assign(children=cycled([0, 1, 2, 3, 0]), town=pd.Categorical(cycled(range(17))))

    usual = lc.MCA().fit(frame)
    told = lc.MCA(numeric_columns=["children"], categorical_columns=["age"]).fit(frame)

    assert list(usual.numeric_correlations_.index) == ["age"]
    assert list(told.numeric_correlations_.index) == ["children"]
    assert len(categories(told, "age")) == 53
    with pytest.raises(lc.TableError, match="'Q1' is not numeric"):
        lc.MCA(numeric_columns=["Q1"]).fit(frame)


def test_categorical_fields_read_as_their_values(answers):
    answers.loc[::7, "Q2"] = None
    typed = answers.astype(pd.CategoricalDtype(["yes", "unused", "no", "maybe"]))

    pd.testing.assert_frame_equal(lc.MCA().fit(typed).to_frame(), lc.MCA().fit(answers).to_frame())


@pytest.mark.parametrize(
    ("name", "values", "is_weight"),
    [
        ("weight", [0.4, 0.9, 1.1, 1.3, 0.7, 1.55, 1.0], True),
        ("weight", [910.5, 3000.25, 1200.0, 750.1, 800.0, 4000.0, 990.0], True),
        ("survey_weight", [2, 3, 5], True),
        ("weight", [61.5, 70.2, 80.1, 55.0, 92.3, 66.6, 75.0], False),
        ("weight", [1, 2, 3], False),
        ("frequency", [1, 2, 3, 4, 5], False),
    ],
)
def test_weights_are_told_from_kilograms_and_questions(answers, name, values, is_weight):
    frame = answers.assign(**{name: cycled(values)})

    assert lc.MCA().fit(frame).weights_name_ == (name if is_weight else None)
    assert lc.MCA(weights=None).fit(frame).weights_ is None


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("w", "record 2, field 'w' holds the weight -1"),
        ("Q1", "which is not a number"),
        ("wait", "no field 'wait'"),
        ([1, 2], "each of the 240 lines"),
        ([0] * N, "2 lines with a weight above 0"),
    ],
)
def test_bad_weights(answers, weights, message):
    with pytest.raises(lc.LacunarError, match=message):
        lc.MCA(weights=weights).fit(answers.assign(w=cycled([1, -1])))


@pytest.mark.parametrize(
    "entries", [["Q2:Q4"], ["2-4"], ["q4..q2"], ["Q2, Q3,Q4"], ["Q2-Q3", 4], ["*2", "3:4"]]
)
def test_lists_and_ranges_of_fields(answers, entries):
    assert lc.MCA(variables=entries).fit(answers).variables_ == ["Q2", "Q3", "Q4"]
    assert lc.MCA(supplementary_columns=entries).fit(answers).active_variables_ == ["Q1", "Q5"]
    assert lc.analyse(answers, skip=entries, content="survey").variables_ == ["Q1", "Q5"]


def test_a_name_is_never_taken_for_a_range(answers):
    named = answers.rename(columns={"Q5": "Q1-Q3, or else"})

    assert len(lc.MCA(supplementary_columns=["Q1-Q3, or else"]).fit(named).active_variables_) == 4
    with pytest.raises(lc.TableError, match="no field 'Q9'"):
        lc.MCA(variables=["Q1:Q9"]).fit(answers)
    with pytest.raises(lc.TableError, match="Nothing matches 'R"):
        lc.MCA(variables=["R*"]).fit(answers)


def test_copies_and_long_lists_shape_no_axis(answers):
    frame = answers.assign(again=answers.Q2.str.upper(), agrees=answers.Q3 == "yes")
    frame["state"] = np.random.default_rng(1).choice([f"s{k}" for k in range(30)], N)

    mca = lc.analyse(frame)

    assert (mca.active_variables_, mca.variables_) == (list(answers), list(frame))
    assert lc.MCA().fit(frame).active_variables_ == list(frame)
    assert lc.analyse(frame, variables=["Q1:state"]).active_variables_ == list(frame)


def test_comments_and_times_are_left_out(answers):
    essays = [f"I think, on the whole, that {k}" + " and so on" * 9000 * (k == 3) for k in range(N)]
    frame = answers.assign(comment=essays, sent=pd.date_range("2024", periods=N, freq="h"))

    with pytest.warns(lc.DataWarning, match="'comment'"):
        assert lc.MCA().fit(frame).variables_ == list(answers)
