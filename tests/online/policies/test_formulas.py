"""Each policy against its published formula, in plain NumPy and SciPy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import lacunar as lc
from lacunar.compute.variates import beta
from lacunar.online.policies import propensities

seeds = st.integers(0, 2**32)


def history(seed, n_arms=6, n_rounds=120):
    random = np.random.default_rng(seed)
    arms = np.append(
        np.arange(n_arms), random.choice(n_arms, n_rounds, p=random.dirichlet([1] * 6))
    )
    return arms, (random.random(len(arms)) < random.random(n_arms)[arms] ** 2) * 1.0


def weighted(arms, rewards, discount):
    ages = discount ** np.arange(len(arms))[::-1]
    counts = np.bincount(arms, ages)
    return counts, np.bincount(arms, ages * rewards) / counts


def leaders(policy, context=None):
    return [arm for arm, chance in policy.probabilities(context).items() if chance]


def highest(scores):
    return set(np.flatnonzero(scores >= np.max(scores) - 1e-9))


def kl(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


@given(seeds, st.sampled_from([1, 0.97]))
def test_ucb1(seed, discount):
    counts, means = weighted(*history(seed), discount)
    policy = lc.UCB(6, discount=discount).update(*history(seed))

    assert set(leaders(policy)) <= highest(means + np.sqrt(2 * np.log(counts.sum()) / counts))


@given(seeds, st.sampled_from([1, 0.97]))
def test_kl_ucb(seed, discount):
    def bound(n, p):
        def excess(q):
            return n * kl(p, q) - np.log(counts.sum())

        return (
            1.0 if p > 1 - 1e-9 or excess(1 - 1e-13) < 0 else optimize.brentq(excess, p, 1 - 1e-13)
        )

    counts, means = weighted(*history(seed), discount)
    policy = lc.UCB(6, bound="kl", discount=discount).update(*history(seed))

    assert set(leaders(policy)) <= highest(np.array(list(map(bound, counts, means))))


@pytest.mark.parametrize("bound", ["ucb1", "kl"])
def test_ucb_tries_the_untried_and_shares_ties(bound):
    policy = lc.UCB(["a", "b", "c"], bound=bound).update(["a", "b"], [1, 1])

    assert policy.probabilities() == {"a": 0, "b": 0, "c": 1}
    assert policy.update("c", 0).probabilities() == {"a": 0.5, "b": 0.5, "c": 0}


def test_exp3_follows_the_paper_round_by_round():
    policy, weights, random = lc.Exp3(4, gamma=0.2), np.ones(4), np.random.default_rng(0)
    for reward in random.random(200):
        expected, choice = 0.8 * weights / weights.sum() + 0.05, policy.choose()
        assert choice.probability == pytest.approx(expected[choice.arm])
        weights[choice.arm] *= np.exp(0.2 * reward / expected[choice.arm] / 4)
        policy.update(choice, reward)


@given(seeds, st.sampled_from([1, 0.95]), st.booleans(), st.integers(1, 7))
def test_linear_policies_are_ridge_regressions(seed, discount, intercept, width):
    (arms, rewards), random = history(seed), np.random.default_rng(seed)
    contexts, now = random.normal(size=(len(arms), width)), random.normal(size=width)
    ages = discount ** np.arange(len(arms))[::-1]
    features = np.column_stack([contexts, np.ones((len(arms), int(intercept)))])
    x, origin = np.append(now, [1] * intercept), intercept * np.average(rewards, weights=ages)
    means, spreads = np.empty((2, 6))
    for arm in range(6):
        own = features.T * ages * (arms == arm)
        inverse = np.linalg.inv(2 * np.eye(len(x)) + own @ features)
        means[arm] = origin + x @ inverse @ own @ (rewards - origin)
        spreads[arm] = 0.7 * np.sqrt(x @ inverse @ x)
    options = {"exploration": 0.7, "penalty": 2, "discount": discount, "intercept": intercept}
    ucb, thompson = (
        cls(6, **options).update(arms, rewards, context=contexts)
        for cls in (lc.LinUCB, lc.LinThompson)
    )

    assert set(leaders(ucb, now)) <= highest(means + spreads)
    assert list(thompson.probabilities(now).values()) == pytest.approx(
        propensities.of_normals(np.array([means, spreads])), abs=1e-6
    )


@pytest.mark.parametrize(
    "context", [None, [1], [1, np.nan], ["a", "b"], [[1, 2]], [1, [2]], [1e9, 0]]
)
def test_a_bad_context_is_refused(context):
    policy = lc.LinUCB(2).update(0, 1, context=[1, 2])
    with pytest.raises(lc.ParameterError, match="context"):
        policy.choose(context)


def test_a_choice_keeps_its_context_when_the_buffer_is_reused():
    choice = lc.LinUCB(2).choose(buffer := np.array([1.0, 2.0]))
    buffer[:] = 0

    assert choice.context.tolist() == [1, 2]


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (1, 1), (2.5, 700), (1e6, 3e6), (40, 0.6)])
def test_beta_draws_have_the_right_law(a, b):
    draws = [
        _draw_beta(float(a), float(b), key * 0x2545F4914F6CDD1D % 2**63) for key in range(20_000)
    ]

    assert stats.kstest(draws, stats.beta(a, b).cdf).pvalue > 1e-3


@numba.njit
def _draw_beta(a, b, key):
    return beta(a, b, key, 0)[0]


def chance_of_winning(laws, k):
    """The mean, over the quantiles of one law, of the others' CDFs."""
    x = laws[k].ppf((np.arange(4000) + 0.5) / 4000)
    return np.prod([law.cdf(x) for law in laws if law is not laws[k]], axis=0).mean()


@given(seeds)
def test_chances_of_normals_of_very_different_widths(seed):
    random = np.random.default_rng(seed)
    beliefs = np.array(
        [random.normal(0, 10 ** random.uniform(-3, 0), 4), 10 ** random.uniform(-4, 1, 4)]
    )
    laws = list(map(stats.norm, *beliefs))

    assert propensities.of_normals(beliefs) == pytest.approx(
        [chance_of_winning(laws, k) for k in range(4)], abs=1e-3
    )


@given(seeds)
def test_thompsons_probabilities_with_very_different_counts(seed):
    random = np.random.default_rng(seed)
    counts, rate = 10 ** random.uniform(-1, 6, 3), random.choice([0, 0.001, 0.3, 1])
    shapes = 0.5 + np.array([counts * rate, counts * (1 - rate)]) * random.uniform(0.99, 1, (2, 3))
    laws = list(map(stats.beta, *shapes))

    assert propensities.of_betas(shapes) == pytest.approx(
        [chance_of_winning(laws, k) for k in range(3)], abs=1e-3
    )


@pytest.mark.parametrize("gap", [1, 3, 5, 7])
def test_small_chances_are_right_in_proportion(gap):
    assert propensities.of_normals(np.array([[0, gap], [1, 1.0]]))[0] == pytest.approx(
        stats.norm.sf(gap / np.sqrt(2)), rel=0.02
    )


MEANS = np.array([0.7, 0.5, 0.4])
GAPS = 0.7 - MEANS[1:]


def test_ucb1_stays_under_its_published_bound():
    race = lc.simulate(lc.UCB(), MEANS, n_rounds=2000, n_runs=200)
    bound = 8 * np.log(race.rounds) * (1 / GAPS).sum() + (1 + np.pi**2 / 3) * GAPS.sum()

    assert (race.regret("ucb") < bound).all()
    assert race.regret("ucb")[:, -1].mean() < 2000 * GAPS.sum() / 3 / 3  # A third of chance's.


@pytest.mark.parametrize("policy", [lc.Thompson(), lc.UCB(bound="kl")], ids=repr)
def test_regret_grows_logarithmically(policy):
    race = lc.simulate({"it": policy}, MEANS, n_rounds=4000, n_runs=200)
    regret = race.regret("it").mean(axis=0)[np.searchsorted(race.rounds, [500, 1000, 2000, 4000])]
    lai_robbins = (GAPS / kl(MEANS[1:], 0.7)).sum()

    # Each doubling adds the same. Under a square root, the last would add twice the first.
    assert (np.diff(regret) < 2 * lai_robbins * np.log(2)).all()
    assert np.diff(regret)[-1] < 1.3 * np.diff(regret)[0]
