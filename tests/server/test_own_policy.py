"""A policy from outside the package is simulated, saved and served."""

import time

import numpy as np
from serving import ok

import lacunar as lc


@lc.register
class MostlyGreedy(lc.Policy):
    explore: float = 0.2

    sums_: np.ndarray = lc.learned("arms", 2)

    def _start(self):
        self.sums_ = np.zeros((0, 2))

    def _choose(self, offered, context, key):
        counts, totals = self.sums_[offered].T
        shares = np.full(len(offered), self.explore / len(offered))
        shares[np.argmax((totals + 1) / (counts + 1))] += 1 - self.explore
        return np.random.default_rng(key).choice(len(offered), p=shares), shares

    def _learn(self, row, reward, context, choice):
        self.sums_[row] += 1, reward


@lc.register
class NeedsFeatures(MostlyGreedy):
    uses_context = True

    def _checked_context(self, context):
        if not isinstance(context, list):
            raise lc.ParameterError("Give features.")
        return context


def test_it_is_simulated():
    result = lc.simulate(MostlyGreedy(), means=[0.1, 0.9], n_rounds=300, n_runs=2).summary()

    assert list(result.policy) == ["mostly-greedy"]
    assert result.best_share[0] > 0.8


def test_it_is_saved(tmp_path):
    policy = MostlyGreedy(["a", "b"], explore=0.5).update(["a", "b"], [0, 1])
    policy.save(tmp_path / "own.lacunar")
    loaded = lc.load(tmp_path / "own.lacunar")

    assert loaded.probabilities() == {"a": 0.25, "b": 0.75}
    assert [loaded.choose().arm for _ in range(20)] == [policy.choose().arm for _ in range(20)]


def test_it_is_served_and_restored_from_the_log(start, path):
    policy, again = MostlyGreedy(["a", "b"]), MostlyGreedy(["a", "b"])
    with start(path, policy=policy) as client:
        choice = ok(client.post("/bandit/choose", json={}))
        ok(client.post("/bandit/reward", json={"id": choice["id"], "reward": 3}))
    with start(path, policy=again) as client:
        assert ok(client.get("/health"))["policy"] == "mostly-greedy"

    assert policy.sums_.sum(axis=0).tolist() == [1, 3]
    np.testing.assert_array_equal(again.sums_, policy.sums_)


def test_a_late_reward_needs_no_hook_of_its_own(start, path):
    policy = NeedsFeatures(["a", "b"])
    with start(path, policy=policy, reward_window=0.01) as client:
        assert client.post("/bandit/choose", json={}).status_code == 422
        choice = ok(client.post("/bandit/choose", json={"context": [1.0]}))
        time.sleep(0.05)
        ok(client.post("/bandit/reward", json={"id": choice["id"], "reward": 3}))
        assert ok(client.get("/health"))["status"] == "ok"

    assert policy.sums_.sum(axis=0).tolist() == [2, 3]
