"""The imputer: its choice, its errors, and the completion cases that other tools get wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from samples import holed_matrices
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import lacunar as lc

MODELS = ["gaussian-em", "soft-impute"]


def low_rank(n_rows=120, n_columns=8, rank=2, noise=0.2, share=0.2, seed=0):
    random = np.random.default_rng(seed)
    full = random.normal(size=(n_rows, rank)) @ random.normal(size=(rank, n_columns))
    full += random.normal(0, noise, full.shape)
    return full, np.where(random.random(full.shape) < share, np.nan, full)


def rmse(filled, full, holed):
    return np.sqrt(np.mean((np.asarray(filled) - full)[np.isnan(holed)] ** 2))


@pytest.mark.parametrize(
    ("shape", "chosen"), [((400, 10, 4), "Stack"), ((40, 600, 2), "SoftImpute")]
)
def test_it_chooses_and_its_estimate_of_the_error_is_honest(shape, chosen):
    full, holed = low_rank(*shape)
    before, imputer = holed.copy(), lc.Imputer()

    filled = imputer.fit_transform(holed)

    scores = imputer.scores_.set_index("model")
    assert list(scores.index[scores.chosen]) == [chosen]
    assert scores.rmse[chosen] == pytest.approx(rmse(filled, full, holed), rel=0.35)
    means = np.nanmean(holed, axis=0)
    assert scores.rmse["column means"] == pytest.approx(rmse(means, full, holed), rel=0.1)
    np.testing.assert_array_equal(holed, before)
    np.testing.assert_array_equal(filled[~np.isnan(holed)], full[~np.isnan(holed)])
    errors = imputer.standard_errors(holed)
    assert np.array_equal(errors != 0, np.isnan(holed))
    assert np.sqrt(np.nanmean(errors[errors != 0] ** 2)) == pytest.approx(
        scores.rmse[chosen], rel=0.35
    )


def test_soft_impute_wins_where_it_is_clearly_better():
    _, holed = low_rank(30, 100, rank=1, noise=0.5, share=0.5)

    scores = lc.Imputer().fit(holed).scores_.set_index("model")

    assert scores.chosen.idxmax() == scores.relative_rmse.idxmin() == "SoftImpute"
    rank, n_cells = scores["rank"]["SoftImpute"], np.sum(~np.isnan(holed))
    expected = [n_cells / (100 * 103 / 2), n_cells / (rank * (130 - rank)), n_cells / 100]
    np.testing.assert_allclose(scores.cells_per_parameter, expected)


@pytest.mark.parametrize("model", MODELS)
def test_a_shift_or_a_unit_carries_over(model):
    _, holed = low_rank()
    fill = lc.Imputer(model=model).fit_transform

    plain = fill(holed)

    np.testing.assert_allclose(fill(holed + 100) - 100, plain, atol=1e-4)
    np.testing.assert_allclose(fill(holed * 1000) / 1000, plain, atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_the_largest_unit_does_not_dominate(model):
    full, holed = low_rank()
    units, fill = np.geomspace(1e-3, 1e6, 8), lc.Imputer(model=model).fit_transform

    assert rmse(fill(holed * units) / units, full, holed) < 1.2 * rmse(fill(holed), full, holed)


@pytest.mark.parametrize("model", MODELS)
def test_an_empty_row_is_flagged_and_gets_the_columns_levels(model):
    full, holed = low_rank()
    hidden = np.isnan(holed)
    hidden[7] = True

    with pytest.warns(lc.DataWarning, match="No cell is observed in 1 row.*: 7"):
        filled = lc.Imputer(model=model).fit_transform(
            np.ma.array(100 + full - 99 * hidden, mask=hidden)
        )

    np.testing.assert_allclose(filled[7], 100 + full.mean(axis=0), atol=0.3)


def test_rank_one_with_no_penalty_gives_4():
    model = lc.SoftImpute(penalty=0, n_components=1, center=False)

    assert lc.Imputer(model=model).fit_transform([[1, 2], [2, np.nan]])[1, 1] == pytest.approx(4)


def test_a_frame_keeps_its_labels_and_other_fields_and_new_rows_go_by_name(tmp_path):
    frame = pd.DataFrame(low_rank()[1], np.arange(120) // 2, list("abcdefgh"))
    frame = frame.assign(site="x", id=range(120), n=pd.array([None, 2, 3] * 40, "Int64"))
    imputer = lc.Imputer(model=lc.GaussianEM())

    filled = imputer.fit_transform(frame)
    imputer.save(tmp_path / "imputer")

    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled[["site", "id"]], frame[["site", "id"]])
    turned = lc.load(tmp_path / "imputer").transform(frame.iloc[:5, ::-1])
    pd.testing.assert_frame_equal(turned, filled[:5])
    assert imputer.transform(frame.head(1).assign(a=None)).a.notna().all()
    from_polars = imputer.transform(pl.from_pandas(frame))
    np.testing.assert_allclose(from_polars.a, filled.a)
    with pytest.raises(lc.TableError, match="lacks 'c'"):
        imputer.transform(frame.drop(columns="c"))


def test_it_works_in_a_grid_search():
    full, holed = low_rank()
    pipeline = make_pipeline(lc.Imputer(), Ridge()).set_output(transform="pandas")

    search = GridSearchCV(pipeline, {"imputer__model": MODELS}, cv=2, error_score="raise")

    assert search.fit(holed, full.sum(axis=1)).best_score_ > 0.9
    assert list(clone(pipeline)[0].fit_transform(holed)) == [f"x{j}" for j in range(8)]


def test_clipping_keeps_filled_cells_in_range():
    table = np.column_stack([np.arange(30.0), 2 * np.arange(30.0)])
    table[-3:, 1] = np.nan

    free, kept = (lc.Imputer(clip=clip).fit_transform(table)[-1, 1] for clip in ("auto", True))

    assert (free, kept) == pytest.approx((58, 52), abs=0.1)


def test_weak_support_is_flagged():
    _, holed = low_rank(share=0)
    apart, empty = holed.copy(), holed.copy()
    apart[:60, :4] = apart[60:, 4:] = empty[:, 2] = np.nan

    with pytest.warns(lc.DataWarning, match="2 blocks that share no row or column"):
        lc.Imputer(model="gaussian-em").fit(apart)
    with pytest.warns(lc.DataWarning, match="Left 1 column with no value empty: 2"):
        assert np.isnan(lc.Imputer(model="gaussian-em").fit_transform(empty)).sum() == 120
    assert set(lc.Imputer(model="gaussian-em", fill_value=-1).fit_transform(empty)[:, 2]) == {-1}
    _, thin = low_rank(60, 30, rank=4)
    thin[5, 1:], thin[5, 0] = np.nan, 1
    with pytest.warns(lc.DataWarning, match="1 row with fewer cells than the rank.*: 5"):
        lc.Imputer(model="soft-impute").fit(thin)


def test_bad_input_is_named():
    with pytest.raises(lc.TableError, match="nothing to fill"):
        lc.Imputer().fit(pd.DataFrame({"a": [np.nan], "b": [np.nan]}))
    with pytest.raises(lc.TableError, match="field 'a' is infinite"):
        lc.Imputer().fit(pd.DataFrame({"a": [1, np.inf]}))
    with pytest.raises(lc.TableError, match="fitted to 2"):
        lc.Imputer().fit(np.eye(2)).transform(np.eye(3))
    with pytest.raises(lc.NotFittedError):
        lc.Imputer().transform(np.eye(2))


@pytest.mark.filterwarnings("ignore::lacunar.runtime.errors.LacunarWarning")
@settings(max_examples=20)
@given(holed_matrices(max_side=6))
def test_any_small_table_keeps_its_cells_and_loses_its_holes(matrix):
    imputer = lc.Imputer(fill_value=0)

    filled = imputer.fit_transform(matrix)

    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[~np.isnan(matrix)], matrix[~np.isnan(matrix)])
    assert "error" in imputer.summary().lower()


@pytest.mark.filterwarnings("ignore:No cell is observed")
def test_pm10_is_filled_far_better_than_by_its_means(data):
    full = pd.read_csv(data / "missing-values/pm10_germany.csv", index_col=0).to_numpy()
    hidden = ~np.isnan(full) & (np.random.default_rng(0).random(full.shape) < 0.1)

    filled = lc.Imputer().fit_transform(np.where(hidden, np.nan, full))

    # On these cells scikit-learn's IterativeImputer has 5.60.
    assert np.sqrt(np.mean((filled - full)[hidden] ** 2)) < 5.1
