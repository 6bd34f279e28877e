import numpy as np
import pandas as pd
import pytest
from samples import purchases, star_ratings

import lacunar as lc
from lacunar.estimator.persistence.registry import registered
from lacunar.estimator.recommender import Recommender


@pytest.fixture(scope="module")
def people():
    """Those that the model knows, and visitors, who rated everything."""
    frame = star_ratings(n_users=400, density=1)
    return frame[frame["user"] < "u300"].sample(frac=0.6, random_state=0), frame.query(
        "user >= 'u300'"
    )


@pytest.fixture(scope="module")
def model(people):
    return lc.SoftImpute().fit(people[0])


@pytest.fixture
def policy(model):
    return lc.CollaborativeBandit(model)


def test_the_posterior_is_gaussian_conditioning(policy):
    tastes, seen, ratings = policy.tastes_, np.array([3, 8, 20]), np.array([5.0, 1.0, 4.0])
    prior = tastes.loadings @ tastes.loadings.T
    gain = prior[:, seen] @ np.linalg.inv(prior[np.ix_(seen, seen)] + np.diag(tastes.noises[seen]))
    means, variances = tastes.beliefs(*tastes.posterior(seen, ratings), np.arange(40))

    assert means == pytest.approx(tastes.baselines + gain @ (ratings - tastes.baselines[seen]))
    assert variances == pytest.approx(np.diag(prior - gain @ prior[seen]))
    policy.set_params(exploration=0).update([f"i{k:03}" for k in seen], ratings)
    means[seen] = -np.inf
    assert policy.choose().arm == f"i{means.argmax():03}"


def test_the_prior_is_calibrated_on_new_visitors(policy, people):
    tastes, ratings = policy.tastes_, people[1]["rating"].to_numpy().reshape(-1, 40)
    seen, rest = np.arange(10), np.arange(10, 40)
    beliefs = np.array([tastes.beliefs(*tastes.posterior(seen, r[seen]), rest) for r in ratings])
    errors = (ratings[:, rest] - beliefs[:, 0]) / np.sqrt(beliefs[:, 1] + tastes.noises[rest])

    assert 0.85 < errors.std() < 1.2


def test_beats_the_best_items_overall(policy, people):
    reward = lc.simulate_visits(policy, people[1], 10).summary().set_index("policy")["reward"]

    assert reward["collaborative-bandit"] - 0.2 > reward["best overall"] > reward["random"]
    assert policy.n_choices_ == 0


def test_no_item_repeats_and_visitors_stay_apart(policy):
    fresh = policy.probabilities("bob")
    choices = [policy.choose("ann") for _ in range(40)]
    policy.update(choices, np.arange(40) % 5 + 1)

    assert len({choice.arm for choice in choices}) == 40
    assert policy.probabilities("bob") == fresh
    with pytest.raises(lc.ParameterError, match="shown every item"):
        policy.choose("ann")
    assert policy.forget("ann").probabilities("ann") == fresh


def test_chooses_as_often_as_its_probabilities_say(policy):
    chances = policy.set_params(exploration=0.5).probabilities()
    arms = pd.Series([policy.choose(visitor).arm for visitor in range(4000)])
    shares = arms.value_counts(normalize=True).reindex(list(chances), fill_value=0)

    assert max(chances.values()) < 0.6
    assert shares.to_dict() == pytest.approx(chances, abs=0.025)


def test_saves_its_visitors_and_random_state(policy, tmp_path):
    policy.set_params(exploration=1).remove_arm("i001").update(policy.choose(7), 1)
    pending = policy.choose(7)
    policy.save(tmp_path / "policy.lacunar")
    loaded = lc.load(tmp_path / "policy.lacunar")

    later = [[p.update(pending, 5).choose("7").arm for _ in range(37)] for p in (policy, loaded)]
    assert later[0] == later[1]
    assert {"i001", pending.arm}.isdisjoint(later[1])


def test_the_longest_absent_visitor_is_forgotten(policy):
    policy.set_params(max_visitors=2)
    for visitor in "abac":
        policy.choose(visitor)

    assert [len(policy.probabilities(visitor)) for visitor in "abc"] == [38, 40, 39]


def test_offers_only_the_items_that_it_is_given(model):
    policy = lc.CollaborativeBandit(model, arms=["i001", "i002"]).add_arm("i003")

    assert list(policy.probabilities()) == ["i001", "i002", "i003"]
    with pytest.raises(lc.UnknownLabelError, match="no item 'new'"):
        policy.add_arm("new")


def test_needs_a_fitted_model():
    with pytest.raises(lc.NotFittedError):
        lc.CollaborativeBandit(lc.SoftImpute())
    with pytest.raises(lc.NotFittedError):
        lc.CollaborativeBandit().choose()
    with pytest.raises(lc.ParameterError, match="fitted recommender"):
        lc.CollaborativeBandit(["a", "b"])


def test_on_purchases_it_learns_from_clicks():
    bought = purchases(n_users=400, density=1).query("quantity > 1")
    policy = lc.CollaborativeBandit(lc.ImplicitALS().fit(bought[bought["user"] < "u300"]))
    clicks = pd.crosstab(*bought.query("user >= 'u300'")[["user", "item"]].T.to_numpy())
    visitors = lc.read(clicks.astype(float), kind="ratings", layout="wide")
    reward = lc.simulate_visits(policy, visitors, 10).summary().set_index("policy")["reward"]

    assert reward["collaborative-bandit"] > reward["best overall"] + 0.05


@pytest.mark.filterwarnings("ignore::lacunar.runtime.errors.LacunarWarning")
@pytest.mark.parametrize("cls", registered(Recommender).values())
def test_starts_from_any_model_of_even_a_tiny_table(cls):
    kind = cls.kinds[-1]
    table = lc.read([("ann", "x", 3), ("ann", "y", 3), ("bob", "y", 3)], kind=kind)
    policy = lc.CollaborativeBandit(cls().fit(table))
    policy.update(first := policy.choose(), 3)

    assert {first.arm, policy.choose().arm} == {"x", "y"}


def test_jester(data):
    ratings = np.loadtxt(data / "jester" / "jester-data-1.csv.gz", delimiter=",")
    complete = ratings[ratings[:, 0] == 100, 1:]
    policy = lc.CollaborativeBandit(lc.SoftImpute().fit(complete[:3600]))
    reward = lc.simulate_visits(policy, complete[3600:5100]).summary().set_index("policy")["reward"]

    assert reward["collaborative-bandit"] >= 3.2
    assert reward["best overall"] == pytest.approx(2.92, abs=0.02)
    assert max(policy.probabilities().values()) < 0.9
