import numpy as np
import pandas as pd
import pytest

import lacunar as lc


def logged(seed, n_rounds=2000, logging=(0.6, 0.3, 0.1), means=(0.1, 0.2, 0.5), draw="clicks"):
    random = np.random.default_rng(seed)
    arms = random.choice(len(logging), n_rounds, p=logging)
    expected = np.array(means)[arms]
    rewards = {
        "clicks": (random.random(n_rounds) < expected) * 1.0,
        "normal": random.normal(expected, 1),
        "revenue": (random.random(n_rounds) < expected) * random.lognormal(-0.5, 1, n_rounds),
    }[draw]
    return pd.DataFrame({"arm": arms, "probability": np.array(logging)[arms], "reward": rewards})


def estimates(*arguments, **options):
    return lc.evaluate_log(*arguments, **options).set_index("estimator")


def plain_doubly_robust(arms, rewards, weights, shares):
    terms, folds = np.empty(len(arms)), np.arange(len(arms)) % 5
    for fold in range(5):
        train, test = folds != fold, folds == fold
        sums, counts = (np.bincount(arms[train], w, len(shares)) for w in (rewards[train], None))
        q = (sums + 10 * rewards[train].mean()) / (counts + 10)
        terms[test] = shares @ q + weights[test] * (rewards[test] - q[arms[test]])
    return terms.mean()


@pytest.mark.parametrize("name", ["random", "bts"])
@pytest.mark.parametrize("favoured", [None, 49])
def test_estimates_match_their_formulas_on_open_bandit(data, name, favoured):
    path = data / "open-bandit" / f"{name}.csv.gz"
    frame = pd.read_csv(path)
    arms, rewards = frame["item_id"].to_numpy(), frame["click"].to_numpy()
    shares = np.full(80, 1 / 80) if favoured is None else np.eye(80)[favoured]
    weights = shares[arms] / frame["propensity_score"].to_numpy()
    kept = np.random.default_rng(0).random(len(arms)) < weights / weights.max()

    found = estimates(path, "uniform" if favoured is None else {favoured: 1})

    assert found["estimate"].to_dict() == pytest.approx(
        {
            "replay": rewards[kept].mean(),
            "ips": np.mean(weights * rewards),
            "snips": weights @ rewards / weights.sum(),
            "doubly-robust": plain_doubly_robust(arms, rewards, weights, shares),
        }
    )
    assert found["effective_size"]["ips"] == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    if name == "random" and favoured:
        assert found["estimate"]["replay"] == pytest.approx(rewards[arms == favoured].mean())


SETTINGS = {
    "usual": {},
    "short": {"n_rounds": 300},
    "rare clicks": {"means": (0.002, 0.004, 0.01)},
    "rare best arm": {"logging": (0.9, 0.085, 0.015)},
    "normal": {"draw": "normal"},
    "revenue": {"draw": "revenue"},
}


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_intervals_cover_the_truth(setting):
    shares = {0: 0.2, 1: 0.2, 2: 0.6}
    truth = np.dot(list(shares.values()), setting.get("means", (0.1, 0.2, 0.5)))
    found = pd.concat(estimates(logged(seed, **setting), shares) for seed in range(150)).dropna()
    covers = found["low"].le(truth) & found["high"].ge(truth)

    assert (covers.groupby("estimator").mean() >= 0.92).all()


def test_intervals_are_not_needlessly_wide():
    found = pd.concat(estimates(logged(seed, 5000)) for seed in range(200)).groupby("estimator")
    widths = found["high"].mean() - found["low"].mean()

    assert (widths < 1.15 * 2 * 1.96 * found["estimate"].std()).all()


def test_a_context_narrows_the_doubly_robust_interval():
    frame, random = logged(0, draw="normal"), np.random.default_rng(1)
    frame = frame.assign(x=random.normal(size=2000), shop=random.choice(["n", "s"], 2000))
    frame["reward"] += 3 * frame["x"] + 4 * (frame["shop"] == "n") - 2
    found = estimates(lc.read_log(frame, context=["x", "shop"]), {2: 1})
    widths = found["high"] - found["low"]

    assert widths["doubly-robust"] < 0.5 * widths["snips"]


def test_a_target_may_be_a_field_or_a_policy():
    frame = logged(0).assign(mine=2, chance=lambda f: (f["arm"] == 2) * 1.0)
    greedy = lc.EpsilonGreedy(3, epsilon=0).update([0, 1, 2], [0, 0, 1])
    expected = estimates(frame, {2: 1})

    pd.testing.assert_frame_equal(estimates(frame, target_arm="mine"), expected)
    pd.testing.assert_frame_equal(estimates(frame, greedy), expected)
    pd.testing.assert_frame_equal(estimates(frame, target_probability="chance")[:3], expected[:3])


def test_a_new_policy_learns_along_the_log_and_a_linear_one_uses_its_contexts():
    world = {"means": [0.4, 0.4, 0.4], "n_features": 2, "n_rounds": 6000}
    frame = lc.simulate_log(lc.EpsilonGreedy(epsilon=1), **world)
    log, learner = lc.read_log(frame, context=["x1", "x2"]), lc.LinUCB()
    trained = lc.LinUCB(3).update(frame["arm"], frame["reward"], context=frame[["x1", "x2"]])
    blind = estimates(log, lc.Thompson())["high"]["snips"]

    assert estimates(log, learner)["low"]["snips"] > blind
    assert estimates(log, trained)["low"]["doubly-robust"] > blind
    assert learner.n_rewards_ == 0


def misspelled(frame):
    frame = frame.astype({"arm": str})
    frame.loc[frame["arm"].eq("0").idxmax(), "arm"] = "O"
    return frame


def changed(field, line, value):
    frame = logged(0).astype({field: object})
    frame.loc[line, field] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (logged(0).drop(columns="probability"), "No estimate is possible"),
        (changed("probability", 5, 0.0), "is 0, yet that arm was chosen"),
        (changed("probability", 5, 1.5), "holds 1.5"),
        (changed("probability", 5, -0.1), "holds -0.1"),
        (changed("probability", 5, None), "has no number"),
        (changed("arm", 5, None), "names no arm"),
        (changed("reward", 5, np.inf), "infinite"),
        (changed("probability", 5, 1e-9), "are worth 1.0"),
        (logged(0).assign(probability=1.0), "never explored"),
        (logged(0).assign(probability=0.9), "average 0.37"),
        (logged(0).assign(probability=0.1), "too low"),
        (logged(0).query("reward == 1"), "average|Every reward"),
        (logged(0).assign(reward=0), "Every reward"),
        (logged(0).assign(reward=lambda f: f["reward"].where(f["reward"] > 0)), "unrewarded"),
        (logged(0, 150).pipe(misspelled), "'O' is in 1 round"),
        (logged(0, 8), "needs 10"),
        (logged(0)[:0], "no rounds"),
        (logged(0).assign(action=1), "could be any of"),
    ],
)
def test_a_log_that_supports_no_estimate_is_refused_with_the_reason(frame, reason):
    with pytest.raises(lc.TableError, match=reason):
        lc.evaluate_log(frame)


def test_an_arm_that_was_never_logged_is_refused():
    with pytest.raises(lc.TableError, match="would choose 'z', which the log never did"):
        lc.evaluate_log(logged(0), {0: 0.5, "z": 0.5})


def test_unrewarded_rounds():
    frame = logged(0)
    clicks_only = frame.assign(reward=frame["reward"].where(frame["reward"] > 0))

    assert (lc.read_log(clicks_only, unrewarded="zero").rewards == frame["reward"]).all()
    assert len(lc.read_log(clicks_only, unrewarded="skip")) == frame["reward"].sum()
    assert "Skipped 1 round with no reward." in lc.read_log(changed("reward", 5, None)).notes


def test_a_spreadsheets_export_reads_as_the_clean_log(tmp_path):
    frame = logged(0, 300, logging=(0.9, 0.095, 0.005))
    lines = [f"{a};{f'{p * 100:g}'.replace('.', ',')}%;{r == 1}" for a, p, r in frame.to_numpy()]
    header = "Variant;Propensity;Clicked"
    text = ["Test of May", "", header, *lines[:99], header, *lines[99:], "Total;;31"]
    (tmp_path / "log.csv").write_text("\r\n".join(text), encoding="utf-16")
    log = lc.read_log(tmp_path / "log.csv")

    assert log.probabilities == pytest.approx(frame["probability"].to_numpy())
    assert log.rewards.tolist() == frame["reward"].tolist()
    assert log.arms.tolist() == frame["arm"].tolist()
