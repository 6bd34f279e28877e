import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from samples import cells_of

from lacunar.compute.ranking.fixed_order import FixedOrder
from lacunar.compute.ranking.top_n import NO_GROUPS, ItemIndex


@given(st.integers(0, 10**6), st.integers(1, 35), st.booleans())
def test_it_lists_what_a_search_does(seed, n, has_groups):
    random = np.random.default_rng(seed)
    scores, allowed = random.integers(-3, 4, 30) / 4, random.random(30) < 0.8
    hidden = cells_of(np.where(random.random((5, 30)) < 0.3, 1, np.nan))
    groups = random.integers(0, 4, 30, np.int32), random.integers(1, 4, 4, np.int32)
    request = np.empty((5, 0)), n, hidden, allowed, groups if has_groups else NO_GROUPS

    walked, searched = FixedOrder(scores), ItemIndex(np.empty((30, 0)), scores, 0.0)

    np.testing.assert_array_equal(walked.top(*request), searched.top(*request))
