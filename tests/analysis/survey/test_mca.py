from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from analysis.oracles import residuals
from numpy.testing import assert_allclose

import lacunar as lc


def test_corrections(survey):
    plain = np.linalg.svd(residuals(pd.get_dummies(survey)))[1] ** 2
    corrected = (4 / 3 * (plain[plain > 1 / 4] - 1 / 4)) ** 2
    pairs = [pd.crosstab(survey[a], survey[b]) for a, b in combinations(survey, 2)]
    between_variables = np.mean([np.sum(residuals(pair) ** 2) for pair in pairs])

    benzecri = lc.MCA(n_components=1, correction="benzecri").fit(survey)
    greenacre = lc.MCA(n_components=8, correction="greenacre").fit(survey)

    assert len(corrected) > 1
    assert_allclose(benzecri.explained_inertia_, corrected[0] / corrected.sum())
    assert_allclose(greenacre.eigenvalues_, np.pad(corrected, (0, 8 - len(corrected))))
    assert greenacre.total_inertia_ == pytest.approx(between_variables)


def test_two_corrected_variables_give_the_ca_of_their_cross_table(survey):
    mca = lc.MCA(correction="greenacre").fit(survey[["a", "b"]])
    ca = lc.CA().fit(pd.crosstab(survey["a"], survey["b"]))

    assert_allclose(mca.explained_inertia_, ca.explained_inertia_)


def test_supplementary_variables_and_new_individuals(survey, tmp_path):
    lc.MCA(supplementary_columns=["d"]).fit(survey).save(tmp_path / "m.lacunar")
    mca, without = lc.load(tmp_path / "m.lacunar"), lc.MCA().fit(survey.drop(columns="d"))

    means = mca.coordinates("standard").rows.groupby(survey["d"]).mean()
    assert_allclose(mca.eigenvalues_, without.eigenvalues_)
    assert_allclose(mca.supplementary_column_coordinates_, means)
    assert_allclose(mca.transform(survey.iloc[5:8, ::-1]), mca.row_coordinates_[5:8])
    assert_allclose(mca.transform(survey.iloc[5:8, :3]), mca.row_coordinates_[5:8])
    with pytest.warns(lc.DataWarning, match="unknown column: 'a=never'"):
        mca.transform(survey[:1].assign(a="never"))


def test_no_answer_is_a_category_in_a_frame_and_in_a_file(survey, tmp_path):
    survey.loc[::5, "b"] = None
    survey.to_csv(tmp_path / "s.csv", index=False)

    exact = np.linalg.svd(residuals(pd.get_dummies(survey.fillna("none"))))[1][:2]
    for source in survey, tmp_path / "s.csv":
        mca = lc.MCA().fit(source)
        assert mca.column_masses_["b=(missing)"] == pytest.approx(0.2 / 4)
        assert_allclose(mca.singular_values_, exact)


def test_fields_that_are_not_categorical_are_named(survey):
    odd = survey.assign(wave=1, age=np.arange(400) % 30)

    with pytest.warns(lc.DataWarning, match="'wave' is the same"):
        mca = lc.MCA().fit(odd)

    assert (mca.variables_, list(mca.numeric_correlations_.index)) == (list("abcd"), ["age"])
    with pytest.raises(lc.TableError, match="at least 2 active categorical variables"):
        lc.MCA().fit(survey[["a"]])


def test_frequencies_are_repeated_lines(survey, tmp_path):
    table = survey.value_counts().rename("n").reset_index()
    options = {"correction": "greenacre", "supplementary_columns": ["d"]}
    lc.MCA(**options).fit(table).save(tmp_path / "m.lacunar")

    weighted, whole = lc.load(tmp_path / "m.lacunar"), lc.MCA(**options).fit(survey)

    assert (weighted.weights_name_, weighted.n_respondents_) == ("n", 400)
    for name in "explained_inertia_", "test_values_", "correlation_ratios_", "category_shares_":
        assert_allclose(getattr(weighted, name), getattr(whole, name), atol=1e-9)
    assert_allclose(weighted.ellipses("columns"), whole.ellipses("columns"), atol=1e-6)
    assert_allclose(weighted.transform(survey), whole.row_coordinates_, atol=1e-9)


def test_lines_without_weight_are_placed_and_shape_nothing(survey):
    weights = np.r_[0, np.nan, np.ones(398)]

    with pytest.warns(lc.DataWarning, match="1 line with no weight"):
        mca = lc.MCA(weights=weights).fit(survey)

    without = lc.MCA().fit(survey[2:])
    assert_allclose(mca.test_values_, without.test_values_, atol=1e-9)
    assert_allclose(mca.supplementary_row_coordinates_, without.transform(survey[:2]), atol=1e-9)


@pytest.mark.parametrize("unit", [5000, 1 / 400])
def test_weights_that_are_no_numbers_of_respondents_do_not_scale_the_tests(survey, unit):
    weights = np.random.default_rng(1).uniform(0.5, 1.5, 400)

    scaled = lc.MCA(weights=weights * unit).fit(survey)

    assert_allclose(
        scaled.test_values_,
        lc.MCA(weights=weights / weights.mean()).fit(survey).test_values_,
        atol=1e-8,
    )


def test_passive_categories_by_name_value_and_share(survey):
    survey.loc[:11, "a"], survey.loc[:39, "b"], survey.loc[40:79, "c"] = "odd", "Don't know", None

    def passive(wanted):
        return lc.MCA(passive_categories=wanted).fit(survey).passive_categories_

    assert passive("auto") == ["a=odd", "b=Don't know", "c=(missing)"]
    assert passive(0.04) == passive("odd") == ["a=odd"]
    assert passive([0.02, "d=yes", "(missing)"]) == ["c=(missing)", "d=yes"]
    with pytest.raises(lc.UnknownLabelError, match="Did you mean 'd=yes'"):
        passive("d=yess")


def test_new_lines_with_passive_answers_and_all_the_axes(survey):
    survey.loc[:39, "b"] = None

    mca = lc.MCA(n_components=20, passive_categories="auto").fit(survey)

    assert mca.n_components_ == 9
    assert mca.explained_inertia_.sum() == pytest.approx(1)
    assert_allclose(mca.transform(survey), mca.row_coordinates_, atol=1e-9)
    assert mca.to_frame().query("role == 'passive'")["label"].tolist() == ["b=(missing)"]


def test_codes_for_no_answer_are_passive_and_unticked_boxes_are_not(survey):
    coded = survey.apply(lambda field: field.map({"no": 1, "maybe": 2, "yes": 3}))
    coded.loc[:39, "a"], coded.loc[40:79, "b"] = 99, -1

    mca = lc.MCA(passive_categories="auto").fit(
        coded.assign(c=coded.c - 2, box=survey.d.where(survey.d == "no"))
    )

    assert mca.passive_categories_ == ["a=99", "b=-1"]


def test_abandoned_responses_make_no_axis(survey):
    survey.loc[:59, ["b", "c", "d"]] = None

    mca = lc.MCA(passive_categories="auto").fit(survey)

    assert list(mca.supplementary_row_coordinates_.index) == list(range(60))
    assert_allclose(mca.eigenvalues_, lc.MCA().fit(survey[60:]).eigenvalues_)
    assert_allclose(mca.transform(survey[:60]), mca.supplementary_row_coordinates_, atol=1e-9)


def test_a_number_is_judged_on_those_who_gave_it(survey):
    age = 40 + 9 * (survey.a == "yes") + np.random.default_rng(1).integers(-15, 15, 400)
    age = age.where(np.arange(400) % 3 > 0)

    mca = lc.MCA(supplementary_columns=["age"]).fit(survey.assign(age=age))

    clusters = mca.clusters(3)
    assert_allclose(mca.numeric_correlations_.loc["age"], mca.row_coordinates_.corrwith(age))
    assert_allclose(clusters.numeric_means()["mean"], age.groupby(clusters.labels).mean())
    assert mca.table_.shape[1] == 12
    assert "age averages" in clusters.summary()


def test_a_caveat_is_one_after_loading(survey, tmp_path):
    with pytest.warns(lc.DataWarning):
        lc.MCA().fit(survey.assign(wave=1)).save(tmp_path / "m.lacunar")

    assert [c.finding for c in lc.load(tmp_path / "m.lacunar").caveats] == [
        "The field 'wave' is the same on every line. It is left out."
    ]


def test_an_answer_in_another_letter_case_is_the_same_answer_but_a_code_is_not():
    clean = pd.DataFrame(
        {
            "smokes": ["Yes", "No", "No", None] * 6,
            "gene": ["AA", "Aa", "aa"] * 8,
            "town": ["New York"] * 10 + ["Leeds"] * 14,
        }
    )
    typed = clean.copy()
    typed.loc[[0, 1], "smokes"], typed.loc[2, "town"] = ["YES", "no"], "new york"

    expected, found = (lc.MCA().fit(frame) for frame in (clean, typed))

    pd.testing.assert_frame_equal(found.column_coordinates_, expected.column_coordinates_)
    assert {"gene=AA", "gene=Aa", "gene=aa"} < set(found.column_coordinates_.index)
    assert "letter case: 'YES', 'no', 'new york'" in found.summary()
    np.testing.assert_allclose(expected.transform(typed[:3]), expected.transform(clean[:3]))
