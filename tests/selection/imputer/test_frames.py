"""Real frames: types, groups, time, honest errors and draws."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

import lacunar as lc
from lacunar.selection.imputer.schema import Schema


def hide(frame, names, share=0.15, seed=0):
    random = np.random.default_rng(seed)
    return frame.assign(**{n: frame[n].mask(random.random(len(frame)) < share) for n in names})


def rmse(filled, full, holed):
    return np.sqrt(np.mean((filled - full)[holed.isna()] ** 2))


@pytest.fixture(scope="module")
def towns():
    """Monthly sales in 8 towns whose sizes differ 100-fold, each wandering about its own."""
    random = np.random.default_rng(0)
    logs = np.linspace(3, 7.6, 8)[:, None] + random.normal(0, 0.05, (8, 48)).cumsum(axis=1)
    full = pd.DataFrame(
        {
            "town": np.repeat(list("abcdefgh"), 48),
            "date": np.tile(pd.date_range("2020", periods=48, freq="MS"), 8),
            "sales": np.exp(logs).round().ravel(),
            "price": 50 + random.normal(0, 1, (8, 48)).cumsum(axis=1).ravel(),
        }
    )
    holed = hide(full, ["sales", "price"])
    return full, holed, lc.Imputer().fit(holed)


@pytest.fixture(scope="module")
def people():
    random, n = np.random.default_rng(1), 300
    height = random.normal(170, 9, n)
    full = pd.DataFrame(
        {
            "id": np.arange(n) + 1000.0,
            "remark": [f"seen by nurse {k}" for k in range(n)],
            "height": height.astype(np.float32),
            "size": pd.Categorical(np.digitize(height, [165, 175])).rename_categories([*"SML"]),
            "build": np.where(height + random.normal(0, 2, n) > 170, "Tall", "short"),
            "ducks": pd.array(height > 178, "boolean"),
            "sex": pd.array(1 + (height + random.normal(0, 4, n) > 170), "Int64"),
            "visits": pd.array(random.poisson(np.exp((height - 160) / 12)), "Int32"),
            "percent": np.clip(4 * (height - 160) + random.normal(0, 8, n), 0, 100),
        }
    )
    holed = hide(full, full.columns)
    return full, holed, lc.Imputer().fit(holed)


def test_every_fill_is_possible_and_keeps_its_type(people):
    full, holed, imputer = people

    for filled in imputer.transform(holed), *imputer.sample(holed, 2):
        assert_frame_equal(filled.mask(holed.isna()), holed)
        assert_frame_equal(filled[["id", "remark"]], holed[["id", "remark"]])
        assert filled.iloc[:, 2:].notna().all(axis=None)
        assert (set(filled.sex), set(filled.build)) == ({1, 2}, {"Tall", "short"})
        assert filled.percent.between(0, 100).all()
        assert filled.visits.min() >= 0
    is_right = (imputer.transform(holed) == full)[holed.isna()]
    assert (is_right[["size", "build", "ducks"]].astype(float).mean() > 0.8).all()
    assert "'id', 'remark'" in imputer.summary()


def test_new_rows_may_hold_new_categories_or_lack_a_field(people):
    full, _, imputer = people
    new = full[:20].assign(build="stout", height=np.nan, size=None).drop(columns="ducks")

    filled = imputer.transform(new)

    assert list(filled) == list(new)
    assert set(filled.build) == {"stout"}
    assert set(filled["size"]) <= set("SML")
    assert np.abs(filled.height - full.height[:20]).mean() < 3
    assert_frame_equal(imputer.transform(new[3:5]), filled[3:5], check_dtype=False)


def test_a_small_town_gets_its_own_sales(towns):
    full, holed, imputer = towns

    filled = imputer.transform(holed)

    assert (filled.sales / full.sales).between(0.8, 1.25).all()
    assert not (filled.sales % 1).any()
    line = holed.groupby("town").price.transform(lambda x: x.interpolate(limit_direction="both"))
    assert rmse(filled.price, full.price, holed.price) < 1.1 * rmse(line, full.price, holed.price)
    assert "one of 8, by 'town'" in imputer.summary()
    assert "Barely better than the simple guess, or no better: " in imputer.summary()


def test_the_error_is_that_of_the_towns_with_holes(towns):
    full, holed, _ = towns
    small = full.assign(sales=holed.sales.where(full.town < "c", full.sales))

    assert lc.Imputer().fit(small).errors_.error[0] < 4  # The largest town's is about 70.


def test_the_order_of_rows_the_threads_and_the_spelling_of_dates_change_nothing(towns):
    _, holed, imputer = towns
    shuffled = holed.sample(frac=1, random_state=0)
    spelled = shuffled.assign(date=shuffled.date.dt.strftime("%d %b %Y"))

    filled = lc.Imputer(n_threads=1).fit_transform(spelled).sort_index()

    assert_frame_equal(filled.drop(columns="date"), imputer.transform(holed).drop(columns="date"))


def test_new_rows_have_the_fitted_ones_for_neighbours(towns):
    full, holed, imputer = towns
    new = pd.DataFrame({"town": ["a", "h", "z", "z"], "sales": [None, None, 500, None]})
    new = new.assign(date=pd.to_datetime(["2024-01-01"] * 3 + ["2024-02-01"]), price=50.0)

    filled = imputer.transform(new)

    last = full.groupby("town").sales.last()
    assert list(filled.sales) == pytest.approx([last["a"], last["h"], 500, 500], rel=0.25)
    assert_frame_equal(imputer.transform(holed[60:75]), imputer.transform(holed)[60:75], rtol=0.02)


def test_a_saved_imputer_answers_alike_and_a_tree_with_a_loop_is_refused(tmp_path):
    x = np.random.default_rng(9).uniform(-3, 3, 300)
    full = pd.DataFrame({"x": x, "y": np.floor(x) % 2 + x / 20, "side": np.where(x > 0, "r", "l")})
    holed = hide(full, ["y", "side"])
    imputer = lc.Imputer().fit(holed)
    imputer.save(tmp_path / "model")

    filled = lc.load(tmp_path / "model").transform(pl.from_pandas(holed))

    assert_frame_equal(filled, imputer.transform(holed))
    assert rmse(filled.y, full.y, holed.y) < 0.3  # A straight line's is 0.5.
    imputer.frame_fit_.stack.models[0].forest.children[1] = 0
    imputer.save(tmp_path / "model")
    with pytest.raises(lc.ModelFileError, match="disagree"):
        lc.load(tmp_path / "model")


@pytest.mark.parametrize("length", [1, 12])
def test_errors_and_intervals_describe_holes_that_come_in_runs(length):
    random = np.random.default_rng(2)
    full = pd.DataFrame(random.normal(size=(3000, 2)).cumsum(axis=0), columns=["a", "b"])
    holed = full.mask((random.random((3000 // length, 2)) < 0.2).repeat(length, axis=0))
    imputer = lc.Imputer().fit(holed)

    lines = imputer.intervals(holed)

    truth = full.to_numpy()[lines.row, (lines.field == "b").astype(int)]
    assert imputer.errors_.error.mean() == pytest.approx(np.std(truth - lines.value), rel=0.15)
    assert 0.85 < ((lines.lower <= truth) & (truth <= lines.upper)).mean() < 0.95
    # Drawn series are as rough as the true one, and not as rough as their errors.
    steps = imputer.sample(holed, 1)[0].diff()[holed.isna()]
    assert 0.8 < np.nanstd(steps) < 1.25


def test_an_error_allows_for_the_fields_that_are_missing_with_it():
    random = np.random.default_rng(3)
    a = random.normal(size=400)
    holed = pd.DataFrame({"a": a, "twin": a + random.normal(0, 0.05, 400), "c": random.random(400)})
    holed.loc[random.random(400) < 0.2, ["a", "twin"]] = np.nan

    errors = lc.Imputer().fit(holed).errors_

    assert list(errors.field) == ["a", "twin"]
    assert list(errors.error) == pytest.approx([1, 1], abs=0.12)


@pytest.mark.parametrize(
    "time",
    [
        lambda t: {"year": t.year, "month": t.month},
        lambda t: {"year": t.year, "month": t.strftime("%B")},
        lambda t: {"period": t.strftime("%YM%m")},
        lambda t: {"when": t.strftime("%m/%d/%Y")},
        lambda t: {"wave": np.arange(len(t)) ** 1.2},
    ],
)
def test_time_is_found_in_its_usual_forms(time):
    dates = pd.date_range("2000", periods=90, freq="MS")
    full = pd.DataFrame({**time(dates), "y": np.sin(np.arange(90) / 4)})
    holed = hide(full, ["y"]).sample(frac=1, random_state=0)

    assert rmse(lc.Imputer().fit_transform(holed).y, full.y, holed.y) < 0.05


def test_the_order_of_new_rows_counts_only_if_it_looks_like_time():
    random = np.random.default_rng(4)
    x = np.sin(np.arange(200) / 9)
    full = pd.DataFrame({"x": x, "y": x + random.normal(0, 0.2, 200)})
    holed = hide(full, ["x"])
    imputer, shuffled = lc.Imputer().fit(holed), holed.sample(frac=1, random_state=0)

    assert rmse(imputer.transform(holed).x, full.x, holed.x) < 0.03
    assert 0.1 < rmse(imputer.transform(shuffled).x, full.x, holed.x) < 0.3


def test_roles_can_be_given(towns):
    holed = towns[1].assign(code=towns[1].town.map(dict(zip("abcdefgh", range(8), strict=True))))

    told = lc.Imputer(time=None, group=None, categories=["code"]).fit(
        holed[::4].drop(columns="town")
    )

    assert told.summary().startswith("Each hole is filled from the other fields in its row.")
    assert told.intervals(holed[:1].assign(code=np.nan)).probability.notna().any()
    for options, message in [
        ({"time": "data"}, "Did you mean 'date'"),
        ({"time": "town"}, "holds no dates or numbers"),
        ({"time": ["sales", "price"]}, "do not make one time"),
        ({"group": "town", "model": "soft-impute"}, "One model uses no"),
    ]:
        with pytest.raises(lc.ParameterError, match=message):
            lc.Imputer(**options).fit(holed)


@pytest.mark.parametrize("model", ["auto", "gaussian-em"])
def test_draws_keep_a_slope_that_best_guesses_steepen(model):
    random = np.random.default_rng(5)
    x = random.normal(size=1500)
    full = pd.DataFrame({"x": x, "y": x + random.normal(size=1500)})
    holed = hide(full, ["y"], 0.5)
    imputer = lc.Imputer(model=model).fit(holed)

    draws = imputer.sample(holed, 12)

    slopes = [np.polyfit(frame.y, frame.x, 1)[0] for frame in (imputer.transform(holed), *draws)]
    assert slopes[0] > 0.6
    assert np.mean(slopes[1:]) == pytest.approx(np.polyfit(full.y, full.x, 1)[0], abs=0.03)
    assert_frame_equal(imputer.sample(holed, 1)[0], draws[0])


def test_draws_hold_the_doubt_about_the_parameters():
    random = np.random.default_rng(6)
    holed = pd.DataFrame(random.normal(size=(1000, 2)), columns=["x", "y"])
    holed.loc[50:, "y"] = np.nan

    means = [frame.y.mean() for frame in lc.Imputer(time=None).fit(holed).sample(holed, 30)]

    # Fifty values fix the mean to 0.14. Noise alone would move it by 0.03.
    assert 0.1 < np.std(means) < 0.28


def test_a_wide_matrix_has_intervals_and_draws_too():
    random = np.random.default_rng(7)
    full = random.normal(size=(30, 1)) @ random.normal(size=(1, 60)) + random.normal(
        0, 0.3, (30, 60)
    )
    holed = np.where(random.random(full.shape) < 0.2, np.nan, full)
    imputer = lc.Imputer(model="soft-impute").fit(holed)

    lines, (first, second) = imputer.intervals(holed), imputer.sample(holed, 2)

    assert np.array_equal(first != second, np.isnan(holed))
    truth = full[lines.row, lines.field]
    assert 0.8 < ((lines.lower <= truth) & (truth <= lines.upper)).mean() < 0.97


def test_the_order_of_the_rows_is_no_time_just_because_groups_differ():
    for seed in range(25):
        random = np.random.default_rng(seed)
        regions = random.integers(6, size=150)
        numbers = (regions + random.normal(size=150))[:, None] + random.normal(0, 0.5, (150, 3))
        frame = pd.DataFrame(numbers, columns=list("abc")).assign(region=[f"r{k}" for k in regions])

        assert "time" not in Schema.of(frame, "auto", "auto", []).sources()


def test_a_series_comes_back_as_one():
    days = pd.date_range("2024", periods=30)
    full = pd.Series(np.arange(30) / 2, days)
    holed = full.mask(full == 5)

    imputer = lc.Imputer().fit(holed)

    pd.testing.assert_series_equal(imputer.transform(holed), full, atol=0.05)
    assert imputer.standard_errors(holed).shape == (30,)
    assert "other fields" not in imputer.summary()
    filled = lc.Imputer().fit_transform(pl.Series("depth", holed.to_numpy(), nan_to_null=True))
    assert (filled.name, filled[10]) == ("depth", pytest.approx(5, abs=0.05))


@pytest.mark.parametrize("unit", [1, 0.25, -1])
def test_a_field_that_never_reaches_zero_is_not_filled_with_it(unit):
    x = np.arange(-10.0, 40)
    holed = pd.DataFrame({"x": x, "rank": np.where(x > 0, x * unit, np.nan)})

    assert (lc.Imputer(time=None).fit_transform(holed)["rank"] / unit).min() == 1


def test_the_summary_shows_the_errors_that_are_known():
    values = np.random.default_rng(0).normal(size=(40, 18))
    values[3:, 2:] = values[:4, 1] = np.nan

    lines = lc.Imputer().fit(pd.DataFrame(values).add_prefix("x")).summary().splitlines()

    assert [line.split()[0] for line in lines if line.startswith("  ")] == ["Field", "x1"]
    assert lines[4].startswith("Too few values to measure the error: 'x2', ")


def test_a_hole_is_not_said_to_go_by_its_own_field(towns):
    schema = towns[2].frame_fit_.schema

    assert schema.sources(["town"]) == "the other fields in its row"
    assert schema.sources(["town", "sales"]).endswith("lacks 'town' has no group or neighbours")


def test_a_category_is_a_simple_guess_and_keeps_its_type():
    random = np.random.default_rng(0)
    codes = random.integers(3, size=90)
    kind = pd.Categorical.from_codes(codes, pd.Index([*"abc"], dtype="string"))
    holed = hide(pd.DataFrame({"kind": kind, "mass": random.normal(10 * codes)}), ["mass"])
    holed.loc[(holed.mass - 10).abs().idxmin(), "kind"] = None

    imputer = lc.Imputer().fit(holed)

    mass = imputer.errors_.set_index("field").loc["mass"]
    assert (mass.simple_guess, mass.simple_error) == ("a category's mean", pytest.approx(1, 0.25))
    lacking = holed.assign(kind=holed.kind.cat.remove_categories("a")).dropna(how="all")
    for frame in holed, lacking:
        assert imputer.transform(frame).kind.cat.categories.dtype == kind.categories.dtype


def test_an_exact_relation_holds_among_other_fields(tmp_path):
    random = np.random.default_rng(0)
    full = pd.DataFrame(random.lognormal(size=(60, 5)), columns=[*"abcde"])
    full = full.assign(rest=24 - full.a - 2 * full.b, kind=random.choice([*"uvwxyz"], 60))
    holed = hide(full, ["rest", "a", "c", "d"])
    lc.Imputer().fit(holed).save(tmp_path / "imputer.lacunar")

    imputer = lc.load(tmp_path / "imputer.lacunar")

    is_settled = holed.a.notna()
    for filled in imputer.transform(holed), *imputer.sample(holed, 1):
        np.testing.assert_allclose(filled.rest[is_settled], full.rest[is_settled], atol=1e-4)
        assert filled.notna().all(axis=None)


def test_rates_among_totals_keep_their_own_scale():
    random, is_rate = np.random.default_rng(0), np.arange(300) % 2 == 0
    levels = np.where(is_rate, random.uniform(1, 6, 300), random.lognormal(15, 2, 300))
    years = levels[:, None] * np.exp(random.normal(0, 0.02, (300, 5)).cumsum(axis=1))
    full = pd.DataFrame(years, columns=[*"abcde"]).assign(kind=np.where(is_rate, "rate", "total"))
    holed = hide(full, ["c"])
    holed.iloc[:6, :5] = np.nan

    filled = lc.Imputer(time=None).fit_transform(holed)

    assert rmse(filled.c[6::2], full.c[6::2], holed.c[6::2]) < full.c[::2].std() / 2
    assert filled[:6:2].c.max() < 20
