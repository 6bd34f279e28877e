import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lacunar as lc


@pytest.fixture(scope="module")
def sca(awkward):
    return lc.SparseCA(nouns=("$colours_{$", "sounds")).fit(awkward)


def words(path):
    return {element.text for element in ElementTree.parse(path).findall(".//{*}text")}


@pytest.mark.parametrize("kind", ["map", "contributions", "weights", "dendrogram", "clusters"])
def test_labels_stay_text(sca, kind, tmp_path):
    if kind in ("dendrogram", "clusters"):
        sca.clusters(3).plot("map" if kind == "clusters" else kind, tmp_path / "p.svg")
    else:
        sca.plot(kind, tmp_path / "p.svg")

    assert "$a_{$ & b" in words(tmp_path / "p.svg")


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?xml")]
)
def test_files_are_reproducible_and_settings_untouched(sca, suffix, start, tmp_path):
    before = dict(dict.items(matplotlib.rcParams))
    paths = [tmp_path / f"{name}.{suffix}" for name in "ab"]

    for path in paths:
        sca.plot("scree", path)

    assert paths[0].read_bytes().startswith(start)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert dict(dict.items(matplotlib.rcParams)) == before


def test_the_map_has_equal_units_and_the_fitted_points():
    ca = lc.CA(n_components=3).fit(lc.example("colours"))

    figure = ca.plot(axes=(3, 1), show="columns", ellipses="columns")

    figure.draw_without_rendering()
    (ax,) = figure.axes
    across, up = np.diff(ax.transData.transform([(0, 0), (1, 1)]), axis=0)[0]
    drawn = np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == "^"])
    assert across == pytest.approx(up)
    assert_allclose(np.sort(drawn, 0), np.sort(ca.column_coordinates_[["axis_3", "axis_1"]], 0))
    widths = 2 * ca.ellipses("columns", (3, 1))["major"]
    assert_allclose(np.sort(ax.collections[0].get_widths()), np.sort(widths))


def test_the_scree_plot_looks_beyond_the_fitted_axes(sca, awkward):
    plain, sparse = sca.plot("scree").axes[0].containers

    assert_allclose(plain.datavalues, lc.CA(n_components=8).fit(awkward).explained_inertia_)
    assert_allclose(sparse.datavalues, sca.explained_inertia_)


def test_tuning_plots_show_the_surface(sca, awkward):
    one_side = lc.SparseCA(n_components=1, sparse="rows").fit(awkward)

    image = sca.plot("tuning").axes[0].images[0]
    by_bound, by_count = one_side.plot("tuning").axes

    best = one_side.tuning_["is"].max()
    assert_allclose(image.get_array(), sca.surfaces_[0].index)
    assert_allclose(by_bound.lines[1].get_xydata(), [[one_side.row_bound_[0], best]])
    assert_allclose(by_count.lines[1].get_xydata(), [[one_side.n_nonzero_rows_[0], best]])


def test_sparse_svd_plots_its_weights():
    svd = lc.SparseSVD(sparse="columns", n_nonzero_columns=3).fit(lc.example("colours"))

    bars = svd.plot().axes[0].containers[0].datavalues

    assert_allclose(bars, svd.column_weights_["axis_1"].nlargest(3))
    assert_allclose(svd.plot("scree").axes[0].containers[1].datavalues, svd.adjusted_variance_)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["skree"], {}, "Did you mean 'scree'"),
        (["map.bmp"], {}, r"\.png, \.svg or \.pdf"),
        ([], {"label": 3}, "no option 'label'"),
        ([], {"axes": (1, 5)}, "has 2 axes"),
        ([], {"ellipses": "rows", "scaling": "standard"}, "principal coordinates"),
    ],
)
def test_faults(sca, arguments, options, message):
    with pytest.raises(lc.ParameterError, match=message):
        sca.plot(*arguments, **options)


def test_fitting_loads_no_matplotlib_and_plotting_no_pyplot():
    script = f"""
import sys
sys.path = {sys.path!r}
import lacunar as lc
ca = lc.CA().fit(lc.example("colours"))
assert "matplotlib" not in sys.modules
ca.plot()
assert "matplotlib.pyplot" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
