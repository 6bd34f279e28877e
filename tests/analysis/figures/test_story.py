"""A report's tables and sentences say what its map shows."""

import re

import numpy as np
import pandas as pd
import pytest
from reading_pages import assert_reads_on_a_phone, client_text, opened

import lacunar as lc


@pytest.fixture(scope="module")
def fit():
    table = lc.example("state-of-the-union")
    return lc.SparseCA(sparse="columns", n_nonzero_columns=50).fit(table)


def test_the_ends_of_a_sparse_axis_are_drawn_there_and_weighted_points_are_solid(
    fit, browser, tmp_path
):
    n_weighted = int(fit.column_weights_.any(axis=1).sum())
    fit.report(tmp_path / "r.html", clusters=None)

    with opened(browser, tmp_path / "r.html") as page:
        lines = page.locator("#section-1 tbody tr").all_inner_texts()
        paths = page.locator("#section-1 .faint").evaluate_all("ps => ps.map(p => p.outerHTML)")

    assert len(lines) == 4
    for line, (axis, side) in zip(lines, np.ndindex(2, 2), strict=True):
        places = fit.coordinates()[side].iloc[:, axis] / fit.singular_values_[axis]
        low, high = (names.split(", ") for names in line.split("\t")[1:])
        assert places[low].max() < -0.2
        assert places[high].min() > 0.2
    assert "".join(paths).count("M") == 572 - n_weighted


def test_in_a_picture_too_the_faint_points_are_those_without_a_weight(fit):
    (ax,) = fit.plot("map").axes

    faint = np.vstack([line.get_xydata() for line in ax.lines if line.get_alpha()])

    unweighted = fit.column_coordinates_[~fit.column_weights_.any(axis=1)]
    np.testing.assert_allclose(np.sort(faint, axis=0), np.sort(unweighted, axis=0))


def test_a_survey_is_told_in_its_own_questions_with_its_weights_and_background(browser, tmp_path):
    random = np.random.default_rng(0)
    is_keen = np.arange(200) < 90
    questions = ["Is it fast?", "Is it good value, all in all?", "Would you come again?"]
    answers = {q: np.where(is_keen ^ (random.random(200) < 0.1), "Yes", "No") for q in questions}
    frame = pd.DataFrame(answers).assign(
        Shop=np.where(is_keen ^ (random.random(200) < 0.2), "North", "South"),
        Age=random.normal(50 - 20 * is_keen, 5).round(1),
        Weight=random.uniform(0.5, 1.5, 200),
    )
    frame.loc[:2, "Is it fast?"] = "Unsure"
    mca = lc.MCA(supplementary_columns=["Shop", "Age"], weights="Weight", passive_categories="auto")

    mca.fit(frame).report(tmp_path / "r.html", clusters=2, interactive=False)

    text = " ".join(client_text(tmp_path / "r.html").split())
    keen = "former" if mca.column_coordinates_.loc["Is it fast?=Yes", "axis_1"] < 0 else "latter"
    age = np.average(frame.Age, weights=frame.Weight)
    assert "200 individuals to 3 questions, weighted by Weight" in text
    assert "“Yes” to “Is it good value, all in all?”" in text
    assert re.search(f"{keen} (side goes )?with “North” to “Shop”", text)
    assert f"{mca.numeric_correlations_.loc['Age', 'axis_1']:+.2f}" in text
    assert f"Everyone {age:.1f}" in text
    assert "Is it fast?=Unsure (" in text.partition("Answers left out")[2]
    assert "passive_categories" not in text
    assert_reads_on_a_phone(browser, tmp_path / "r.html")


def test_a_robust_report_says_so_and_has_no_test(tmp_path):
    fit = lc.CA(robust=True).fit([[19, 1, 4], [2, 18, 3], [4, 4, 19]])

    fit.report(tmp_path / "r.html", interactive=False)

    assert "This is a robust analysis" in client_text(tmp_path / "r.html")
    assert "chance" not in client_text(tmp_path / "r.html")
    assert "degrees of freedom" not in (tmp_path / "r.html").read_text("utf-8")


def test_a_warning_opens_the_report_and_its_advice_stays_in_the_appendix(tmp_path):
    with pytest.warns(lc.DataWarning, match="largest_block"):
        fit = lc.CA(n_components=1).fit(np.kron(np.eye(2, dtype=int), [[9, 1], [2, 8]]))

    fit.report(tmp_path / "r.html", interactive=False)

    assert "The table falls into" in client_text(tmp_path / "r.html")
    assert "largest_block" not in client_text(tmp_path / "r.html")
    assert "largest_block" in (tmp_path / "r.html").read_text("utf-8")
