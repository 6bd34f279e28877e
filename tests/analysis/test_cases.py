"""Contingency tables on which other tools go wrong."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from analysis.oracles import residuals, topics
from numpy.testing import assert_allclose

import lacunar as lc

both = pytest.mark.parametrize("method", [lc.CA, lc.SparseCA])


@both
@pytest.mark.parametrize("name", ["Total", "x"])
def test_totals_are_left_out(hair_eye, method, name):
    margins = hair_eye.assign(**{name: hair_eye.sum(axis=1)})
    margins.loc[name] = margins.sum()

    with pytest.warns(lc.DataWarning, match=f"Left out (row|column) '{name}'") as caught:
        fit = method().fit(margins)

    assert len(caught) == 2
    assert_allclose(fit.eigenvalues_, method().fit(hair_eye).eigenvalues_)


@both
def test_empty_rows_and_columns_are_left_out_and_named(colours, method):
    padded = colours.reindex(index=["Teal", *colours.index], columns=[*colours, "Folk"]).fillna(0)

    with pytest.warns(lc.DataWarning, match="empty (row: 'Teal'|column: 'Folk')"):
        fit = method().fit(padded)

    assert all(name in fit.summary() for name in ("Teal", "Folk"))
    pd.testing.assert_frame_equal(fit.to_frame(), method().fit(colours).to_frame(), atol=1e-7)


@pytest.mark.parametrize(("cell", "fault"), [("-3", "negative"), ("NA", "missing")])
def test_a_bad_cell_is_named(tmp_path, cell, fault):
    (tmp_path / "t.csv").write_text(f",tea,milk,rum\nann,5,1,2\nbob,2,{cell},7\ncy,1,8,3\n")

    with pytest.raises(lc.TableError, match=rf"(?s)(bob|line 3).*milk.*{fault}"):
        lc.CA().fit(tmp_path / "t.csv")


def test_a_blank_cell_is_zero(tmp_path):
    (tmp_path / "t.csv").write_text(",tea,milk,rum\nann,5,1,2\nbob,2,,7\ncy,1,8,3\n")

    exact = np.linalg.svd(residuals([[5, 1, 2], [2, 0, 7], [1, 8, 3]]))[1]
    assert_allclose(lc.CA().fit(tmp_path / "t.csv").singular_values_, exact[:2])


@pytest.mark.parametrize(("whole", "decimals"), [(100, 0), (100, 1), (1, 2)])
def test_row_percentages_get_a_note_and_no_test(hair_eye, whole, decimals):
    shares = (whole * hair_eye.div(hair_eye.sum(axis=1), axis=0)).round(decimals)

    ca = lc.CA().fit(shares)

    assert ca.chi_square_ is None
    assert f"Every row adds up to {whole}," in ca.summary()
    assert_allclose(ca.singular_values_, np.linalg.svd(residuals(shares))[1][:2])
    with pytest.raises(lc.TableError, match="need counts"):
        ca.ellipses()


@both
def test_two_by_two_has_one_axis(method):
    fit = method().fit(np.array([[20, 5], [4, 11]]))

    assert fit.explained_inertia_ == pytest.approx([1])
    assert "Axis 1" in fit.summary()
    assert "Axis 2" not in fit.summary()
    (ax,) = fit.plot().axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Axis 1 (100.0%)", "")


@both
@pytest.mark.parametrize("counts", [[[1, 2, 3]], [[1, 2, 3], [0, 0, 0]], [[0, 0], [0, 0]]])
def test_one_row_is_an_error(method, counts):
    with pytest.raises(lc.TableError, match="at least 2 rows and 2 columns"):
        method().fit(np.array(counts))


@both
@pytest.mark.parametrize("size", [4, 300])
def test_an_independent_table_has_no_axes(method, size, tmp_path):
    counts = np.outer(np.arange(size) % 7 + 3, np.arange(size + 1) % 5 + 2)

    with pytest.warns(lc.DataWarning, match="no axes: all rows have the same profile"):
        fit = method().fit(counts)

    assert fit.row_cos2_.shape == (size, 0)
    assert fit.chi_square_.p_value == pytest.approx(1)
    with pytest.raises(lc.TableError, match="no axis to show"):
        fit.plot()
    fit.report(tmp_path / "r.html", interactive=False)
    assert "same profile" in (tmp_path / "r.html").read_text()


@both
@pytest.mark.parametrize("copies", [2, 60])
def test_axes_beyond_the_rank_are_not_noise(method, copies):
    counts = np.tile([[9, 1, 2], [1, 9, 4], [5, 5, 3]], (copies, copies))  # The last is the mean.

    with pytest.warns(lc.DataWarning, match="only 1 axis: its rank"):
        fit = method(n_components=4).fit(counts)

    assert fit.n_components_ == 1
    assert fit.row_cos2_["axis_1"].between(0, 1).all()
    assert fit.row_cos2_["axis_1"][2] == 0


def test_blocks_are_listed():
    blocks = [[5, 1], [2, 6]], [[30, 2, 9], [4, 20, 1], [2, 2, 40]]
    counts = pd.DataFrame(scipy.linalg.block_diag(*blocks), list("abcde"), list("vwxyz"))
    listing = r"2 blocks.*\(1\) rows 'c', 'd', 'e' with columns 'x', 'y', 'z'; \(2\) rows 'a', 'b'"

    with pytest.warns(lc.DataWarning, match=f"{listing}.*largest_block"):
        ca = lc.CA().fit(counts)
    largest = lc.CA(largest_block=True).fit(counts)

    assert_allclose(ca.singular_values_, np.linalg.svd(residuals(counts))[1][:2])
    assert list(largest.row_coordinates_.index) == list("cde")
    assert_allclose(largest.singular_values_, np.linalg.svd(residuals(blocks[1]))[1][:2])


def test_each_of_many_blocks_has_its_axis():
    counts = scipy.linalg.block_diag(*(topics(15, 12, 60, seed) for seed in range(20)))

    with pytest.warns(lc.DataWarning, match="20 blocks|The rare"):
        ca = lc.CA(n_components=22).fit(counts)

    p, q = ca.unit_vectors("rows"), ca.unit_vectors("columns")
    assert_allclose(p.T @ residuals(counts) @ q, np.diag(ca.singular_values_), atol=1e-7)
    assert_allclose(ca.singular_values_, np.linalg.svd(residuals(counts))[1][:22])


def test_a_rare_column_that_owns_an_axis_is_named():
    counts = pd.DataFrame(100 + topics(8, 6, 60), list("abcdefgh"), list("uvwxyz"))
    counts["rare"] = [0, 0, 0, 40, 0, 0, 0, 0]

    with pytest.warns(lc.DataWarning, match=r"'rare'.*axis 1.*supplementary_columns=\['rare'\]"):
        lc.CA().fit(counts)
    cured = lc.CA(supplementary_columns=["rare"]).fit(counts)

    assert_allclose(cured.eigenvalues_, lc.CA().fit(counts.drop(columns="rare")).eigenvalues_)


@both
def test_shares_do_not_depend_on_the_number_of_axes(colours, method):
    one, three = (method(n_components=n).fit(colours).explained_inertia_ for n in (1, 3))

    assert one[0] == pytest.approx(three[0])
    assert three.sum() < 0.9


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_twenty_thousand_square_fits_in_a_gigabyte(tmp_path):
    script = """
import re, lacunar as lc
from analysis.oracles import scattered
ca = lc.CA().fit(scattered(20_000, 400_000))
assert ca.row_cos2_.shape == ca.column_cos2_.shape == (20_000, 2) and "Axis 2" in ca.summary()
ca.plot("map.png", n_labels=5)
print(re.findall(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[0])
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}

    peak = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)

    assert 1024 * int(peak) < 1e9
    assert (tmp_path / "map.png").exists()


@pytest.mark.parametrize("bound", [1.0, 1.2, 1.5])
def test_identical_columns_obey_a_tight_bound_at_any_scale(colours, bound):
    twins = colours.assign(Rap2=colours["Rap"], Rap3=colours["Rap"]).to_numpy()
    for model, matrix in (lc.SparseSVD(), residuals(twins)), (lc.SparseCA(), twins):
        model.set_params(row_bound=1.3, column_bound=bound)

        q, tiny = (model.clone().fit(matrix * s).unit_vectors("columns") for s in (1, 1e-6))

        assert_allclose(np.abs(q).sum(axis=0), bound)
        assert_allclose(np.linalg.norm(q, axis=0), 1)
        assert_allclose(tiny, q, atol=1e-7)


def test_572_words_are_labelled_without_overlap():
    ca = lc.CA().fit(lc.example("state-of-the-union"))

    figure = ca.plot()

    figure.draw_without_rendering()
    texts = figure.axes[0].texts
    boxes = [text.get_window_extent() for text in texts]
    assert not any(box.count_overlaps(boxes[:n]) for n, box in enumerate(boxes))
    main = ca.column_contributions_.sum(axis=1).nlargest(10).index
    assert set(main) <= {text.get_text() for text in texts}
    n_words = sum(text.get_text() in ca.table_.columns for text in texts)
    assert f"{len(texts) - n_words} of 43 rows and {n_words} of 572" in figure.get_supxlabel()


def test_an_id_given_to_mca_is_named_and_makes_no_categories():
    random = np.random.default_rng(0)
    answers = pd.DataFrame({name: random.choice(list("abc"), 50_000) for name in "xyz"})

    with pytest.warns(lc.DataWarning, match="field 'ticket' has 50,000 different values"):
        mca = lc.MCA().fit(answers.assign(ticket=[f"t{n}" for n in range(50_000)]))

    assert mca.table_.shape == (50_000, 9)
    assert mca.row_coordinates_.index[12] == "t12"


def test_nearly_identical_components_are_not_counted_twice():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(40, 1)) + 0.01 * random.normal(size=(40, 2))

    svd = lc.SparseSVD(sparse="columns", n_nonzero_columns=1, deflation="hotelling").fit(matrix)

    assert_allclose(svd.explained_variance_, 0.5, atol=0.01)
    assert_allclose(svd.adjusted_variance_, [0.5, 0], atol=0.01)
