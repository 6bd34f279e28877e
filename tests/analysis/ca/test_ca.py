import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from analysis.oracles import residuals, signs, topics
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lacunar as lc

pytestmark = pytest.mark.filterwarnings("ignore:The rare")
MODELS = [
    lc.CA(n_components=3),
    lc.CA(response="columns"),
    lc.CA(response="rows"),
    lc.SparseCA(n_nonzero_rows=5, n_nonzero_columns=4),
    lc.SparseCA(sparse="rows", response="columns"),
]
models = pytest.mark.parametrize("model", MODELS, ids=repr)


@pytest.mark.parametrize("shape", [(30, 12, 50), (200, 900, 30), (3000, 200, 40)])
def test_equals_the_dense_svd(shape):
    counts = topics(*shape)
    x = residuals(counts)
    u, d, vt = np.linalg.svd(x, full_matrices=False)

    ca = lc.CA(n_components=5).fit(sp.csr_array(counts))

    rows = u[:, :5] * d[:5] / np.sqrt(counts.sum(1) / counts.sum())[:, None]
    assert_allclose(ca.singular_values_, d[:5], rtol=1e-10)
    assert_allclose(ca.row_coordinates_ * signs(ca.row_coordinates_, rows), rows, atol=2e-6)
    assert_allclose(ca.column_cos2_, (vt.T * d)[:, :5] ** 2 / (x**2).sum(0)[:, None], atol=1e-6)
    assert ca.total_inertia_ == pytest.approx(np.sum(x**2), rel=1e-12)


def test_a_value_repeated_six_times_is_found_six_times():
    counts = np.kron(np.eye(7) * 5 + 1, topics(40, 25, 200))

    values = lc.CA(n_components=9).fit(counts).singular_values_

    assert_allclose(values, np.linalg.svd(residuals(counts), compute_uv=False)[:9])


@given(seed=st.integers(0, 10_000), n_rows=st.integers(5, 12), n_columns=st.integers(5, 12))
def test_order_and_unit_change_nothing_not_even_signs(seed, n_rows, n_columns):
    random = np.random.default_rng(seed)
    counts = pd.DataFrame(random.gamma(2, size=(n_rows, n_columns))).add_prefix("c").T
    counts = counts.add_prefix("r").T
    shuffled = counts.iloc[random.permutation(n_rows), random.permutation(n_columns)] * 1e5

    first, second = (lc.CA(n_components=3).fit(table) for table in (counts, shuffled))

    assert_allclose(second.row_coordinates_.loc[counts.index], first.row_coordinates_, atol=1e-8)
    assert_allclose(first.column_contributions_.sum(), 1)


def test_scalings(colours):
    ca = lc.CA(n_components=8).fit(colours)
    shares = colours.to_numpy() / 198
    ratios = shares / np.outer(shares.sum(1), shares.sum(0)) - 1

    for scaling in "row-principal", "column-principal":
        rows, columns = ca.coordinates(scaling)
        assert_allclose(rows @ columns.T, ratios, atol=1e-9)
    rows, columns = ca.coordinates("contribution")
    assert_allclose(rows, ca.row_coordinates_)
    assert_allclose(columns**2, ca.column_contributions_, atol=1e-12)
    assert_allclose(ca.column_masses_ @ ca.coordinates("row-principal").columns ** 2, 1)


@models
def test_transform_goes_by_label_and_equals_supplementary_points(colours, model):
    fit = model.clone().fit(colours)
    extra = model.clone(supplementary_rows=["Pink"]).fit(colours)
    without = model.clone().fit(colours.drop("Pink"))

    assert_allclose(fit.transform(colours.iloc[:, ::-1]), fit.row_coordinates_, atol=1e-12)
    assert_allclose(fit.transform(colours[::-1], "columns"), fit.column_coordinates_, atol=1e-12)
    assert_allclose(fit.transform(colours.to_numpy()[:2]), fit.row_coordinates_[:2], atol=1e-12)
    placed = without.transform(colours.loc["Pink"])
    assert list(placed.index) == ["Pink"]
    assert_allclose(placed, extra.supplementary_row_coordinates_, atol=1e-7)


def test_transform_reports_what_it_cannot_use(colours):
    ca = lc.CA().fit(colours)

    with pytest.warns(lc.DataWarning, match="1 unknown column: 'Folk'"):
        placed = ca.transform({"Rap": 3, "Folk": 9})
    with pytest.warns(lc.DataWarning, match="No count places 'Red'"):
        assert not ca.transform(0 * colours[:1]).any(axis=None)

    assert_allclose(placed.iloc[0], ca.coordinates("standard").columns.loc["Rap"])
    with pytest.raises(lc.TableError, match="None of the columns"):
        ca.transform(colours.T)
    with pytest.raises(lc.TableError, match="has 3 columns, and the analysis has 9"):
        ca.transform(np.ones((2, 3)))


@pytest.mark.parametrize("model", [lc.CA(), lc.CA(response="rows"), lc.SparseCA(grid=[3])])
def test_ellipses_are_those_of_real_resamples(hair_eye, model):
    fit, counts = model.fit(hair_eye), hair_eye.to_numpy()
    draws = np.random.default_rng(0).multinomial(592, counts.ravel() / 592, 20_000)

    for row, ellipse in enumerate(fit.ellipses(level=0.9).itertuples()):
        offsets = fit.transform(draws.reshape(-1, 4, 4)[:, row]) - [ellipse.x, ellipse.y]
        turned = (offsets.to_numpy() @ [1, 1j]) * np.exp(-1j * np.radians(ellipse.angle))
        inside = np.hypot(turned.real / ellipse.major, turned.imag / ellipse.minor) <= 1
        assert inside.mean() == pytest.approx(0.9, abs=0.012)


@pytest.mark.parametrize("model", [*MODELS, lc.SparseSVD()], ids=repr)
def test_save_and_load(colours, model, tmp_path):
    fit = model.clone().fit(colours)

    fit.save(tmp_path / "a.lacunar")
    loaded = lc.load(tmp_path / "a.lacunar")

    pd.testing.assert_frame_equal(loaded.transform(colours), fit.transform(colours))
    assert (repr(loaded), loaded.notes_) == (repr(fit), fit.notes_)
    if hasattr(fit, "surfaces_"):
        pd.testing.assert_frame_equal(loaded.tuning_, fit.tuning_)


class Remote:
    """Cells that show only what a table on many machines can."""

    def __init__(self, cells):
        self._cells = cells

    def __getattr__(self, name):
        if name not in [
            "run",
            "map",
            "apply",
            "where",
            "take",
            "T",
            "count",
            "counts",
            "shape",
            "size",
            "dtype",
            "reblocked",
        ]:
            raise AssertionError(f"the fit reached for {name}")
        found = getattr(self._cells, name)
        if name in ("map", "apply", "where"):
            return lambda *arguments, **options: Remote(found(*arguments, **options))
        return Remote(found) if name == "T" else found


@pytest.mark.parametrize("model", [lc.CA(), lc.SparseCA(grid=[5, 20]), lc.SparseCA(sparse="rows")])
def test_threads_and_the_home_of_the_cells_change_nothing(model):
    table = lc.read(topics(2500, 300, 40), kind="counts")
    remote = lc.Table(Remote(table.cells), table.rows, table.columns, "counts")

    one, three = model.clone(n_threads=1).fit(table), model.clone(n_threads=3).fit(remote)

    assert_array_equal(one.row_coordinates_, three.row_coordinates_)


def test_faults(colours):
    ca = lc.CA().fit(colours)

    with pytest.raises(lc.UnknownLabelError, match=r"no row 'Pinc'.*Did you mean 'Pink'"):
        ca.set_params(supplementary_rows=["Pinc"]).fit(colours)
    assert len(ca.row_coordinates_) == 10  # A failed fit leaves the last one.
    with pytest.raises(lc.NotFittedError):
        lc.CA().row_coordinates_  # noqa: B018
    with pytest.raises(lc.TableError, match="holds ratings"):
        lc.CA().fit({"user": ["a", "a", "b"], "film": ["x", "y", "x"], "rating": [2, 5, 4]})
    with pytest.raises(lc.ParameterError, match="this analysis has 2 axes"):
        ca.ellipses(axes=(1, 3))


@pytest.mark.parametrize("n", range(16, 40))
def test_equal_eigenvalues_all_get_their_axes(n):
    ca = lc.CA().fit(1 + 9 * np.eye(n))

    assert ca.eigenvalues_ == pytest.approx([(9 / (9 + n)) ** 2] * 2)
