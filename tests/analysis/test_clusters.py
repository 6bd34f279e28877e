import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from analysis.oracles import topics
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from scipy.stats import chi2_contingency

import lacunar as lc


@pytest.mark.parametrize("side", ["rows", "columns"])
def test_clusters_and_their_descriptions(side):
    counts = pd.DataFrame(topics(60, 40, 100))
    ca = lc.CA(n_components=3).fit(counts.to_numpy())
    points, counts = ca.coordinates().of(side), counts if side == "rows" else counts.T

    clusters = ca.clusters(5, side=side)

    theirs = hierarchy.fcluster(hierarchy.linkage(points, "ward"), 5, "maxclust")
    assert clusters.labels.tolist() == (pd.factorize(theirs)[0] + 1).tolist()
    offsets = points - points.groupby(theirs).transform("mean")
    nearest = (offsets**2).sum(axis=1).round(12).groupby(clusters.labels).idxmin()
    assert clusters.typical_rows(1)[side[:-1]].tolist() == nearest.tolist()
    within = (offsets**2).sum().sum() / ((points - points.mean()) ** 2).sum().sum()
    assert clusters.explained == pytest.approx(1 - within)
    for number, label, count, share, overall, value in clusters.characteristic_columns(2).values:
        split = counts.groupby(clusters.numbers == number).sum()
        square = np.column_stack([split[label], split.sum(axis=1) - split[label]])
        deviance = chi2_contingency(square, correction=False, lambda_="log-likelihood").statistic
        assert (count, value) == pytest.approx((square[1, 0], np.sqrt(deviance)))
        assert share > overall


def test_weighted_merges_split_the_inertia(colours):
    ca = lc.CA().fit(colours)

    heights = ca.clusters(3, weighted=True, n_axes=2).linkage[:, 2]

    assert_allclose(np.sum(heights**2) / 2 / len(colours), ca.eigenvalues_.sum())


def test_a_hundred_thousand_rows():
    random = np.random.default_rng(0)
    groups = random.integers(4, size=100_000)
    counts = random.poisson(1 + 12 * (groups[:, None] == np.arange(12) // 3))

    clusters = lc.CA(n_components=3).fit(sp.csr_array(counts)).clusters()

    assert clusters.n_clusters == 4
    assert np.mean(clusters.numbers == pd.factorize(groups)[0] + 1) > 0.999
    top = clusters.characteristic_columns(3).query("cluster == 1")["column"]
    assert (top // 3 == groups[0]).all()
    assert "100,000 rows" in clusters.plot().get_supxlabel()


def test_too_many_clusters(colours):
    with pytest.raises(lc.ParameterError, match="11 clusters of 10 rows"):
        lc.CA().fit(colours).clusters(11)
