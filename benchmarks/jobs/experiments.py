"""How often the intervals of `compare_arms` hold the true differences."""

import os
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import special

from benchmarks.harness import job, print_heading, print_line

N_RUNS, BATCH = int(os.getenv("RUNS", "1000")), 10
NODES, MASSES = np.polynomial.hermite_e.hermegauss(15)


@dataclass(frozen=True)
class World:
    """Arms with these `means`, chosen by Thompson sampling on a normal posterior or at random."""

    means: tuple[float, ...]
    n_visitors: int = 2000
    is_adaptive: bool = True
    rewards: str = "clicks"  # Or "normal", or "revenue": a click times a log-normal of mean 1.
    drift: float = 0.0  # Every mean rises by this over the run.
    visitors: str = "once"  # Or they return, and "keep" their arms or "draw" again.
    late: bool = False  # The last arm is offered from half-way.


WORLDS = {
    "Equal shares, clicks 10% and 12%": World((0.1, 0.12), is_adaptive=False),
    "Thompson, clicks 10% and 10%": World((0.1, 0.1)),
    "Thompson, clicks 10% and 14%": World((0.1, 0.14)),
    "Thompson, clicks 10% and 30%": World((0.1, 0.3)),
    "Thompson, clicks 1% and 1%": World((0.01, 0.01)),
    "Thompson, equal normal rewards": World((0.0, 0.0), rewards="normal"),
    "Thompson, equal log-normal revenue": World((0.1, 0.1), rewards="revenue"),
    "Thompson, four arms, all six pairs": World((0.1, 0.1, 0.12, 0.14)),
    "Thompson, both rise by 30 points": World((0.1, 0.14), drift=0.3),
    "The same, with a third arm from half-way": World((0.1, 0.14, 0.1), drift=0.3, late=True),
    "Thompson, visitors keep their arms": World((0.1, 0.14), visitors="keep"),
    "Thompson, visitors draw at each view": World((0.3, 0.34), visitors="draw"),
}


def chances_of_best(means, spreads):
    """Return each arm's chance of the highest normal draw. Runs are rows."""
    draws = means[:, :, None, None] + spreads[:, :, None, None] * NODES
    below = special.ndtr((draws - means[:, None, :, None]) / spreads[:, None, :, None])
    below[:, np.arange(means.shape[1]), np.arange(means.shape[1])] = 1
    chances = below.prod(axis=2) @ MASSES
    return chances / chances.sum(axis=1, keepdims=True)


def logs_of(world, n_runs, seed):
    """Play all the runs at once, and yield each one's log."""
    random, n, k = np.random.default_rng(seed), world.n_visitors, len(world.means)
    expected = np.add.outer(np.linspace(0, world.drift, n), world.means) * np.ones((n_runs, 1, 1))
    visitors = np.tile(np.arange(n), (n_runs, 1))
    if world.visitors == "draw":  # 100 people, each with a taste of their own for each arm.
        visitors = random.integers(100, size=(n_runs, n))
        tastes = 2 * random.beta(0.5, 0.5, (n_runs, 100, k))
        expected *= np.take_along_axis(tastes, visitors[:, :, None], 1)
    clicks = 1.0 * (random.random(expected.shape) < expected)
    outcomes = {
        "clicks": lambda: clicks,
        "normal": lambda: random.normal(expected),
        "revenue": lambda: clicks * random.lognormal(-0.5, 1, expected.shape),
    }[world.rewards]()
    arms, probabilities = np.empty((n_runs, n), int), np.empty((n_runs, n))
    counts, sums = np.zeros((2, n_runs, k))
    for start in range(0, n, BATCH):
        now, means = slice(start, start + BATCH), (sums + 1) / (counts + 2)
        variances = means * (1 - means) if world.rewards == "clicks" else outcomes[:50].var()
        shares = chances_of_best(means, np.sqrt(variances / (counts + 3)))
        shares = shares if world.is_adaptive else np.full((n_runs, k), 1 / k)
        if world.late and start < n / 2:
            shares[:, :-1] = chances_of_best(
                means[:, :-1], np.sqrt(variances / (counts + 3))[:, :-1]
            )
            shares[:, -1] = 0
        edges = shares.cumsum(axis=1)[:, None, :-1]
        arms[:, now] = (random.random((n_runs, BATCH, 1)) > edges).sum(axis=2)
        probabilities[:, now] = np.take_along_axis(shares, arms[:, now], 1)
        is_taken = arms[:, now, None] == np.arange(k)
        counts += is_taken.sum(axis=1)
        sums += (is_taken * outcomes[:, now]).sum(axis=1)
    rewards = np.take_along_axis(outcomes, arms[:, :, None], 2)[:, :, 0]
    for run in zip(visitors, arms, probabilities, rewards, strict=True):
        if world.visitors == "keep":  # Whoever clicks does so at each of their views.
            views = random.geometric(0.3, n)
            run = [field.repeat(views) for field in run]
        yield dict(zip(["visitor", "arm", "probability", "reward"], run, strict=True))


def usual_holds(log, pairs, truths):
    """Say whether Welch's intervals over all views hold, as a spreadsheet would give them."""
    z = -special.ndtri(0.025 / len(pairs))
    for pair, truth in zip(pairs, truths, strict=True):
        a, b = (log["reward"][log["arm"] == arm] for arm in pair)
        error = np.sqrt(a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b))
        if abs(a.mean() - b.mean() - truth) > z * error:
            return False
    return True


@job("arm-differences")
def arm_differences():
    """The share of runs, of 2,000 draws each, in which every 95% interval held."""
    import lacunar as lc

    warnings.simplefilter("ignore", lc.DataWarning)
    print_heading("Experiment", "Welch's", "`compare_arms`", "Median width", "Refused")
    for seed, (name, world) in enumerate(WORLDS.items(), int(os.getenv("SEED", "0"))):
        means, found = np.array(world.means), []
        for log in logs_of(world, N_RUNS, seed):
            try:
                lines = lc.compare_arms(log)
            except lc.TableError:
                continue
            pairs = lines[["arm", "against"]].to_numpy(int)
            truths = means[pairs[:, 0]] - means[pairs[:, 1]]
            low, high = lines["low"].to_numpy(), lines["high"].to_numpy()
            holds = ((low <= truths) & (truths <= high)).all()
            found.append((usual_holds(log, pairs, truths), holds, np.median(high - low)))
        usual, ours, widths = np.transpose(found)
        shares = (f"{share:.1%}" for share in (usual.mean(), ours.mean()))
        print_line(name, *shares, f"{np.median(widths):.3f}", f"{1 - len(found) / N_RUNS:.1%}")
