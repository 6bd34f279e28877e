"""The tables of Liu, Niang, Saporta and Wang, to half a unit of their last printed digit."""

import numpy as np
import pytest
from analysis.oracles import signs
from numpy.testing import assert_allclose

import lacunar as lc

BOUNDS = {"row_bound": [13 / 9, 15 / 9], "column_bound": [15 / 9, 19 / 9]}
GRID = np.linspace(1, 3, 10)


def assert_printed(model, printed, by_name):
    flip = signs(model.row_coordinates_, printed["a"])
    assert set(printed) == {*by_name, "ctr_row", "ctr_col"}
    for name, ours in by_name.items():
        assert_allclose(ours * flip, printed[name], rtol=0, atol=0.0005001, err_msg=name)
    assert_allclose(1000 * model.row_contributions_, printed["ctr_row"], rtol=0, atol=0.5001)
    assert_allclose(1000 * model.column_contributions_, printed["ctr_col"], rtol=0, atol=0.5001)


def test_the_example_is_the_published_table(colours):
    table = lc.example("colours")

    assert (table.rows, table.columns) == (list(colours.index), list(colours.columns))
    assert np.array_equal(table.to_scipy().toarray(), colours)


def test_plain_table(reference, colours):
    ca = lc.CA().fit(colours)

    by_name = {"a": ca.row_coordinates_, "b": ca.column_coordinates_}
    assert_printed(ca, reference("published_colours")["ca"], by_name)
    assert ca.total_inertia_ == pytest.approx(0.746152, abs=5e-7)


@pytest.mark.parametrize("limits", [BOUNDS, {"grid": GRID}], ids=["given", "searched"])
def test_sparse_table(reference, colours, limits):
    published = reference("published_colours")
    sca = lc.SparseCA(start="kth", **limits).fit(colours)

    by_name = {"u": sca.row_weights_, "v": sca.column_weights_}
    by_name |= {"a": sca.row_coordinates_, "b": sca.column_coordinates_}
    assert_printed(sca, published["sparse_ca"], by_name)
    assert_allclose(sca.row_bound_, BOUNDS["row_bound"])
    assert_allclose(sca.column_bound_, BOUNDS["column_bound"])
    inner = sca.orthogonality_.set_index("of")["inner_product"].abs()
    names = ["row weights", "column weights", "row coordinates", "column coordinates"]
    printed = [published["abs_mass_weighted_inner_products"][name] for name in "uvab"]
    assert_allclose(inner[names], printed, rtol=0, atol=5e-5)
    assert_allclose(sca.explained_inertia_, [0.3052, 0.1828], atol=5e-5)
    assert_allclose(sca.adjusted_inertia_, [0.3296, 0.2230], atol=5e-5)


def test_the_criteria_on_the_published_grid(colours):
    by_index = lc.SparseCA(grid=GRID, start="kth").fit(colours)
    by_bic = lc.SparseCA(n_components=1, grid=GRID, start="kth", criterion="bic").fit(colours)

    chosen = by_index.tuning_.query("chosen")
    assert len(by_index.tuning_) == 200
    assert_allclose(chosen["is"], [0.3290, 0.2561], atol=5e-5)
    assert_allclose([by_bic.row_bound_, by_bic.column_bound_], [[1], [11 / 9]])


def test_the_default_start_finds_the_higher_optimum(colours):
    values = lc.SparseCA(**BOUNDS).fit(colours).singular_values_

    assert_allclose(values, [0.477222784, 0.370266966], atol=1e-8)


def test_exact_orthogonality_reaches_the_convex_optimum(colours):
    sca = lc.SparseCA(deflation="orthogonal", start="leading", **BOUNDS).fit(colours)

    assert sca.singular_values_[1] == pytest.approx(0.368655, abs=1e-6)
    assert (sca.n_nonzero_rows_[1], sca.n_nonzero_columns_[1]) == (7, 6)


def test_state_of_the_union():
    table = lc.example("state-of-the-union")
    ca = lc.CA(n_components=3).fit(table)
    sca = lc.SparseCA(sparse="columns", n_nonzero_columns=50).fit(table)
    grid = np.linspace(1, np.sqrt(572), 100)
    tuned = lc.SparseCA(sparse="columns", grid=grid, start="leading").fit(table)

    assert table.shape == (43, 572)
    assert_allclose(ca.explained_inertia_, [0.364, 0.103, 0.074], atol=5e-4)
    assert_allclose(sca.column_bound_, [4.928, 4.920], atol=5e-4)
    assert_allclose(sca.explained_inertia_, [0.1404, 0.0585], atol=5e-5)
    assert sca.clusters(8).to_frame()["size"].tolist() == [25, 4, 1, 4, 3, 2, 3, 1]
    assert tuned.n_nonzero_columns_.tolist() == [265, 184]
    same_way = (ca.row_coordinates_.iloc[:, :2] * sca.row_coordinates_).sum()
    assert (same_way > 0).all()
