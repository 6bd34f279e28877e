"""The vectorised asinh, against NumPy's."""

import numpy as np
import pytest

from lacunar.compute.asinh import asinh_rows


@pytest.mark.parametrize("width", [1, 7, 70_000])
def test_rows_of_any_width_and_size_match_numpy(width):
    random = np.random.default_rng(0)
    values = (random.normal(size=(4, width)) * np.exp(random.normal(0, 6, width))).astype("f")
    factors = np.array([1, 0.01, 300, 0])
    expected = np.arcsinh(values * factors[:, None])

    asinh_rows(values, factors)

    np.testing.assert_allclose(values, expected, rtol=1e-6, atol=3e-7)


def test_a_square_that_would_overflow_stays_finite():
    asinh_rows(values := np.array([[1e30, -1e30]], np.float32), np.array([1e5]))

    assert values[0, 0] == -values[0, 1] == pytest.approx(np.arcsinh(1e18))
