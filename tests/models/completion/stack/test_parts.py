"""The stack's parts, each against something outside it."""

import numpy as np
import pytest
from sklearn.tree import ExtraTreeRegressor

from lacunar.models.completion.stack.domain import Domain
from lacunar.models.completion.stack.forest import Forest
from lacunar.models.completion.stack.kriging import Kriging
from lacunar.models.completion.stack.timeline import Gaps, Timeline


def test_stored_trees_predict_as_scikit_learns_do():
    random = np.random.default_rng(0)
    x, y, new = random.random((200, 4)), random.random((200, 3)), random.random((50, 4))
    trees = [ExtraTreeRegressor(min_samples_leaf=k, random_state=k).fit(x, y) for k in (1, 5, 200)]

    forest = Forest.of([tree.tree_ for tree in trees])

    expected = np.mean([tree.predict(new) for tree in trees], axis=0)
    np.testing.assert_allclose(forest.predict(new), expected, atol=1e-6)
    assert forest.is_coherent(4, 3)
    assert not forest.is_coherent(3, 3)


def test_kriging_at_uneven_times_is_the_gaussian_conditional():
    random = np.random.default_rng(0)
    times, values = np.sort(random.uniform(0, 20, 12)), random.normal(size=(12, 1))
    timeline, rows = Timeline.sort(np.zeros(12), times)[0], np.array([5, 11])
    seen, gaps = np.setdiff1d(np.arange(12), rows), Gaps(rows, rows, rows)
    kriging = Kriging(0, 9, 0.1, np.array([[2.0, 3, 0], [1, 5, 1]]))

    found = kriging.predict(values, seen, timeline, gaps, timeline.anchors(seen, gaps, 12))

    apart = np.abs(times[:, None] - times)
    whole = 2 * np.exp(-apart / 3) + (1 + apart / 5) * np.exp(-apart / 5) + 0.1 * np.eye(12)
    weights = np.linalg.solve(whole[np.ix_(seen, seen)], whole[np.ix_(seen, rows)])
    np.testing.assert_allclose(found.values, weights.T @ values[seen])
    np.testing.assert_allclose(found.variances, 3.1 - np.diag(whole[np.ix_(rows, seen)] @ weights))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_logarithm_of_a_skewed_field_does_not_depend_on_its_units(sign):
    values = sign * np.random.default_rng(0).lognormal(size=500)
    moved = 1000 * values + sign * 7

    first, second = (Domain.of(x, False, None) for x in (values, moved))

    np.testing.assert_allclose(first.scores(values), second.scores(moved), atol=1e-9)
    np.testing.assert_allclose(first.values(first.scores(values)), values)
    assert np.corrcoef(first.scores(values), sign * np.log(sign * values))[0, 1] > 0.99
