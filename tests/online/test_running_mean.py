import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lacunar as lc

streams = st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=60)


@given(streams, st.integers(0, 60))
def test_equals_the_batch_mean_and_variance_however_the_stream_is_cut(values, cut):
    running = lc.RunningMean().update(values[:cut])
    for value in values[cut:]:
        running.update(value)

    assert running.count == len(values)
    assert running.mean == pytest.approx(np.mean(values), abs=1e-8)
    assert running.variance == pytest.approx(np.var(values), rel=1e-9, abs=1e-6)


def test_a_large_origin_costs_no_digits():
    values = 1e9 + np.random.default_rng(0).normal(size=100_000)

    assert lc.RunningMean().update(values).variance == pytest.approx(values.var(), rel=1e-6)


@given(streams, st.floats(0.01, 0.99))
def test_a_constant_step_is_an_exponential_average(values, step):
    running, window = lc.RunningMean(step=step), pd.Series(values).ewm(alpha=step, adjust=False)
    running.update(values)

    assert running.mean == pytest.approx(window.mean().iloc[-1], abs=1e-8)
    assert running.variance == pytest.approx(window.var(bias=True).iloc[-1], rel=1e-9, abs=1e-6)


def test_a_power_weighs_values_by_the_product_of_later_steps():
    values, steps = np.random.default_rng(0).normal(size=50), np.arange(1, 51) ** -0.6
    weights = [step * np.prod(1 - steps[k + 1 :]) for k, step in enumerate(steps)]
    running = lc.RunningMean(power=0.6).update(values)

    assert running.mean == pytest.approx(weights @ values)
    assert running.variance == pytest.approx(np.cov(values, aweights=weights, ddof=0))


@pytest.mark.parametrize("bad", [np.nan, [1, np.inf], "3", None, [[1]], [1, [2]], 1e200])
def test_a_bad_value_changes_nothing(bad):
    running = lc.RunningMean().update(2)
    with pytest.raises(lc.ParameterError):
        running.update(bad)

    assert (running.count, running.mean) == (1, 2)


@pytest.mark.parametrize("options", [{"step": 0}, {"power": 2}, {"step": 0.1, "power": 0.5}])
def test_impossible_steps_are_refused(options):
    with pytest.raises(lc.ParameterError):
        lc.RunningMean(**options)


def test_there_is_no_mean_of_nothing():
    assert np.isnan(lc.RunningMean().update([]).mean)
