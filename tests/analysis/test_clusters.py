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


@pytest.fixture(scope="module")
def seven_groups():
    """Answers from seven groups, which two axes cannot hold apart."""
    random = np.random.default_rng(0)
    groups = random.integers(7, size=700)
    answers = np.where(
        random.random((700, 9)) < 0.8, groups[:, None], random.integers(7, size=(700, 9))
    )
    return lc.MCA().fit(answers), groups


def test_clusters_use_the_axes_that_matter_and_suggest_their_number(seven_groups):
    mca, groups = seven_groups

    clusters = mca.clusters()

    assert (mca.n_components_, clusters.n_axes, clusters.suggested) == (2, 6, 7)
    assert pd.crosstab(clusters.numbers, groups).max(axis=1).sum() > 0.99 * 700
    assert pd.crosstab(mca.clusters(7, n_axes=2).numbers, groups).max(axis=1).sum() < 0.96 * 700
    assert_allclose(clusters.coordinates[:, :2], mca.row_coordinates_, atol=1e-6)


def test_no_single_move_improves_consolidated_clusters():
    ca = lc.CA(n_components=3).fit(topics(70, 30, 60))
    points, masses = ca.row_coordinates_.to_numpy(), ca.row_masses_.to_numpy()

    def within(numbers):
        groups = [(points[numbers == k], masses[numbers == k]) for k in set(numbers)]
        return sum(w @ np.sum((x - np.average(x, 0, w)) ** 2, axis=1) for x, w in groups)

    clusters = ca.clusters(4, weighted=True)

    moves = (
        np.where(np.arange(70) == i, k, clusters.numbers) for i in range(70) for k in range(1, 5)
    )
    assert within(clusters.numbers) <= min(map(within, moves)) + 1e-12
    assert within(clusters.numbers) < within(clusters.cut_numbers)
    assert 0 < clusters.n_moved < 25
    assert clusters.explained == pytest.approx(1 - within(clusters.numbers) / ca.eigenvalues_.sum())


def test_members_are_listed_in_full_from_the_centre(colours):
    clusters = lc.CA().fit(colours).clusters(3)

    members = clusters.members()

    assert {name: k for k in members for name in members[k]} == clusters.labels.to_dict()
    assert [names[0] for names in members.values()] == clusters.typical_rows(1)["row"].tolist()


def test_the_presidents_keep_their_eight_clusters():
    sparse = lc.analyse("example:state-of-the-union", n_nonzero=50)

    theirs = hierarchy.fcluster(hierarchy.linkage(sparse.row_coordinates_, "ward"), 8, "maxclust")
    assert sparse.clusters(8).labels.tolist() == (pd.factorize(theirs)[0] + 1).tolist()
