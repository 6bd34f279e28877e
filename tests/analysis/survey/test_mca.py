from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from analysis.oracles import residuals
from numpy.testing import assert_allclose

import lacunar as lc


@pytest.fixture
def survey():
    random = np.random.default_rng(0)
    opinion = random.normal(size=400)
    return pd.DataFrame(
        {
            name: np.array(["no", "maybe", "yes"])[
                np.digitize(opinion + random.normal(0, 0.7, 400), [-0.5, 0.5])
            ]
            for name in "abcd"
        }
    )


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
