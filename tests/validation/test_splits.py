import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import dense_of, star_ratings

import lacunar as lc
from lacunar.validation.hold_out import FOR_LISTS

METHODS = ["random", "k-fold", "leave-n-out", "time", "users"]
FRAME = star_ratings().assign(timestamp=lambda frame: np.arange(len(frame)) * 7 % 50)
TABLE = lc.read(FRAME)


@pytest.mark.parametrize("method", METHODS)
@given(seed=st.integers(0, 999), share=st.sampled_from([0.1, 0.5]))
def test_every_cell_is_in_exactly_one_part(method, seed, share):
    for fold in lc.Split(method, share, random_state=seed).folds(TABLE):
        parts = [fold.train.cells, fold.test, *([fold.known.cells] if fold.known else [])]

        assert sum(part.size for part in parts) == TABLE.n_cells
        np.testing.assert_array_equal(sum(dense_of(p, 0) for p in parts), dense_of(TABLE.cells, 0))


def only_fold(*arguments, **options):
    (fold,) = lc.Split(*arguments, **options).folds(TABLE)
    return fold


def test_random_takes_a_fifth_of_each_users_cells():
    assert np.abs(only_fold().test.counts - 0.2 * TABLE.cells.counts).max() < 1


def test_k_fold_tests_each_cell_once_and_deals_users_evenly():
    tests = [fold.test for fold in lc.Split("k-fold").folds(TABLE)]

    np.testing.assert_array_equal(
        sum(dense_of(test, 0) for test in tests), dense_of(TABLE.cells, 0)
    )
    assert np.ptp([test.counts for test in tests], axis=0).max() == 1


def test_leave_n_out_spares_users_with_too_few():
    counts = only_fold("leave-n-out", n_held_out=15).test.counts

    np.testing.assert_array_equal(counts, np.where(TABLE.cells.counts > 15, 15, 0))


def test_by_time_all_of_the_test_is_later():
    fold = only_fold("time")

    assert fold.test.size == (FRAME.timestamp > fold.train.times.max()).sum()
    assert fold.test.size == pytest.approx(0.2 * len(FRAME), rel=0.15)


def test_held_out_users_are_absent_from_the_fit():
    fold = only_fold("users")

    assert np.count_nonzero(fold.test.counts) == 16
    assert not fold.train.cells.counts[fold.test.counts > 0].any()
    assert fold.known.cells.counts[fold.test.counts > 0].all()


def test_a_test_cell_that_is_also_in_the_training_table_does_not_leak():
    test = FRAME.sample(200, random_state=0)

    with pytest.warns(lc.DataWarning, match="200 cells out of the training"):
        overlapping = lc.evaluate("item-knn", FRAME, test)

    assert (
        overlapping.rmse.item() == lc.evaluate("item-knn", FRAME.drop(test.index), test).rmse.item()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "time"}, "needs the table's times"),
        ({"split": "kfold"}, "Did you mean 'k-fold'"),
        ({"split": lc.Split("leave-n-out", n_held_out=99)}, "nothing to test"),
        ({"split": "random", "test": FRAME}, "not both"),
        ({"test": FRAME}, "Every training cell"),
    ],
)
def test_an_impossible_split_says_why(options, message):
    with pytest.raises(lc.LacunarError, match=message):
        lc.evaluate("popular", star_ratings(), **options)


def test_a_split_of_a_split_with_the_same_seed_favours_no_column():
    table = lc.read(np.ones((2000, 40)), kind="counts")
    (outer,) = lc.Split().folds(table)

    (inner,) = lc.Split().folds(outer.train)
    chosen_on = FOR_LISTS.folds(outer.train.cells, np.random.default_rng(0))[0].test

    assert inner.test.indices.mean() == pytest.approx(19.5, abs=0.4)
    assert chosen_on.indices.mean() == pytest.approx(19.5, abs=0.4)
