"""Results of FactoMineR, ca, ade4 and PMA."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from analysis.oracles import frame_of, signs
from scipy.stats import chi2, chi2_contingency

import lacunar as lc

close = partial(np.testing.assert_allclose, rtol=0, atol=1e-7)
pytestmark = pytest.mark.filterwarnings("ignore:The rare")


@pytest.mark.parametrize("method", ["plain", "sparse, with no limit"])
@pytest.mark.parametrize("name", ["children", "colours", "haireye", "smoke"])
def test_ca(reference, name, method):
    file = reference(f"ca_{name}")
    counts, theirs, other = frame_of(file["input"]), file["factominer"], file["ca"]
    no_limit = {"row_bound": np.sqrt(len(counts)), "n_nonzero_columns": counts.shape[1]}
    ca = (lc.CA() if method == "plain" else lc.SparseCA(**no_limit)).set_params(
        n_components=len(theirs["eigenvalues"]),
        supplementary_rows=counts.index[file["input"]["supplementary_rows_0based"]],
        supplementary_columns=counts.columns[file["input"]["supplementary_columns_0based"]],
    )
    ca.fit(counts)

    flip = signs(ca.row_coordinates_, theirs["row"]["principal"])
    close(ca.eigenvalues_, theirs["eigenvalues"])
    close(100 * ca.explained_inertia_, theirs["percent"])
    for side, standard in zip(("row", "column"), ca.coordinates("standard"), strict=True):
        close(getattr(ca, f"{side}_coordinates_") * flip, theirs[side]["principal"])
        close(100 * getattr(ca, f"{side}_contributions_"), theirs[side]["contribution_percent"])
        close(getattr(ca, f"{side}_cos2_"), theirs[side]["cos2"])
        if extra := theirs[f"{side}_sup"]:
            close(getattr(ca, f"supplementary_{side}_coordinates_") * flip, extra["principal"])
            close(getattr(ca, f"supplementary_{side}_cos2_"), extra["cos2"])
        active = np.array(other[f"{side}_standard"])[: len(standard)]
        close(standard * signs(standard, active), active)
        for statistic, values in ca.points(f"{side}s").statistics().items():
            close(values, other[f"{side}_{statistic}"][: len(standard)])
        if method != "plain":
            close(getattr(ca, f"{side}_weights_") * flip, theirs[side]["principal"])


def test_chi_square(hair_eye):
    theirs = chi2_contingency(hair_eye)

    test = lc.CA().fit(hair_eye).chi_square_

    assert test == pytest.approx((theirs.statistic, theirs.dof, theirs.pvalue), rel=1e-9, abs=0)


@pytest.mark.parametrize("model", [lc.CA(), lc.SparseCA(row_bound=9.0, column_bound=9.0)])
@pytest.mark.parametrize("name", ["children_active", "colours"])
def test_non_symmetric_ca(reference, name, model):
    theirs = reference(f"nsca_{name}")
    counts = frame_of(theirs["input"])
    n_axes, root = len(theirs["eig"]), np.sqrt(counts.shape[1])

    ca = model.clone(n_components=n_axes, response="columns").fit(counts)
    turned = model.clone(n_components=n_axes, response="rows").fit(counts.T)

    for fit, order in (ca, 1), (turned, -1):
        predictors, responses = fit.coordinates()[::order]
        standard = fit.coordinates("standard")[::order]
        flip = signs(predictors, theirs["li"])
        close(fit.eigenvalues_ * root**2, theirs["eig"])
        close(predictors * flip * root, theirs["li"])
        close(responses * flip * root**2, theirs["co"])
        close(standard[0] * flip, theirs["l1"])
        close(standard[1] * flip * root, theirs["c1"])
    shares = counts.to_numpy() / counts.to_numpy().sum()
    blind = np.sum(shares.sum(0) ** 2)
    tau = (np.sum(shares**2 / shares.sum(1, keepdims=True)) - blind) / (1 - blind)
    close([ca.tau_, turned.tau_], tau)
    statistic = (counts.to_numpy().sum() - 1) * (counts.shape[1] - 1) * tau
    close(ca.chi_square_.p_value, chi2.sf(statistic, np.prod(np.subtract(counts.shape, 1))))


def test_mca(reference):
    theirs = reference("mca_poison")
    answers = pd.DataFrame(theirs["input"]["data"], columns=theirs["input"]["variables"])

    mca = lc.MCA(n_components=5).fit(answers)

    flip = signs(mca.row_coordinates_, theirs["individual_principal"])
    assert [label.split("=")[1] for label in mca.column_coordinates_.index] == theirs["categories"]
    close(mca.eigenvalues_, theirs["eigenvalues"])
    close(mca.correlation_ratios_, theirs["eta2"])
    for side, name in ("row", "individual"), ("column", "category"):
        close(getattr(mca, f"{side}_coordinates_") * flip, theirs[f"{name}_principal"])
        close(100 * getattr(mca, f"{side}_contributions_"), theirs[f"{name}_contribution_percent"])
        close(getattr(mca, f"{side}_cos2_"), theirs[f"{name}_cos2"])


def assert_axis(svd, axis, theirs):
    u, v = svd.row_weights_.iloc[:, axis], svd.column_weights_.iloc[:, axis]
    close(svd.singular_values_[axis], theirs["d"])
    close(np.concatenate([u, v]) * signs(u, theirs["u"]), theirs["u"] + theirs["v"])


@pytest.mark.parametrize("name", ["author", "children_active", "colours"])
def test_penalized_decomposition(reference, name):
    file = reference(f"pmd_{name}")
    for case in file["cases"]:
        limits = {"row_bound": case["sumabsu"], "column_bound": case["sumabsv"]}
        svd = lc.SparseSVD(n_components=1, start="leading", **limits)
        sca = lc.SparseCA(**svd.get_params()).fit(frame_of(file["input"]))

        assert_axis(svd.fit(np.array(file["input"]["X"])), 0, case)
        close(sca.column_contributions_["axis_1"], np.square(case["v"]))


@pytest.mark.parametrize(("start", "name"), [("kth", "published"), ("leading", "leading_start")])
def test_second_axis_of_the_penalized_decomposition(reference, start, name):
    file = reference("pmd_colours")
    limits = {"row_bound": [13 / 9, 15 / 9], "column_bound": [15 / 9, 19 / 9]}

    svd = lc.SparseSVD(start=start, **limits).fit(np.array(file["input"]["X"]))

    assert_axis(svd, 0, file["slides"]["dim1"])
    assert_axis(svd, 1, file["slides"][f"dim2_{name}"])


@pytest.mark.parametrize(
    ("name", "inertias"),
    [("aravo", [0.660684, 0.420424, 4.214405]), ("housetasks", [0.542889, 0.445003, 1.114940])],
)
def test_classic_files(data, name, inertias):
    ca = lc.CA().fit(data / "ca-tables" / f"{name}.csv")

    close([*ca.eigenvalues_, ca.total_inertia_], inertias, atol=5e-7)
