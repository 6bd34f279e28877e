import math
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import lacunar as lc
from lacunar.online.log.event_log import ConflictError, EventLog

ARMS = ["a", "b", "c"]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "experiment.db"


def evidence(experiment):
    frame = experiment.policy.to_frame()
    return frame["rewards"].sum(), (frame["rewards"] * frame["mean"]).sum()


def test_a_visitor_keeps_the_arm_and_its_probability_across_restarts(log):
    with lc.Experiment(lc.Thompson(ARMS), log) as experiment:
        first = {k: experiment.choose(k) for k in range(20)}
        for view in first.values():
            experiment.update(view, view.arm == "a")
    with lc.Experiment(lc.Thompson(ARMS, random_state=5), log) as experiment:
        assert experiment.policy.probabilities()["a"] > 0.9
        again = {k: experiment.choose(str(k)) for k in range(20)}

    assert {view.arm for view in first.values()} == set(ARMS)
    assert [view[1:] for view in again.values()] == [view[1:] for view in first.values()]
    assert len({view.id for view in [*first.values(), *again.values()]}) == 40


def test_writers_that_meet_a_visitor_at_once_agree(log):
    lc.Experiment(lc.Thompson(ARMS), log).close()
    together = threading.Barrier(3, timeout=60)

    def serve(seed):
        with lc.Experiment(lc.Thompson(ARMS, random_state=seed), log) as experiment:
            return [(together.wait(), experiment.choose(k).arm)[1] for k in range(15)]

    with ThreadPoolExecutor(3) as pool:
        one, two, three = pool.map(serve, range(3))

    assert one == two == three
    assert len(set(one)) == 3


def test_the_policy_counts_a_visitor_once(log):
    with lc.Experiment(lc.Thompson(ARMS), log, reward_window=math.inf) as experiment:
        for reward in 0, 0, 0:
            experiment.update(experiment.choose("ann"), reward)
        assert evidence(experiment) == (1, 0)
        for reward in 1, 0, 1:
            experiment.update(experiment.choose("ann").id, reward)
        assert evidence(experiment) == (1, 1)
        for reward in 1, 0:
            experiment.update(experiment.choose(), reward)
        assert evidence(experiment) == (3, 2)
    with lc.Experiment(lc.Thompson(ARMS), log) as restarted:
        assert evidence(restarted) == (3, 2)


def test_silent_views_count_as_one_zero_until_a_reward_comes(log, monkeypatch):
    with lc.Experiment(lc.Thompson(ARMS), log) as experiment:
        views = [experiment.choose(name) for name in ("ann", "ann", "ann", "bob")]
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    with lc.Experiment(lc.Thompson(ARMS), log) as experiment:
        assert evidence(experiment) == (2, 0)
        experiment.update(views[1], 1).update(views[2], 1)
        assert evidence(experiment) == (2, 1)


def test_a_linear_policy_learns_a_visitor_with_their_first_context(log):
    with lc.Experiment(lc.LinThompson(ARMS), log) as experiment:
        view = experiment.choose("ann", np.array([1.0, 0.0]))
        experiment.update(view, 0).update(experiment.choose("ann", [0.0, 1.0]), 4)
    by_hand = lc.LinThompson(ARMS).update(view.arm, 4, context=[1.0, 0.0])

    assert experiment.policy.probabilities([1, 0]) == pytest.approx(by_hand.probabilities([1, 0]))


def test_a_visitor_whose_arm_is_withdrawn_draws_again(log):
    with lc.Experiment(lc.EpsilonGreedy(3, epsilon=1), log) as experiment:
        first = experiment.choose("ann")
        second = experiment.choose("ann", allow=[arm for arm in range(3) if arm != first.arm])
        assert second.arm in {0, 1, 2} - {first.arm}
        assert (first.probability, second.probability) == pytest.approx((1 / 3, 1 / 2))
        assert experiment.choose("ann")[1:] == second[1:]
    with lc.Experiment(lc.Thompson(["new"]), log) as experiment:
        assert experiment.choose("ann").arm == "new"


def test_a_forgotten_visitor_is_in_no_file_and_draws_anew(log):
    with lc.Experiment(lc.Thompson(ARMS), log) as experiment:
        for visitor in "ann-1234", "bob-5678", "ann-1234":
            experiment.update(view := experiment.choose(visitor), 1)
        experiment.forget("ann-1234")
        stored = b"".join(map(Path.read_bytes, log.parent.iterdir()))
        assert (b"ann-1234" in stored, b"bob-5678" in stored) == (False, True)
        assert experiment.choose("ann-1234").probability != view.probability
    with lc.Experiment(lc.Thompson(ARMS), log) as restarted:
        assert evidence(restarted) == (1, 1)


def test_a_log_in_format_1_takes_visitors(log):
    with closing(sqlite3.connect(log)) as database:
        database.executescript((Path(__file__).parent / "log_format_1.sql").read_text())
    with EventLog(log) as opened:
        before = list(opened.choices())
    with lc.Experiment(lc.Thompson(ARMS), log) as experiment:
        assert len({experiment.choose("ann").arm for _ in range(8)}) == 1
    with EventLog(log) as opened:
        assert list(opened.choices())[:-8] == before


def test_retries_and_refusals(log):
    with lc.Experiment(lc.Thompson(ARMS), log) as experiment:
        view = experiment.choose("ann", id="view-1")
        assert experiment.choose("ann", id="view-1") == view
        assert evidence(experiment.update(view, 1).update(view, 1)) == (1, 1)
        with pytest.raises(ConflictError, match="another visitor"):
            experiment.choose("bob", id="view-1")
        with pytest.raises(ConflictError, match="already in the log"):
            experiment.update(view, 0)
        with pytest.raises(lc.UnknownLabelError, match="view-2"):
            experiment.update("view-2", 1)
        with pytest.raises(lc.ParameterError, match="visitor must be one label"):
            experiment.choose(" ")
    with pytest.raises(lc.ParameterError, match="clone"):
        lc.Experiment(experiment.policy, log)
