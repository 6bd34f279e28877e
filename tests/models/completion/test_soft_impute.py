import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import holed_matrices, star_ratings

import lacunar as lc
from lacunar.validation.hold_out import sample_rows

assert_close = np.testing.assert_allclose
FILES = ["softimpute_12x9", "softimpute_14x20"]
SOLVERS = ["als", "svd"]


def fitted_values(model):
    rows, columns = np.indices(model.table_.shape)
    return model.predict(rows.ravel(), columns.ravel(), clip=False).reshape(rows.shape)


def low_rank(shape=(60, 25), rank=3, noise=0.1, hidden=0.25, seed=0):
    random = np.random.default_rng(seed)
    full = random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    full += random.normal(0, noise, shape)
    return full, np.where(random.random(shape) < hidden, np.nan, full)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", FILES)
def test_matches_r(reference, name, solver):
    expected = reference(name)
    matrix = np.array(expected["input"]["X"], float)
    for case in expected["cases"]:
        model = lc.SoftImpute(penalty=case["lambda"], center=False, solver=solver).fit(matrix)

        assert len(model.singular_values_) == case["rank"]
        assert_close(model.singular_values_, case["d"][: case["rank"]], atol=1e-5)
        assert_close(fitted_values(model), case["Z"], atol=1e-5)
        assert model.objective_ == pytest.approx(case["objective"])
        assert 0 <= model.optimality_gap_ < 1e-4
        if "debias" in case:
            debiased = model.clone(debias=True).fit(matrix)
            assert_close(fitted_values(debiased), case["debias"]["Z"], atol=1e-5)
            assert_close(debiased.singular_values_, sorted(case["debias"]["d"])[::-1], atol=1e-5)


@pytest.mark.parametrize("name", FILES)
def test_unshrunken_centring_and_scaling_match_biscale(reference, name):
    expected = reference(name)
    for case in expected["biscale"]:
        model = lc.SoftImpute(penalty=case["lambda"], shrinkage=0, scale=case["scale"] and "both")

        filled = model.fit(np.array(expected["input"]["X"], float)).complete()

        assert_close(filled, case["completed"], atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", FILES)
def test_z_is_zero_from_lambda_zero_up(reference, name, solver):
    matrix, top = np.array(reference(name)["input"]["X"], float), reference(name)["lambda0"]

    above, below = (
        lc.SoftImpute(penalty=top * share, center=False, solver=solver).fit(matrix)
        for share in (1.001, 0.99)
    )

    assert (len(above.singular_values_), len(below.singular_values_)) == (0, 1)
    assert not fitted_values(above).any()


@pytest.mark.parametrize("solver", SOLVERS)
def test_rank_four_recovers_a_rank_four_matrix_and_rank_two_does_not(solver):
    random = np.random.default_rng(0)
    full = np.abs(random.normal(size=(20, 4))) @ np.abs(random.normal(size=(4, 25)))
    holed = full.copy()
    holed.flat[random.choice(500, 5, replace=False)] = np.nan
    model = lc.SoftImpute(penalty=0, center=False, solver=solver)

    four, two = (
        np.abs(model.clone(n_components=k).fit(holed).complete() - full).max() for k in (4, 2)
    )

    assert four < 1e-10
    assert two > 0.05


@given(holed_matrices(max_side=12), st.sampled_from([1.0, 4.0]), st.sampled_from(SOLVERS))
def test_reaches_a_fixed_point_of_the_plain_iteration(matrix, penalty, solver):
    z = fitted_values(lc.SoftImpute(penalty=penalty, center=False, solver=solver).fit(matrix))

    u, d, vt = np.linalg.svd(np.where(np.isnan(matrix), z, matrix), full_matrices=False)

    assert_close(u * np.maximum(d - penalty, 0) @ vt, z, atol=2e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_rank_grows_as_far_as_the_optimum_needs(solver):
    _, holed = low_rank((300, 150), rank=50, hidden=0.3)

    model = lc.SoftImpute(penalty=10, center=False, solver=solver).fit(holed)

    assert len(model.singular_values_) >= 50
    assert model.optimality_gap_ < 0.02 * model.objective_


def test_the_gap_bounds_the_distance_to_the_optimum():
    _, holed = low_rank()
    model = lc.SoftImpute(penalty=1, center=False)
    with pytest.warns(lc.ConvergenceWarning, match="max_iter=2"):
        early = model.clone(max_iter=2).fit(holed)

    assert 1e-6 < early.objective_ - model.fit(holed).objective_ <= early.optimality_gap_


def test_a_binding_cap_warns_and_a_loose_one_does_not():
    _, holed = low_rank()

    assert len(lc.SoftImpute(penalty=5, n_components=3, center=False).fit(holed).gains_) == 3
    with pytest.warns(lc.ConvergenceWarning, match="n_components=2 binds"):
        lc.SoftImpute(penalty=5, n_components=2, center=False).fit(holed)


def test_no_penalty_and_no_cap_is_refused():
    with pytest.raises(lc.ParameterError, match="Set n_components or max_error"):
        lc.SoftImpute(penalty=0).fit(low_rank()[1])


def test_the_automatic_penalty_is_nearly_the_best_one():
    full, holed = low_rank(noise=0.7)
    model = lc.SoftImpute().fit(holed)

    def error(model):
        return np.linalg.norm(model.complete() - full)

    best = min(error(lc.SoftImpute(penalty=p).fit(holed)) for p in np.geomspace(0.5, 20, 12))
    assert error(model) < 1.03 * best
    assert model.path_["rank"][0] == 0
    assert model.path_.penalty.is_monotonic_decreasing


def test_max_error_finds_the_rank():
    full, holed = low_rank(noise=0.01)
    allowed = 1e-4 * full.size

    model = lc.SoftImpute(max_error=allowed, center=False).fit(holed)

    assert len(model.singular_values_) == 3
    assert np.nansum((fitted_values(model) - holed) ** 2) <= allowed
    assert "at most 3" in model.summary()
    with pytest.warns(lc.ConvergenceWarning, match="above max_error"):
        model.clone(n_components=2).fit(holed)


@pytest.mark.parametrize(
    ("shift", "factor"), [(100, 1), (0, 1000), (1e6, 1), (0, 1e-25), (0, 1e25)]
)
def test_shifting_or_scaling_the_matrix_does_the_same_to_its_completion(shift, factor):
    _, holed = low_rank(noise=0.3)

    moved = lc.SoftImpute().fit(holed * factor + shift).complete()

    assert_close((moved - shift) / factor, lc.SoftImpute().fit(holed).complete(), atol=1e-4)


def test_the_largest_unit_does_not_dominate():
    full, holed = low_rank((200, 12))
    units = np.r_[1e6, 1e-3, np.ones(10)]

    errors = lc.SoftImpute().fit(holed * units + 5 * units).complete() / units - 5 - full

    assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.3


def test_an_empty_row_gets_the_column_effects_and_is_flagged():
    _, holed = low_rank()
    holed[4] = np.nan

    with pytest.warns(lc.DataWarning, match="1 row.*: 4"):
        filled = lc.SoftImpute().fit(holed + 100 + np.arange(25)).complete()

    assert_close(filled[4], 100 + np.arange(25), atol=1)


def test_a_mask_means_missing():
    masked = np.ma.masked_equal([[1.0, 2], [2, -9]], -9)

    model = lc.SoftImpute(penalty=0, n_components=1, center=False).fit(masked)

    assert model.complete()[1, 1] == pytest.approx(4)


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"scale": "both"}, {"debias": True}])
def test_new_rows_and_explanations_under_each_option(options):
    full, holed = low_rank((140, 25))
    model = lc.SoftImpute(rank_by="prediction", **options).fit(holed[:100])
    hole = np.flatnonzero(np.isnan(holed[0]))[0]

    assert np.sqrt(np.mean((model.complete(holed[100:]) - full[100:]) ** 2)) < 0.15
    assert_close(model.complete(holed[:3]), model.complete()[:3], atol=1e-6)
    assert model.explain(0, hole).contribution.sum() == pytest.approx(model.complete()[0, hole])
    with pytest.raises(lc.TableError, match="24 columns, and the model has 25"):
        model.complete(holed[100:, 1:])


@pytest.mark.parametrize("scale", [False, True])
def test_a_new_item_is_folded_in(scale):
    frame = star_ratings(n_users=300)
    twin = frame[frame.item == "i001"].assign(item="twin")
    model = lc.SoftImpute(scale=scale).fit(frame).update(twin)

    filled = model.complete()

    assert np.corrcoef(filled["twin"], filled["i001"])[0, 1] > 0.98


def test_baseline_solves_its_ridge_problem():
    frame = star_ratings()
    design = pd.get_dummies(frame[["user", "item"]]).to_numpy(float)
    centred = frame.rating - frame.rating.mean()
    effects = np.linalg.solve(design.T @ design + 7 * np.eye(design.shape[1]), design.T @ centred)

    predicted = lc.Baseline(shrinkage=7).fit(frame).predict(frame, clip=False)

    assert_close(predicted, frame.rating.mean() + design @ effects, atol=1e-8)


def test_accuracy_on_movielens_100k(data):
    folds = [
        (data / "ml-100k" / f"u{k}.base", data / "ml-100k" / f"u{k}.test") for k in range(1, 6)
    ]

    assert -np.mean([lc.SoftImpute().fit(train).score(test) for train, test in folds]) <= 0.918


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_huge_table_finds_its_penalty_on_a_sample_of_rows(monkeypatch, solver):
    full, holed = low_rank((6000, 40), noise=1, hidden=0.5)
    whole = lc.SoftImpute(solver=solver).fit(holed)
    monkeypatch.setitem(sample_rows.__kwdefaults__, "most", whole.table_.n_cells // 4)

    sampled = whole.clone().fit(holed)

    def error(model):
        return np.sqrt(np.mean((model.complete() - full)[np.isnan(holed)] ** 2))

    assert sampled.penalty_ != whole.penalty_
    assert sampled.path_["penalty"].min() <= sampled.penalty_ <= sampled.path_["penalty"].max()
    assert error(sampled) < 1.005 * error(whole)


def test_a_huge_table_of_thin_columns_is_not_sampled(monkeypatch):
    holed = low_rank((300, 200), noise=1, hidden=0.7)[1]
    whole = lc.SoftImpute().fit(holed)
    monkeypatch.setitem(sample_rows.__kwdefaults__, "most", 1000)

    assert whole.clone().fit(holed).penalty_ == whole.penalty_
