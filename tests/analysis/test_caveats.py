"""Where a default does not suit the data, the fit says so."""

import numpy as np
import pytest
from scipy import sparse

import lacunar as lc


def test_sparse_pca_names_a_column_whose_unit_dominates():
    data = np.random.default_rng(0).normal(size=(50, 4)) * [1, 1, 300, 1]

    with pytest.warns(lc.DataWarning, match="Column 2 has 100% of the variance"):
        lc.SparsePCA(n_nonzero=2).fit(data)
    lc.SparsePCA(n_nonzero=2, scale=True).fit(data)


def test_nmf_names_a_count_that_takes_a_whole_factor():
    counts = np.random.default_rng(0).poisson(2, (40, 30))
    lc.NMF(n_components=2).fit(counts)
    counts[3, 5] = 900

    with pytest.warns(lc.DataWarning, match="one large count, at 3, 5"):
        lc.NMF(n_components=2).fit(counts)


def test_nmf_says_when_it_takes_a_sparse_matrix_for_ratings():
    stars = sparse.csr_array(np.random.default_rng(0).choice([0, 0, 3, 4, 4, 5], (20, 10)))
    nmf = lc.NMF(n_components=1, penalty=0)

    with pytest.warns(lc.DataWarning, match="look like stars"):
        assert nmf.fit(stars).table_.kind == "ratings"
    nmf.fit(lc.read(stars, kind="ratings"))


def test_a_script_without_spaces_is_not_cut_in_silence():
    words = ["วันนี้", "อากาศ", "ดีมาก", "เรา", "จึง", "ไป", "เที่ยว", "ทะเล"]

    with pytest.warns(lc.DataWarning, match="counts as one word"):
        lc.read_texts(["".join(words), "ทะเล"])
    assert lc.read_texts([" ".join(words), "ทะเล"]).shape == (2, 8)
