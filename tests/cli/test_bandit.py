from pathlib import Path

import pytest

import lacunar as lc

QUICK = "bandit", "simulate", "--rounds", 300, "--runs", 5


def test_simulate_reports_what_the_library_does(command):
    run = command(*QUICK, "--means", "0.1,0.5", "--policy", "kl-ucb", "--set", "exploration=0.5")
    race = lc.simulate(lc.UCB(bound="kl", exploration=0.5), [0.1, 0.5], n_rounds=300, n_runs=5)
    line = run.frame.iloc[0]

    assert line["regret"] == pytest.approx(race.regret("ucb")[:, -1].mean())
    assert line["regret"] == pytest.approx(0.4 * 300 * (1 - line["best_share"]))
    assert line["low"] <= line["regret"] <= line["high"]


def test_simulate_draws_its_curves(command):
    curves = command(*QUICK, "--curves", "-o", "regret.svg").frame
    drawing = Path("regret.svg").read_text()

    assert curves["policy"].nunique() == 5
    for name, curve in curves.groupby("policy"):
        assert curve["regret"].is_monotonic_increasing
        assert f">{name}: " in drawing


def test_contexts_delays_and_drift_matter_as_they_should(command):
    def regret(*options):
        run = command("bandit", "simulate", "--runs", 5, "--means", 0.1, 0.7, *options)
        return run.frame.set_index("policy")["regret"]

    contextual, drift = regret("--features", 3), ("--policy", "thompson", "--shuffle-every", 400)

    assert contextual["lin-ucb"] < contextual["thompson"] / 2
    assert regret("--policy", "thompson", "--delay", 500).item() > 100
    assert regret(*drift, "--set", "discount=0.98").item() < regret(*drift).item() / 2


def test_a_simulated_log_recovers_the_arms_means(command):
    options = "--policy", "epsilon-greedy", "--set", "epsilon=0.5", "--means", "0.1,0.5"
    command("bandit", "simulate", "--runs", 1, *options, "--log", "log.csv")
    found = command("bandit", "evaluate", "log.csv").frame.query("estimator != 'mean'")
    truths = found["policy"].map({"uniform": 0.3, "always 0": 0.1, "always 1": 0.5, "1 - 0": 0.4})

    assert len(found) == 13
    assert found["estimate"].to_numpy() == pytest.approx(truths.to_numpy(), abs=0.04)
    lc.EpsilonGreedy(2, epsilon=0).update([0, 1], [0, 1]).save("mine.lacunar")
    both = command("bandit", "evaluate", "log.csv", "--policy", "mine.lacunar", "--arm", 1).frame
    assert both["estimate"][1:5].tolist() == both["estimate"][5:].tolist()
    partly = command("bandit", "evaluate", "log.csv", "--arm", 1, "--arm", 9)
    assert "No estimate for always 9" in partly.err


def test_a_log_of_ucb_is_refused(command):
    command(*QUICK, "--policy", "ucb", "--log", "log.csv")
    run = command("bandit", "evaluate", "log.csv", "--policy", "uniform")

    assert (run.status, run.out) == (2, "")
    assert "seldom or never" in run.err


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--means", "0.5"], "two arms"),
        (["--means", "1,5"], "--noise"),
        (["--means", "a,b"], "takes numbers"),
        (["--means", "nan,1"], "finite"),
        (["--policy", "lin-ucb"], "--features"),
        (["--rounds", 0], "at least 1"),
        (["--rounds", 2_000_000_000], "memory"),
        (["--set", "epsilom=1"], "Did you mean 'epsilon'"),
        (["--plot", "regret.gif"], ".png"),
    ],
)
def test_simulate_refuses_nonsense(command, options, reason):
    run = command("bandit", "simulate", *options)

    assert run.status == 2
    assert reason in run.err
