import numpy as np
import pandas as pd
import pytest
from analysis.oracles import residuals
from numpy.testing import assert_allclose

import lacunar as lc


@pytest.fixture(scope="module")
def themes():
    """Four questions on work, three on home, and eight that are noise."""
    random = np.random.default_rng(0)
    work, home = random.normal(size=(2, 500))
    opinions = {f"work{k}": work for k in range(4)} | {f"home{k}": home for k in range(3)}
    opinions |= {f"noise{k}": np.zeros(500) for k in range(8)}
    cuts = [-0.7, 0.7]
    return pd.DataFrame(
        {k: np.digitize(v + random.normal(0, 0.8, 500), cuts) for k, v in opinions.items()}
    )


def kept(mca, axis):
    return list(mca.variable_contributions_.query(f"axis_{axis} > 0").index)


@pytest.mark.parametrize("limit", [None, 15, [14, 99, 14]])
def test_with_no_constraint_it_is_mca(themes, limit):
    survey = themes.mask(np.random.default_rng(1).random(themes.shape) < 0.02).assign(
        age=np.arange(500) % 50
    )
    options = {"n_components": 3, "weights": 1 + np.arange(500) % 4, "passive_categories": "auto"}
    options["supplementary_columns"] = ["noise7"]

    sparse, plain = (
        lc.SparseMCA(n_nonzero_variables=limit, **options).fit(survey),
        lc.MCA(**options).fit(survey),
    )

    pd.testing.assert_frame_equal(sparse.to_frame(), plain.to_frame(), atol=1e-6)
    for name in (
        "explained_inertia_",
        "test_values_",
        "numeric_correlations_",
        "correlation_ratios_",
    ):
        assert_allclose(getattr(sparse, name), getattr(plain, name), atol=1e-6)


@pytest.mark.parametrize("threshold", ["soft", "hard"])
def test_axes_are_fixed_points_of_the_group_threshold(themes, threshold):
    matrix = residuals(pd.get_dummies(themes.astype(str)))

    mca = lc.SparseMCA(n_nonzero_variables=[4, 3], threshold=threshold).fit(themes)

    assert (kept(mca, 1), kept(mca, 2)) == (list(themes)[:4], list(themes)[4:7])
    assert mca.n_nonzero_columns_.tolist() == [12, 9]
    for axis, count in enumerate([4, 3]):
        p, q = (mca.unit_vectors(side)[:, axis] for side in ("rows", "columns"))
        blocks = (matrix.T @ matrix @ q).reshape(15, 3)
        lengths = np.linalg.norm(blocks, axis=1)
        cut = np.sort(lengths)[-count - 1]
        step = (blocks.T * (lengths > cut) * (1 - (threshold == "soft") * cut / lengths)).T.ravel()
        assert_allclose(q, step / np.linalg.norm(step), atol=1e-7)
        assert_allclose(matrix @ q, p * mca.singular_values_[axis], atol=1e-9)
        matrix = (matrix - np.outer(p, p @ matrix)) @ (np.eye(45) - np.outer(q, q))


def test_the_search_finds_the_themes(themes, tmp_path):
    lc.SparseMCA().fit(themes).save(tmp_path / "m.lacunar")
    mca = lc.load(tmp_path / "m.lacunar")

    assert (kept(mca, 1), kept(mca, 2)) == (list(themes)[:4], list(themes)[4:7])
    assert "from 4 variables" in mca.summary()
    assert_allclose(mca.transform(themes), mca.row_coordinates_, atol=1e-9)
    assert_allclose(mca.plain(2).eigenvalues_, lc.MCA().fit(themes).eigenvalues_)


def test_one_count_for_each_axis(themes):
    with pytest.raises(lc.ParameterError, match="has 3 values, and n_components is 2"):
        lc.SparseMCA(n_nonzero_variables=[2, 2, 2]).fit(themes)
