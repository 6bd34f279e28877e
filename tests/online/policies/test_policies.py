"""One contract for every policy with arms of its own."""

import copy
import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import lacunar as lc

ARMS = ["a", "b", "c"]
MEANS = {"a": 0.3, "b": 0.7, "c": 0.4, "d": 0.95}
X = [0.5, -1.0]
POLICIES = [
    lc.EpsilonGreedy(),
    lc.UCB(),
    lc.UCB(bound="kl"),
    lc.Thompson(),
    lc.Thompson(likelihood="gaussian"),
    lc.Exp3(),
    lc.LinUCB(),
    lc.LinThompson(),
]


@pytest.fixture(params=POLICIES, ids=repr)
def policy(request):
    return request.param.clone(arms=ARMS)


def play(policy, n_rounds, means=MEANS, seed=0):
    arms = []
    for luck in np.random.default_rng(seed).random(n_rounds):
        choice = policy.choose(X)
        policy.update(choice, luck < means[choice.arm])
        arms.append(choice.arm)
    return arms


def favourite(arms):
    return Counter(arms).most_common(1)[0][0]


def test_learns_the_best_arm(policy):
    assert play(policy, 2000)[1000:].count("b") > 750


def test_chooses_as_often_as_its_probabilities_say(policy):
    play(policy, 12)
    chances, choices = policy.probabilities(X), [policy.choose(X) for _ in range(10_000)]
    counts = Counter(choice.arm for choice in choices)

    assert sum(chances.values()) == pytest.approx(1)
    for arm, chance in chances.items():
        assert stats.binomtest(counts[arm], len(choices), chance).pvalue > 1e-4
    assert [c.probability for c in choices[:5]] == [chances[c.arm] for c in choices[:5]]


def test_a_probability_is_that_of_the_moment_of_choice(policy):
    play(policy, 5)
    before, choice = policy.probabilities(X), policy.choose(X)
    play(policy.add_arm("d").remove_arm("a"), 100)

    assert pickle.loads(pickle.dumps(choice)).probability == before[choice.arm]


def test_the_seed_decides_the_choices(policy):
    runs = [play(policy.clone(random_state=seed), 60) for seed in (1, 1, 2, 3, 4)]

    assert runs[0] == runs[1]
    assert len(set(map(tuple, runs))) > 1


def test_a_loaded_policy_goes_on_exactly_as_the_saved_one(policy, tmp_path):
    play(policy.add_arm("d").remove_arm("a").set_params(discount=0.99), 50)
    policy.save(tmp_path / "policy.lacunar")
    loaded = lc.load(tmp_path / "policy.lacunar")

    assert loaded.arms_ == ["b", "c", "d"]
    assert play(loaded, 200) == play(policy, 200)
    assert loaded.probabilities(X) == policy.probabilities(X)


def test_a_new_policy_saves_too_and_labels_keep_their_types(policy, tmp_path):
    policy.clone(arms=["007", np.int64(7), 2**53 + 1, 0.5]).save(tmp_path / "new.lacunar")
    loaded = lc.load(tmp_path / "new.lacunar").update("7", 1, context=X)

    assert list(loaded.probabilities(X)) == ["007", 7, 2**53 + 1, 0.5]
    assert loaded.to_frame()["rewards"].tolist() == [0, 1, 0, 0]


def test_arms_come_and_go(policy):
    play(policy, 1000)
    late = policy.choose(X, allow=["b"])
    policy.remove_arm("b").update(late, 1)
    known = policy.to_frame().set_index("arm").loc["b", "rewards"]

    assert "b" not in play(policy, 100)
    assert policy.add_arm("b").to_frame().set_index("arm").loc["b", "rewards"] == known
    assert favourite(play(policy.add_arm("d"), 3000)[2000:]) == "d"


def test_a_late_batch_in_any_order_equals_single_updates(policy):
    choices, rewards = [policy.choose(X) for _ in range(40)], np.arange(40) % 3 / 2
    twin = copy.deepcopy(policy).update(choices[::-1], rewards[::-1])
    for choice, reward in zip(choices, rewards, strict=True):
        policy.update(choice, reward)

    assert twin.probabilities(X) == pytest.approx(policy.probabilities(X), abs=1e-3)


def test_a_discount_follows_a_change(policy):
    play(policy.set_params(discount=0.99), 4000, {"a": 0.1, "b": 0.8, "c": 0.1})
    later = play(policy, 1000, {"a": 0.9, "b": 0.5, "c": 0.1})

    assert favourite(later[500:]) == "a"
    assert policy.to_frame()["rewards"].sum() == pytest.approx(100)


@pytest.mark.parametrize("reward", [np.nan, np.inf, "1", None, [1], 1e300, 10**400])
def test_a_bad_reward_is_refused_with_its_whole_batch(policy, reward):
    choices = [policy.choose(X), policy.choose(X)]
    with pytest.raises(lc.ParameterError, match="takes rewards from"):
        policy.update(choices, [1, reward])

    assert (policy.n_rewards_, policy.to_frame()["rewards"].sum()) == (0, 0)


def test_faults_are_named(policy):
    with pytest.raises(lc.UnknownLabelError, match="no arm 'z'"):
        policy.update("z", 1, context=X)
    with pytest.raises(lc.ParameterError, match="one for each"):
        policy.update(ARMS, [1, 0], context=[X] * 3)
    with pytest.raises(lc.ParameterError, match="no arm to choose"):
        policy.choose(X, allow=[])
    with pytest.raises(lc.ParameterError, match="no arm to choose"):
        policy.clone(arms=[]).choose(X)
    with pytest.raises(lc.ParameterError, match="discount"):
        policy.set_params(discount=0)
    assert policy.discount == 1


@pytest.mark.parametrize("arms", [["a", "a"], [7, "7"], "ab", [None], [(1, 2)], [np.nan], 0, [""]])
def test_bad_arms_are_refused(arms):
    with pytest.raises(lc.ParameterError):
        lc.Thompson(arms)


@pytest.mark.parametrize("cls", [lc.UCB, lc.Thompson, lc.Exp3])
def test_a_bounded_policy_refuses_stars_until_it_is_told_their_range(cls):
    with pytest.raises(lc.ParameterError, match="reward_range"):
        cls(ARMS).update("a", 4)
    stars, clicks = cls(ARMS, reward_range=(1, 5)), cls(ARMS)
    for arm, reward in zip("abcabb", [0, 1, 0.5, 0.25, 1, 0.75], strict=True):
        stars.update(arm, 1 + 4 * reward)
        clicks.update(arm, reward)

    assert stars.probabilities() == pytest.approx(clicks.probabilities())


@pytest.mark.parametrize("policy", [POLICIES[k] for k in (0, 4, 6, 7)], ids=repr)
@pytest.mark.parametrize(("origin", "unit"), [(1e4, 1), (0, 1e-4), (-50, 300)])
def test_an_unbounded_policy_learns_in_any_units(policy, origin, unit):
    means = origin + unit * np.array([0, 1, 2])
    race = lc.simulate(policy, means, noise=unit, n_features=1, n_rounds=500, n_runs=3)
    usual = lc.simulate(policy, [0, 1, 2], noise=1, n_features=1, n_rounds=500, n_runs=3)

    assert race.summary()["regret"][0] / unit == pytest.approx(usual.summary()["regret"][0], 0.3)


@given(st.lists(st.tuples(st.sampled_from("+-??!!"), st.integers(0, 4), st.floats(0, 1))))
def test_any_history_leaves_a_distribution_over_the_arms_on_offer(policy, steps):
    policy, offered = policy.clone(arms=5, discount=0.5), set(range(5))
    for verb, arm, reward in steps:
        if verb == "+":
            policy.add_arm(arm), offered.add(arm)
        elif verb == "-" and len(offered) > 1:
            policy.remove_arm(arm), offered.discard(arm)
        else:
            policy.update(choice := policy.choose([arm, reward]), reward)
            assert choice.arm in offered
    chances = policy.probabilities(X)

    assert chances.keys() == offered
    assert min(chances.values()) >= 0
    assert sum(chances.values()) == pytest.approx(1)


@pytest.mark.parametrize("as_batch", [False, True])
def test_a_policy_that_is_told_only_of_clicks_says_so(policy, as_batch):
    clicked = [policy.choose(X) for _ in range(300)][::10]
    batches = [clicked] if as_batch else [[choice] for choice in clicked]
    with pytest.warns(lc.DataWarning, match=r"update\(choice, 0\)") as warned:
        [policy.update(batch, [1] * len(batch)) for batch in batches]

    assert len(warned) == 1


@pytest.mark.parametrize("discount", [1, 0.9])
def test_a_corrected_zero_is_as_if_the_reward_had_come_in_its_place(policy, discount):
    rounds = [(lc.Choice(ARMS[k % 3], [k / 9, 1], 0.4), k % 4 / 3) for k in range(12)]
    prompt, late = policy.clone(discount=discount), policy.clone(discount=discount)
    for number, (choice, reward) in enumerate(rounds, 1):
        prompt.update(choice, reward), late.update(choice, 0 if number == 7 else reward)
    late.probabilities(X)
    late.learn(*rounds[6], zero_at=7)

    np.testing.assert_allclose(late.moments_, prompt.moments_)
    assert late.probabilities(X) == pytest.approx(prompt.probabilities(X))


def test_threads_may_share_a_policy(policy):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: play(policy, 2000, seed=seed), range(4)))

    assert policy.n_choices_ == policy.to_frame()["rewards"].sum() == 8000
