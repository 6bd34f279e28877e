"""Rubin's rules, against figures worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lacunar as lc


@pytest.mark.parametrize("df", [None, 10])
def test_one_quantity(df):
    line = lc.pool([1, 2, 3], [0.5, 1, 1.5], df=df).iloc[0]

    # Within 1, between 4/3, so the holes' share is 4/7.
    freedom = 2 * (7 / 4) ** 2
    freedom = 1 / (1 / freedom + 1 / (11 / 13 * 10 * 3 / 7)) if df else freedom
    error = np.sqrt(7 / 3)
    ends, p_value = stats.t.interval(0.95, freedom, 2, error), 2 * stats.t.sf(2 / error, freedom)
    assert list(line[:6]) == pytest.approx([2, error, *ends, freedom, p_value])


def test_labels_are_matched_and_equal_estimates_give_a_normal_interval():
    estimates = [pd.Series({"a": 1.0, "b": 5.0})] * 2
    covariances = [pd.DataFrame([[9, 1], [1, 4]], ["b", "a"], ["b", "a"])] * 2

    pooled = lc.pool(estimates, covariances)

    assert pooled.upper.to_dict() == pytest.approx({"a": 4.92, "b": 10.88}, abs=1e-3)


@pytest.mark.parametrize(
    "arguments", [([1], [1]), ([1, 2], [1]), ([1, 2], [1, -1]), ([1, np.nan], [1, 1]), (1, 1)]
)
def test_bad_input_is_refused(arguments):
    with pytest.raises(lc.ParameterError):
        lc.pool(*arguments)
