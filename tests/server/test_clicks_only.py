"""Most sites report clicks, and nothing else."""

import time

import numpy as np
import pytest
from serving import ok

import lacunar as lc
from lacunar.server import create_app


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on by some seconds."""
    waited, now = [], time.time
    monkeypatch.setattr(time, "time", lambda: now() + sum(waited))
    return waited.append


def choose(client, name, **options):
    return ok(client.post("/bandit/choose", json={"id": name, **options}))


def click(client, name, reward=1):
    ok(client.post("/bandit/reward", json={"id": name, "reward": reward}))


@pytest.mark.parametrize("cls", [lc.Thompson, lc.Exp3, lc.LinThompson])
@pytest.mark.parametrize("discount", [1, 0.95])
def test_silence_is_zero_alike_live_after_a_restart_and_in_the_log(
    start, path, wait, cls, discount
):
    live, restarted = (cls(["a", "b"], discount=discount) for _ in range(2))
    with start(path, policy=live) as client:
        for number in range(40):
            choose(client, number, context=[1, number % 3], allow=["ab"[number % 2]])
            if number % 4 == 1:
                click(client, number)
            if number == 30:
                click(client, 0)  # Long after its window.
            wait(70)
        wait(600)
        assert ok(client.get("/health"))["status"] == "ok"
    with start(path, policy=restarted):
        rounds = lc.read_log(path.with_suffix(".events.db"))

    assert rounds.rewards.tolist() == [k == 0 or k % 4 == 1 for k in range(40)]
    np.testing.assert_array_equal(live.moments_, restarted.moments_)
    assert live.probabilities([1, 1]) == restarted.probabilities([1, 1])
    if discount == 1:
        np.testing.assert_allclose(live.moments_[:, :2], [[20, 0.05], [20, 0.5]])


def test_a_log_says_when_its_first_window_closes_and_keeps_items_apart(start, path, wait):
    log = path.with_suffix(".events.db")
    with start(path, policy=lc.Thompson(["a", "b"])) as client:
        for number in range(4):
            choose(client, number)
        click(client, 0)
    with start(path) as client:
        choose(client, "film", context="ann")
        click(client, "film", 4)

    with pytest.raises(lc.TableError, match=r"3 rounds of 4 may still .* closes in \d+ seconds"):
        lc.read_log(log)
    wait(600)
    assert lc.read_log(log).rewards.tolist() == [1, 0, 0, 0]


def test_rounds_that_are_still_open_do_not_flatter_the_log(start, path, wait):
    with start(path, policy=lc.Thompson(["a", "b"]), reward_window=5) as client:
        for number in range(8):
            choose(client, number)
            if number % 2:
                click(client, number)
            wait(60 * (number == 3))
        assert ok(client.get("/health"))["reward_window"] == 5

    assert lc.read_log(path.with_suffix(".events.db")).rewards.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("is_collaborative", [True, False])
def test_silence_is_no_rating(start, path, films, wait, is_collaborative):
    policy = lc.Thompson(["a", "b"], reward_range=(1, 5))
    policy = lc.CollaborativeBandit(films) if is_collaborative else policy
    with start(path, policy=policy) as client:
        choose(client, "c", context="v"), wait(1e6)
        assert (ok(client.get("/health"))["reward_window"], policy.n_rewards_) == (None, 0)


def test_on_counts_the_collaborative_policy_learns_from_silence(start, shop, wait):
    policy, told = (lc.CollaborativeBandit(lc.load(shop)) for _ in range(2))
    with start(shop, policy=policy) as client:
        arm = choose(client, "c", context="v")["arm"]
        wait(601)
        for reward in 0, 1:  # It hears of a visitor's rounds when the visitor comes again.
            told.update(arm, reward, context="v")
            told.remember(lc.Choice(choose(client, reward, context="v")["arm"], "v"))
            assert policy.probabilities("v") == told.probabilities("v")
            click(client, "c")


def test_a_policy_that_has_learned_the_log_is_not_taught_it_again(start, path):
    def trained():
        return lc.Thompson(["a", "b"]).update("a", 1)

    for name in "first", "second":
        with start(path, policy=(policy := trained())) as client:
            choose(client, name), click(client, name)
    with pytest.raises(lc.TableError, match="has learned 3 rewards"):
        create_app(path, policy=policy)


@pytest.mark.parametrize("window", [0, -1, float("nan"), "soon"])
def test_a_window_is_a_length_of_time(path, window):
    with pytest.raises(lc.ParameterError, match="reward_window"):
        create_app(path, reward_window=window)
