import numpy as np
import pandas as pd
import pytest
from scipy import special

import lacunar as lc


def adaptive_logs(n_runs, n_rounds, means, drift=0.0):
    """Two arms under Thompson sampling on normal rewards, in which a plain interval fails."""
    random, (counts, sums), lines = np.random.default_rng(0), np.zeros((2, 2, n_runs)), []
    for number in range(n_rounds):
        gap = np.diff(sums / (counts + 1), axis=0)[0]
        chance = special.ndtr(gap / np.sqrt((1 / (counts + 1)).sum(axis=0)))
        arm = 1 * (random.random(n_runs) < chance)
        reward = random.normal(np.take(means, arm) + drift * number / n_rounds)
        counts, sums = counts + np.eye(2)[:, arm], sums + np.eye(2)[:, arm] * reward
        lines.append((arm, np.where(arm, chance, 1 - chance), reward))
    for run in np.transpose(lines, (2, 1, 0)):
        yield dict(zip(["arm", "probability", "reward"], run, strict=True))


def holds(log, truth, **options):
    [line] = lc.compare_arms(lc.read_log(log, **options)).itertuples()
    return line.low <= truth <= line.high


def split(clicks, sizes):
    rewards = [np.arange(size) < k for k, size in zip(clicks, sizes, strict=True)]
    arms = np.repeat([*"abcdefgh"][: len(sizes)], sizes)
    return pd.DataFrame({"arm": arms, "p": 1 / len(sizes), "reward": np.concatenate(rewards)})


def test_a_fixed_split_gives_newcombes_interval():
    """56/70 against 48/80, by Newcombe's hybrid score method. The rounds are sorted by arm."""
    [line] = lc.compare_arms(split((48, 56), (80, 70))).itertuples(index=False)

    assert line[:2] == ("b", "a")
    assert line[2:] == pytest.approx((0.2, 0.0524, 0.3339, 70), abs=0.002)


@pytest.mark.parametrize("drift", [0, 1])
def test_intervals_hold_where_arms_were_chosen_adaptively(drift):
    ours, plain = [], []
    for log in adaptive_logs(150, 400, (0, 0.1), drift):
        a, b = (log["reward"][log["arm"] == arm] for arm in (0, 1))
        plain.append(abs(b.mean() - a.mean() - 0.1) < 1.96 * np.sqrt(1 / len(a) + 1 / len(b)))
        try:
            ours.append(holds(log, 0.1))
        except lc.TableError:
            continue

    assert len(ours) > 130
    assert np.mean(plain) < 0.93 <= np.mean(ours) < 1


def test_a_late_arm_is_compared_only_over_the_time_that_it_was_offered():
    random = np.random.default_rng(0)
    arms = np.concatenate([random.integers(2, size=4000), random.integers(3, size=4000)])
    is_late = np.arange(8000) >= 4000
    log = {"arm": arms, "p": 1 / (2 + is_late), "reward": random.random(8000) < 0.1 + 0.5 * is_late}

    for rounds in pd.DataFrame(log), pd.DataFrame(log)[::-1]:  # Backwards, it is withdrawn.
        found = lc.compare_arms(rounds)
        assert ((found["low"] < 0) & (found["high"] > 0) & (found["high"] < 0.1)).all()


def test_a_log_is_put_in_the_order_of_time():
    log = pd.DataFrame(next(adaptive_logs(1, 200, (0, 0))))
    days = log.assign(date=pd.Timestamp("2024-03-01") + pd.to_timedelta(log.index // 50, "D"))
    seconds = log.assign(timestamp=1_700_000_000 + log.index)

    for rounds in days[::-1], seconds.sample(frac=1, random_state=0):
        pd.testing.assert_frame_equal(lc.compare_arms(rounds), lc.compare_arms(log))


def test_which_pairs_are_compared():
    def pairs(log, *arms, **options):
        found = lc.compare_arms(log, *arms, **options)
        return list(found["arm"] + found["against"]), (found["high"] - found["low"])[0]

    three, seven = split([20, 30, 40], [100] * 3), split([20] * 7, [99, 99, 100, 99, 99, 99, 99])
    (every, wide), (one, narrow) = pairs(three), pairs(three, ["a", "b"])

    assert (every, one) == (["ba", "ca", "cb"], ["ba"])
    assert wide / narrow == pytest.approx(2.394 / 1.96, abs=0.02)
    assert pairs(three, control="b")[0] == ["ab", "cb"]
    assert pairs(seven)[0] == ["ac", "bc", "dc", "ec", "fc", "gc"]
    with pytest.raises(lc.UnknownLabelError, match="no arm 'z'"):
        lc.compare_arms(three, control="z")


def test_logs_that_cannot_tell_are_refused():
    log = split([20, 30], [100, 100]).sample(frac=1, random_state=0)
    for bad, message in (
        (log.assign(p=1), "left to chance"),
        (log.assign(reward=0), "Every reward"),
        (log[log["arm"] == "a"], "two arms"),
        (log.assign(p=np.where(log["arm"] == "a", 0.1, np.linspace(0.8, 0.9, 200))), "average"),
    ):
        with pytest.raises(lc.LacunarError, match=message):
            lc.compare_arms(bad)


@pytest.fixture
def kept():
    """200 visitors, each with one arm and several views."""
    random = np.random.default_rng(0)
    people = pd.DataFrame({"user_id": range(200), "arm": random.choice([*"ab"], 200), "p": 0.5})
    views = people.sample(900, replace=True, random_state=0).reset_index(drop=True)
    return views.assign(reward=1 * (random.random(900) < 0.2))


@pytest.mark.parametrize(
    ("scale", "asked", "how"), [(1, None, "max"), (2.5, None, "sum"), (1, "mean", "mean")]
)
def test_a_visitor_who_kept_their_arm_is_one_round(kept, scale, asked, how):
    kept["reward"] *= scale
    merging = {"arm": "first", "p": "first", "reward": how}
    by_hand = kept.groupby("user_id", sort=False).agg(merging).reset_index(drop=True)
    for rounds in kept, kept.assign(p=kept["p"].mask(kept["user_id"].duplicated(), 1)):
        log = lc.read_log(rounds, per_visitor=asked)
        pd.testing.assert_frame_equal(lc.compare_arms(log), lc.compare_arms(by_hand))
        pd.testing.assert_frame_equal(lc.evaluate_log(log), lc.evaluate_log(by_hand))
    assert len(lc.read_log(kept, visitor="none")) == 900


def test_visitors_who_draw_each_time_widen_the_intervals():
    random, found = np.random.default_rng(0), []
    for _ in range(60):
        visitors, arms = random.integers(40, size=800), random.integers(2, size=800)
        likes = random.random((40, 2)) < 0.5
        log = {"visitor": visitors, "arm": arms, "p": [0.5] * 800, "reward": likes[visitors, arms]}
        found.append((holds(log, 0), holds(log, 0, visitor="none")))
    ours, alone = np.mean(found, axis=0)
    wide, narrow = (lc.evaluate_log(lc.read_log(log, visitor=v)) for v in (None, "none"))

    assert (ours > 0.88, alone < 0.6, len(lc.read_log(log))) == (True, True, 800)
    assert (wide["high"] - wide["low"] > 2 * (narrow["high"] - narrow["low"]))[2]


def test_the_command_on_an_experiments_log(command):
    with lc.Experiment(lc.EpsilonGreedy(["old", "new"], epsilon=1), "log.db") as experiment:
        for visitor in [*range(30), *range(20)]:
            view = experiment.choose(visitor)
            experiment.update(view, view.arm == "new" and visitor % 8 > 0)
        expected = lc.compare_arms("log.db", control="old")
    run = command("bandit", "evaluate", "log.db", "--control", "old")
    line = run.frame.iloc[-1]

    assert "50 rounds are those of 30 visitors" in run.err
    assert (line["policy"], line["estimator"]) == ("new - old", "difference")
    assert list(line[2:]) == pytest.approx(list(expected.iloc[0, 2:]))
    assert line["low"] > 0
