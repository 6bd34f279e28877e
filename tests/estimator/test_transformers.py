"""scikit-learn's protocol, for every class that has `transform`."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import lacunar as lc

pytestmark = pytest.mark.filterwarnings("ignore::lacunar.runtime.errors.LacunarWarning")

NAMES = [
    name for name in lc.__all__ if name[0].isupper() and hasattr(getattr(lc, name), "transform")
]
QUICK = {
    "Imputer": {"model": lc.GaussianEM(shrinkage=1)},
    "NMF": {"n_components": 2},
    "SparseCA": {"sparse": "columns", "n_nonzero_columns": 2},
    "SparseMCA": {"n_nonzero_variables": 2, "start": "leading", "threshold": "hard"},
}

# These want scikit-learn's own words or class of error. The test sees that ours is raised.
REFUSED_IN_OTHER_WORDS = {
    "check_complex_data",
    "check_dtype_object",
    "check_estimators_empty_data_messages",
    "check_estimators_nan_inf",
    "check_estimators_unfitted",
    "check_fit2d_1feature",
    "check_fit2d_1sample",
    "check_fit2d_predict1d",
    "check_n_features_in_after_fitting",
    "check_positive_only_tag_during_fit",
}
NO_COUNT = {"check_transformer_n_iter": "Each axis has its own sweeps, so there is no one n_iter_."}
CACHES = {"check_dict_unchanged": "The first use caches look-ups. No learned attribute changes."}
EXEMPT = {
    "every class": {"check_transformer_data_not_an_array": "Only __array__ does not make a table."},
    "MCA": dict.fromkeys(
        [
            "check_estimator_sparse_tag",
            "check_estimator_sparse_array",
            "check_estimator_sparse_matrix",
        ],
        "A sparse matrix holds no categories, and is refused in other words.",
    ),
    "NMF": CACHES
    | dict.fromkeys(
        [
            "check_estimator_sparse_array",
            "check_estimator_sparse_matrix",
            "check_fit_score_takes_y",
            "check_pipeline_consistency",
        ],
        "It calls predict or score with a matrix. A recommender's take (user, item) pairs.",
    ),
    "SparseCA": CACHES | NO_COUNT,
    "SparsePCA": NO_COUNT,
    "SparseSVD": NO_COUNT,
}
EXEMPT["SparseMCA"] = EXEMPT["MCA"] | CACHES | NO_COUNT


@pytest.fixture(params=NAMES)
def model(request):
    return getattr(lc, request.param)(**QUICK.get(request.param, {}))


def samples(width=5):
    """Counts whose first column tells two classes apart."""
    y = np.arange(60) % 2
    x = np.random.default_rng(0).integers(1, 4, (60, width))
    x[:, :2] += 4 * np.column_stack([y, 1 - y])
    return pd.DataFrame(x, columns=list("abcde")[:width]), y


@pytest.mark.filterwarnings("ignore:.*does not inherit from")
def test_scikit_learns_own_checks(model):
    exempt = EXEMPT["every class"] | EXEMPT.get(type(model).__name__, {})

    results = check_estimator(model, expected_failed_checks=exempt, on_fail=None, on_skip=None)

    assert sum(result["status"] == "passed" for result in results) > 25
    for result in (result for result in results if result["status"] == "failed"):
        error = result["exception"]
        assert result["check_name"] in REFUSED_IN_OTHER_WORDS, error
        assert isinstance(error.__cause__ or error, lc.LacunarError), error


@pytest.mark.parametrize("width", [2, 3, 5])
@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, pl.from_pandas, sparse.csr_array])
def test_a_pipeline_learns_from_the_rows_and_not_from_the_target(model, form, width):
    if isinstance(model, lc.MCA | lc.SparseMCA) and form is sparse.csr_array:
        pytest.skip("A sparse matrix holds no categories.")
    x, y = samples(width)

    pipeline = make_pipeline(model, LogisticRegression()).fit(form(x), y)

    assert pipeline.score(form(x), y) > 0.9
    assert model.n_features_in_ == width


@pytest.mark.parametrize("y", [None, np.arange(60) % 2])
def test_names_and_forms_of_output(model, y):
    x, _ = samples()
    pipeline = clone(make_pipeline(clone(model)).set_output(transform="pandas"))

    result = pipeline.fit_transform(x.to_numpy(), y)

    assert list(result) == list(pipeline.get_feature_names_out())
    assert_allclose(pipeline.transform(x.to_numpy()), result, atol=1e-3)
    assert not hasattr(pipeline[0], "feature_names_in_")
    assert list(model.fit(x, y).feature_names_in_) == list(x)
    with config_context(transform_output="polars"):
        for frame in model.transform(x), model.fit_transform(x, y):
            assert isinstance(frame, pl.DataFrame)
            assert frame.columns == list(model.get_feature_names_out())


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(60)[::-1]),
        pd.Index(np.arange(60) // 2),
        pd.MultiIndex.from_product([range(6), list("abcdefghij")]),
        pd.date_range("2024", periods=60),
    ],
    ids=["reversed", "repeated", "two levels", "dates"],
)
def test_rows_keep_their_order_and_index(model, index):
    x, y = samples()
    plain = clone(model).fit_transform(x, y)
    x = x.set_axis(index)
    steps = make_column_transformer((model, list(x)), ("passthrough", ["a"]))

    result = steps.set_output(transform="pandas").fit_transform(x, y)

    for frame in result.iloc[:, :-1], steps.transform(x).iloc[:, :-1]:
        assert frame.index.equals(index)
        assert_allclose(frame, plain, atol=1e-3)


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
@pytest.mark.parametrize("oddity", ["empty row", "totals"])
def test_one_row_comes_out_for_each_row_in(model, form, oddity):
    x, _ = samples()
    if oddity == "empty row":
        x.iloc[7] = 0
    else:
        x.iloc[-1] = x.iloc[:-1].sum()
        x["sum"] = x.sum(axis=1)

    result = np.asarray(model.fit_transform(form(x)))

    assert len(result) == 60
    assert np.isfinite(result).all()
    assert_allclose(model.transform(form(x)), result, atol=1e-2)


def test_ca_places_empty_rows_at_the_centre_and_supplementary_ones_too():
    x, _ = samples()
    x.iloc[7] = 0
    ca = lc.CA(supplementary_rows=[3])

    result = make_pipeline(ca).fit_transform(x)

    assert result.loc[7].tolist() == [0, 0]
    assert_allclose(result.loc[[3]], ca.supplementary_row_coordinates_)
    assert_allclose(result.drop([3, 7]), ca.row_coordinates_)


@pytest.mark.parametrize("names", [None, ["user", "item"], ["p", "q"]])
def test_nmf_still_takes_pairs_and_their_values(names):
    pairs = np.array([(user, item) for user in range(9) for item in range(4)])
    values = (1 + pairs[:, 0] % 2) * (1.0 + pairs[:, 1] % 2)
    pairs = pairs if names is None else pd.DataFrame(pairs, columns=names)
    nmf = lc.NMF(n_components=1, penalty=0)

    assert_allclose(nmf.fit(pairs, values).predict(pairs), values, atol=1e-4)
    assert nmf.fit_transform(pairs, values=values).shape == (9, 1)
    assert len(nmf.fit_transform(pairs, values)) == (9 if names == ["user", "item"] else 36)


def test_a_long_table_gives_a_row_for_each_of_its_rows():
    x = samples()[0].set_axis(range(5), axis=1)
    long = x.stack().rename_axis(["user", "item"]).reset_index(name="count")

    assert_allclose(lc.CA().fit_transform(long), lc.CA().fit_transform(x.to_numpy()))


def test_in_a_pipeline_a_sparse_matrix_of_small_counts_has_zeros():
    x, y = samples()
    matrix, nmf = sparse.csr_array((x.where(x < 4, 0)).to_numpy()), lc.NMF(n_components=2)

    assert_allclose(
        nmf.fit_transform(matrix, y), clone(nmf).fit_transform(matrix.toarray()), atol=1e-3
    )


def test_the_imputer_returns_columns_in_the_order_of_their_names():
    x = samples()[0].mask(np.eye(60, 5, dtype=bool)).assign(site="north")
    imputer = lc.Imputer(model="gaussian-em").fit(x)

    turned = imputer.transform(x.iloc[:, ::-1])

    assert list(turned) == list(imputer.get_feature_names_out())
    pd.testing.assert_frame_equal(turned, imputer.transform(x))
    assert list(imputer.standard_errors(x.iloc[:, ::-1])) == list("abcde")


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"a": pd.ArrowDtype(pa.decimal128(9, 2))}),
        lambda frame: frame.assign(a=[pd.NA if a is None else float(a) for a in frame.a]),
        pl.from_pandas,
    ],
    ids=["objects", "arrow", "floats as objects", "polars"],
)
def test_the_imputer_fills_decimals(form):
    x = samples()[0].mask(np.eye(60, 5, dtype=bool))
    decimals = x.assign(a=[None if np.isnan(a) else Decimal(a) for a in x.a])

    imputer = lc.Imputer(model="gaussian-em")

    pd.testing.assert_frame_equal(imputer.fit_transform(form(decimals)), imputer.fit_transform(x))


def test_scikit_learn_is_not_needed():
    script = (
        "import sys; sys.modules['sklearn'] = None; import lacunar as lc;"
        "lc.CA().set_output(transform='pandas').fit_transform(lc.example('colours'))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
