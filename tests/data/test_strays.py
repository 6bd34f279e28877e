"""The scale of ratings comes from the bulk of the values."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import star_ratings

import lacunar as lc

STARS = star_ratings(n_users=200)


@pytest.mark.parametrize("stray", [6, 7, 55, 1e300, -1, -1e300])
@pytest.mark.parametrize("has_header", [True, False])
def test_one_stray_is_named_and_changes_no_list(stray, has_header, tmp_path):
    spoiled = STARS.assign(rating=STARS.rating.mask(STARS.index == 100, stray))
    spoiled.to_csv(tmp_path / "r.csv", index=False, header=has_header)
    user, item, _ = STARS.loc[100]

    with pytest.warns(lc.DataWarning, match=f"1 to 5: .* in row '{user}', column '{item}'"):
        model = lc.EASE().fit(tmp_path / "r.csv")

    assert_frame_equal(model.recommend(), lc.EASE().fit(STARS.drop(100)).recommend())


def test_a_stray_on_a_continuous_scale_is_left_out():
    ratings = STARS.assign(rating=np.random.default_rng(0).uniform(-10, 10, len(STARS)).round(2))
    ratings.loc[5, "rating"] = 99

    with pytest.warns(lc.DataWarning, match="1 rating far off"):
        assert lc.Baseline().fit(ratings).table_.scale.highest <= 10


def test_in_a_small_table_one_high_rating_does_not_move_what_is_liked():
    few = STARS.head(300).copy()
    few.loc[0, "rating"] = 6

    assert lc.Popular().fit(few).liked_ == 4


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "draw",
    [
        lambda random, shape: random.lognormal(0, 1.5, shape),
        lambda random, shape: random.normal(0, 1, shape),
        lambda random, shape: random.poisson(1.5, shape),
        lambda random, shape: random.choice([1, 4, 5], shape, p=[0.004, 0.3, 0.696]),
        lambda random, shape: random.normal(0, 1, shape) + 1e6 * (np.arange(shape[1]) == 3),
    ],
    ids=["long tail", "normal", "small counts", "a rare lowest star", "a column's own unit"],
)
def test_real_tails_are_kept(draw, seed):
    matrix = draw(np.random.default_rng(seed), (30, 60)).astype(float)

    assert lc.Baseline().fit(matrix).table_.n_cells == matrix.size


def test_events_off_the_scale_do_not_enter():
    model = lc.Baseline().fit(STARS)

    with pytest.raises(lc.ParameterError, match="55, far off the model's ratings of 1 to 5"):
        model.record("u001", "i001", 55)
    with pytest.raises(lc.ParameterError, match="'i001' in the history is 55"):
        model.recommend(history={"i001": 55})
    with pytest.warns(lc.DataWarning, match="55 in row 'new'"):
        model.update(pd.DataFrame([("new", "i001", 55), ("new", "i002", 5)], columns=STARS.columns))

    assert (model.table_.scale.highest, model.table_.n_cells) == (5, len(STARS) + 1)


def test_movielens_with_one_slip(data, command, tmp_path):
    lines = (data / "ml-100k/u.data").read_text().replace("\t3\t", "\t55\t", 1)
    (tmp_path / "u.data").write_text(lines)

    run = command("recommend", "u.data", "--model", "ease")

    assert "55 in row '196', column '242'" in run.err
    assert (run.frame.source == "model").mean() > 0.99
