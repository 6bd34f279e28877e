"""A report's tables and sentences say what its map shows."""

import numpy as np
import pytest
from reading_pages import opened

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
