"""NMF on counts of words: the number of topics, and their names."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import kl_div

import lacunar as lc
from lacunar.models.nmf.keyness import keyness


def planted(n_topics, length, seed, *, bursts=False):
    """Texts of uneven length, two fifths of whose words are common ones that follow Zipf's law."""
    random, common = np.random.default_rng(seed), 1 / np.arange(2, 302)
    topics = random.gamma(0.15, 1, (n_topics, 300)) * common**0.7
    topics = 0.6 * topics / topics.sum(axis=1, keepdims=True) + 0.4 * common / common.sum()
    chances = random.dirichlet(np.linspace(0.06, 0.18, n_topics), 1500) @ topics
    chances *= random.gamma(0.2, 1, chances.shape) if bursts else 1
    lengths = 1 + random.poisson(length * random.lognormal(-0.4, 0.9, 1500))
    counts = random.multinomial(lengths, chances / chances.sum(axis=1, keepdims=True))
    return lc.read(sp.csr_array(counts), kind="counts")


@pytest.mark.parametrize(
    ("n_topics", "length", "bursts"),
    [(1, 12, False), (4, 6, False), (9, 15, False), (20, 150, False), (8, 150, True)],
)
def test_auto_recovers_planted_topics(n_topics, length, bursts):
    table = planted(n_topics, length, n_topics, bursts=bursts)

    rank = lc.NMF(tol=1e-2).fit(table).n_components_

    assert n_topics / 1.5 <= rank <= n_topics * 1.5


def test_the_rank_depends_on_neither_the_form_of_the_counts_nor_the_loss():
    table = planted(5, 20, 0)
    dense = lc.read(table.to_scipy().toarray(), kind="ratings")

    first, second = lc.NMF(tol=1e-2).fit(table), lc.NMF(loss="kl", tol=1e-2).fit(dense)

    assert first.n_components_ == second.n_components_ == 5
    assert list(first.survey([2, 5], 1).error) == list(first.path_.error[[1, 4]])


def test_the_rank_of_real_counts_is_steady_across_seeds():
    speeches = lc.example("state-of-the-union")

    ranks = [lc.NMF(random_state=s, tol=1e-2).fit(speeches).n_components_ for s in range(4)]

    assert 4 <= min(ranks) <= max(ranks) <= 1.5 * min(ranks)


@pytest.mark.parametrize("kind", ["counts", "ratings"])
@pytest.mark.parametrize("shape", [(1, 4), (4, 1), (2, 2), (12, 7)])
def test_a_tiny_or_nearly_empty_table_has_rank_1(shape, kind):
    matrix = np.zeros(shape)
    matrix[0, 0] = 2

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert lc.NMF().fit(lc.read(matrix, kind=kind)).n_components_ == 1


def test_keyness_is_the_divergence_of_a_favoured_word():
    columns = np.array([[50.0, 50], [20, 2], [1, 19], [29, 29]])

    found = keyness(columns, np.array([0.75, 0.25]))

    assert found[[1, 2], [0, 1]] == pytest.approx(kl_div([0.2, 0.19], [0.155, 0.055]))
    assert list(np.argsort(-found[:, 0])) == [1, 0, 3, 2]


def test_topics_are_named_by_their_distinctive_words():
    sea, bread = ["ship", "sail", "harbour", "storm"], ["loaf", "oven", "flour", "yeast"]
    random = np.random.default_rng(0)
    common = ["the"] * 9 + ["of"] * 6 + ["said"] * 4
    texts = [
        " ".join(random.choice([*common, *own], 80)) for own in [[*sea, "she", "she"], bread] * 15
    ]

    model = lc.NMF(n_components=2, loss="kl").fit(lc.read_texts(texts))

    def named(by, n):
        return sorted(model.top_columns(n, by=by).groupby("factor").column.agg(sorted))

    assert named("auto", 4) == [sorted(bread), sorted(sea)]
    assert named("weight", 2) == [["of", "the"]] * 2
    assert ["she"] in named("keyness", 1)
    first = model.top_columns(3).groupby("factor").column.agg(", ".join)
    assert model.view().topics == list(first)


def test_the_survey_says_why_it_leaves_a_rank_out():
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 5)))
    model = lc.NMF(n_components=2, tol=1e-2).fit(frame)

    with pytest.warns(UserWarning, match="Left out rank 6: .* at most 5"):
        assert list(model.survey([2, 6], 1)["rank"]) == [2]
    with pytest.raises(lc.ParameterError, match="at most 5"):
        model.survey([6])
