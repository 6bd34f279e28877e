"""Dot products of the exported vectors are the lists' scores, or come close to their order."""

import numpy as np
import pandas as pd
import pytest
from samples import orders, purchases, star_ratings

import lacunar as lc
from lacunar.estimator.persistence.registry import registered

FACTORS = {**registered(lc.FactorModel), "bayesian-mf": lc.BayesianMF}
CASES = [(name, kind) for name, cls in FACTORS.items() for kind in cls.kinds]


def products(model, **options):
    return model.embeddings("users", **options) @ model.embeddings("items", **options).T


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_a_factor_models_products_are_the_scores_in_its_lists(name, kind):
    model = FACTORS[name]().fit(star_ratings() if kind == "ratings" else purchases())
    model.record("fan", "novelty").record("grump", "i001", 1).forget("u004")
    lists = model.recommend(n=100, keep_seen=True)

    scores = products(model)

    expected = lists.pivot(index="user", columns="item", values="score")
    pd.testing.assert_frame_equal(scores, expected, check_like=True, atol=2e-4, rtol=0)
    assert ("fallback" in model.embeddings()) == ("fallback" in set(lists.source))


@pytest.mark.parametrize("frame", [orders(120), purchases()], ids=["dated", "plain"])
def test_autos_vectors_keep_as_much_of_its_lists_as_they_say(frame):
    model = lc.Auto().fit(frame).forget("u004")
    scores = (
        products(model)
        .stack()
        .drop(list(zip(frame.user, frame.item, strict=True)), errors="ignore")
    )
    given = set(scores.groupby("user", group_keys=False).nlargest(10).index)
    lists = model.recommend()

    kept = np.mean([pair in given for pair in zip(lists.user, lists.item, strict=True)])

    assert kept > 0.9
    assert model.embeddings().attrs["agreement"] == pytest.approx(kept, abs=0.01)
    assert "u004" not in model.embeddings("users").index


def test_an_imitation_has_the_size_asked_for_and_places_every_item():
    model = lc.TimeMix().fit(orders(120))

    small = model.embeddings(n_components=2)

    assert list(small) == ["factor_1", "factor_2", "bias"]
    assert small.factor_1.ne(0).all()
    assert small.attrs["agreement"] < model.embeddings().attrs["agreement"]


def test_users_who_have_everything_get_finite_vectors():
    model = lc.Auto().fit(pd.DataFrame({"user": list("aabb"), "item": list("xyxy")}))

    assert np.isfinite(products(model)).all(axis=None)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lc.ItemKNN(), {}, "ItemKNN has no embeddings.*ImplicitALS"),
        (lc.ImplicitALS(), {"n_components": 3}, "size that it was fitted with"),
        (lc.ImplicitALS(), {"side": "rows"}, "side"),
    ],
)
def test_what_cannot_be_exported_is_refused(model, options, message):
    with pytest.raises(lc.ParameterError, match=message):
        model.fit(purchases()).embeddings(**options)
