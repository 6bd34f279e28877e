from dataclasses import replace

import numpy as np
import pytest

import lacunar as lc
from lacunar.validation.hold_out import FOR_ERRORS, FOR_LISTS, HoldOutPolicy
from lacunar.validation.search import Axis, Search


def folds(policy, shape):
    return policy.folds(lc.read(np.ones(shape), kind="counts").cells, np.random.default_rng(0))


def test_a_small_table_is_divided_several_times_and_a_tiny_one_never():
    assert len(folds(FOR_ERRORS, (20, 20))) == 5
    assert len(folds(FOR_ERRORS, (200, 100))) == 1
    assert folds(FOR_LISTS, (29, 20)) == []


def test_each_cell_is_on_one_side_and_only_some_rows_give():
    (fold,) = folds(replace(FOR_LISTS, max_rows=40), (100, 20))

    assert ((fold.train.to_scipy() + fold.test.to_scipy()).toarray() == 1).all()
    assert (len(fold.rows), fold.test.size) == (40, 160)


def test_whole_rows_can_be_held_out():
    (fold,) = folds(HoldOutPolicy(by="rows", share=0.2), (50, 4))

    assert (fold.train.shape, fold.test.shape) == ((40, 4), (10, 4))


def test_a_climb_scores_no_setting_twice_and_keeps_a_given_value():
    tried = []
    search = Search(lambda setting: tried.append(setting) or -abs(setting[0] - 8) - setting[1])

    best = search.climb(Axis.geometric(1, 2, 5), Axis([0, 1]).unless(7), min_gain=0)

    assert best == (8, 7)
    assert len(tried) == len(set(tried))


@pytest.mark.parametrize(("patience", "best", "n_tried"), [(1, 1, 3), (3, 4, 6)])
def test_a_path_stops_when_its_patience_runs_out(patience, best, n_tried):
    search = Search([0, 5, 5.5, 4, 9, 1].__getitem__)

    assert search.path(range(6), "", patience=patience, margin=lambda _: 1) == best
    assert len(search.scores) == n_tried


def test_a_grid_returns_the_first_of_the_best():
    assert Search(abs).grid([1, -3, 3], "") == -3
