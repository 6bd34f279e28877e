"""How to make a small fitted object of each class, and what to ask it."""

import numpy as np
import pandas as pd
from samples import orders, purchases, star_ratings

import lacunar as lc
from lacunar.estimator.base import Estimator
from lacunar.estimator.persistence.registry import registered
from lacunar.estimator.recommender import Recommender
from lacunar.online.policies.policy import Policy

CONTEXT = [1.0, -0.5]
OTHER_FORMS = {"ease-by-users": lc.EASE(method="users"), "ease-local": lc.EASE(method="local")}
DATED = {"auto-dated": lc.Auto(), "popular-fading": lc.Popular(half_life="7d")}
NAMES = [*registered(Estimator), *OTHER_FORMS, *DATED]


def holed():
    return star_ratings(40, 6, 0.8).pivot(index="user", columns="item").to_numpy()


def make(name):
    size = {"n_users": 40, "n_items": 12, "density": 0.6}
    ratings = lc.read(star_ratings(**size), titles={"i001": "Amélie (2001)"})
    if name in DATED:
        model = DATED[name].fit(lc.read(orders(n_users=90), titles={"i001": "Amélie (2001)"}))
        events = ("newcomer", "i001", 1), ("u002", "novelty", 1), ("u001", "i050", -9)
        return model.update([(*event, "2023-10-09") for event in events])
    cls = registered(Estimator).get(name)
    if cls is None or issubclass(cls, Recommender):
        model = OTHER_FORMS[name] if cls is None else cls()
        if cls is lc.BayesianMF:
            model.set_params(n_components=3, n_draws=4)
        return model.fit(ratings).record("newcomer", "i001", 5).record("u002", "novelty", 4)
    if issubclass(cls, Policy):
        is_collaborative = cls is lc.CollaborativeBandit
        policy = cls(model=lc.ALS().fit(ratings)) if is_collaborative else cls(arms=["a", "b", 3])
        for turn in range(6):
            policy.update(policy.choose("ann" if is_collaborative else CONTEXT), turn % 2)
        return policy
    if cls is lc.Imputer:
        return cls().fit(holed())
    if cls is lc.RunningMean:
        return cls().update([1, 2, 6])
    if cls in (lc.MCA, lc.SparseMCA):
        answers = np.random.default_rng(0).choice(["yes", "no", "maybe"], (30, 3))
        return cls().fit(pd.DataFrame(answers, columns=list("abc")))
    limits = {lc.SparseSVD: {"n_nonzero_columns": 3}, lc.SparsePCA: {"n_nonzero": 3}}
    return cls(**limits.get(cls, {})).fit(purchases(**size))


def answers(model):
    """Return a list of labels and a list of numbers."""
    if isinstance(model, Recommender):
        lists = pd.concat(
            [model.recommend(["u001", "newcomer"], 3), model.recommend(history=["Amélie"], n=3)]
        )
        return list(lists.item), [*lists.score, *model.predict("u002", ["i003", "novelty"])]
    if isinstance(model, Policy):
        context = "ann" if isinstance(model, lc.CollaborativeBandit) else CONTEXT
        choices = [model.choose(context) for _ in range(3)]
        return [choice.arm for choice in choices], [choice.probability for choice in choices]
    if isinstance(model, lc.Imputer):
        return [], np.ravel(model.transform(holed()[:2])).tolist()
    if isinstance(model, lc.RunningMean):
        return [], [model.count, model.mean, model.variance]
    name = next(
        n for n in ("column_coordinates_", "column_weights_", "loadings_") if hasattr(model, n)
    )
    frame = getattr(model, name)
    return list(map(str, frame.index)), frame.to_numpy(float).ravel().tolist()
