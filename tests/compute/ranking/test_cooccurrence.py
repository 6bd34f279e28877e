import numpy as np
import pytest

import lacunar as lc
from lacunar.compute.ranking.cooccurrence import Cooccurrence, Queries
from lacunar.compute.ranking.symmetric_knn import is_worth_mirroring, nearest_each_other


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("form", "shrinkage", "above"),
    [("dot", 0, 0.0), ("dot", 5, -np.inf), ("correlation", 10, 0.05), ("jaccard", 0, 0.0)],
)
@pytest.mark.parametrize("k", [3, 601])
def test_summing_each_pair_once_changes_no_list(dtype, form, shrinkage, above, k):
    random = np.random.default_rng(0)
    values = np.ones((601, 150)) if form == "jaccard" else random.choice([-1.0, 1, 2], (601, 150))
    values[random.random(values.shape) > random.random((601, 1)) * 0.7] = np.nan
    entities = lc.read(values, kind="ratings").cells.astype(dtype)
    scales = np.maximum(entities.counts, 1.0) ** (1 if form == "jaccard" else -0.5)
    engine = Cooccurrence(entities.T, scales, form, shrinkage)
    assert is_worth_mirroring(entities)

    once = nearest_each_other(entities, scales, form, shrinkage, k, above)

    twice = engine.nearest(
        Queries(entities, scales, np.arange(601, dtype=np.int32)), k, above=above
    )
    np.testing.assert_allclose(once.scores, twice.scores, rtol=1e-6)
    assert np.mean(once.indices == twice.indices) > 0.999


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("k", "above"), [(2, 0.0), (300, 0.0), (5, 0.3)])
def test_a_thin_table_gets_the_same_lists_one_query_at_a_time(dtype, k, above, monkeypatch):
    random = np.random.default_rng(0)
    values = random.choice([-1.0, 1, 2, np.nan], (300, 400), p=[0.01, 0.01, 0.01, 0.97])
    entities = lc.read(values, kind="ratings").cells.astype(dtype)
    scales, allowed = np.maximum(entities.counts, 1.0) ** -0.5, random.random(300) < 0.9
    queries, tops = Queries(entities, scales, np.arange(300, dtype=np.int32)), []

    for limit in 0, np.inf:
        monkeypatch.setattr("lacunar.compute.ranking.cooccurrence._THIN", limit)
        engine = Cooccurrence(entities.T, scales)
        tops.append(engine.nearest(queries, k, above=above, allowed=allowed))

    np.testing.assert_array_equal(*tops)
