"""Bandit rounds, and new visitors on Jester."""

import numpy as np

from benchmarks import tables
from benchmarks.harness import Side, job, print_heading, print_line, race

N_ARMS, N_FEATURES = 100, 10
N_ROUNDS = {"ucb": 5000, "thompson": 5000, "lin-ucb": 1000}


def visitors(policy):
    """Return each round's context, and every arm's chance of a click and actual click."""
    random, n_rounds = np.random.default_rng(0), N_ARMS + N_ROUNDS[policy]
    contexts = random.random((n_rounds, N_FEATURES))
    chances = np.tile(random.uniform(0.05, 0.6, N_ARMS), (n_rounds, 1))
    if policy == "lin-ucb":
        chances = contexts @ random.dirichlet([0.3] * N_FEATURES, N_ARMS).T * chances * 1.5
    return contexts, chances, (random.random(chances.shape) < chances).astype(int)


def rounds_of(policy, start):
    """Return the call to time: after one reward for each arm, choose and learn in each round."""
    contexts, chances, clicks = visitors(policy)
    first, later = (np.arange(N_ARMS), clicks.diagonal(), contexts[:N_ARMS]), slice(N_ARMS, None)
    lines = list(zip(contexts[later], clicks[later].tolist(), strict=True))
    fresh = [start(*first) for _ in range(2)]  # One to warm up with, and one to time.

    def call():
        play = fresh.pop()
        arms = [play(context, rewards) for context, rewards in lines]
        return lambda: {"rate": chances[later][np.arange(len(arms)), arms].mean()}

    return call


def our_rounds(name):
    import lacunar as lc

    def start(arms, rewards, contexts):
        policy = {
            "ucb": lc.UCB(N_ARMS),
            "thompson": lc.Thompson(N_ARMS),
            "lin-ucb": lc.LinUCB(N_ARMS, exploration=1.0, intercept=False),
        }[name].update(arms, rewards, context=contexts)

        def play(context, rewards):
            choice = policy.choose(context)
            policy.update(choice, rewards[choice.arm])
            return choice.arm

        return play

    return rounds_of(name, start)


def mabwiser_rounds(name):
    from mabwiser.mab import MAB, LearningPolicy

    def start(arms, rewards, contexts):
        policy = {
            "ucb": LearningPolicy.UCB1(alpha=1.0),
            "thompson": LearningPolicy.ThompsonSampling(),
            "lin-ucb": LearningPolicy.LinUCB(alpha=1.0, l2_lambda=1.0),
        }[name]
        bandit, is_linear = MAB(list(range(N_ARMS)), policy), name == "lin-ucb"
        bandit.fit(arms, rewards, contexts if is_linear else None)

        def play(context, rewards):
            given = context[None] if is_linear else None
            arm = bandit.predict(given)
            bandit.partial_fit([arm], [rewards[arm]], given)
            return arm

        return play

    return rounds_of(name, start)


@job("bandit-rounds")
def bandit_rounds():
    """Choose, then learn, with 100 arms, and 10 features for LinUCB."""
    for name, n_rounds in N_ROUNDS.items():
        print(f"\n{name}, {n_rounds:,} rounds:\n")
        runs = race(
            Side("lacunar", our_rounds),
            [Side("mabwiser", mabwiser_rounds, "python", warm=False)],
            [name],
            judge=lambda answer: float(answer["rate"]),
            measure="click rate",
            lower_is_better=False,
            slack=0.05,  # The two draw other random numbers, and break ties in other ways.
        )
        seconds = np.median([run.seconds for run in runs])
        print(f"\nOne of lacunar's rounds takes {1e6 * seconds / n_rounds:.1f} µs.")


@job("jester")
def jester():
    """Fit to half of Jester's 7,200 complete users; show 20 jokes each to 1,500 of the rest."""
    import lacunar as lc

    ratings = np.loadtxt(tables.real("jester/jester-data-1.csv.gz"), delimiter=",")
    complete = ratings[ratings[:, 0] == 100, 1:]
    policy = lc.CollaborativeBandit(lc.SoftImpute().fit(complete[:3600]))
    policies = {
        "defaults": policy,
        "exploration=0": policy.clone(exploration=0),
        "exploration=1": policy.clone(exploration=1),
    }
    visits = lc.simulate_visits(policies, complete[3600:5100])
    print_heading("Policy", "Mean rating", "Standard error")
    for name, runs in visits.runs.items():
        means = np.array([run.reward for run in runs])
        print_line(name, f"{means.mean():.3f}", f"{means.std() / np.sqrt(len(means)):.3f}")
