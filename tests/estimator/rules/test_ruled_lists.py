"""A ruled list is what a walk down the whole ranking gives."""

import copy
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import orders, purchases, star_ratings

import lacunar as lc
from lacunar.estimator.persistence.registry import registered

random = np.random.default_rng(0)
PRODUCTS = {
    f"i{k:03}": {
        "shelf": random.choice(["tea", "tea", "tea", "jam", "rice", None]),
        "tags": random.choice(list("abcde"), random.integers(4), replace=False).tolist(),
        "price": None if k % 11 == 5 else int(random.integers(1, 30)),
        "brand": ["x", "y"] if k == 20 else "wxyz"[k % 4],
        "in_stock": bool(random.random() < 0.8),
    }
    for k in range(3, 70)  # The first three have no attributes, and the last are not yet sold.
}
CONDITIONS = {
    "in_stock=yes": lambda own: own.get("in_stock") is True,
    "in_stock!=false": lambda own: own.get("in_stock") is not False,
    "shelf=tea,jam": lambda own: own.get("shelf") in ("tea", "jam"),
    "shelf!=rice": lambda own: own.get("shelf") != "rice",
    "tags!=a": lambda own: "a" not in own.get("tags", ()),
    "price=4..25": lambda own: 4 <= (own.get("price") or 0) <= 25,
    "price>2": lambda own: (own.get("price") or 0) > 2,
}
ITEMS, USERS = [f"i{k:03}" for k in range(40)], ["u001", "u002", "u003", "u007", "stranger"]
MODELS = registered(lc.Recommender)


@cache
def fitted(name):
    if name == "dated":
        model = lc.Auto().fit(orders(120))
    else:
        is_rated = name in ("als", "baseline") or "counts" not in MODELS[name].kinds
        model = MODELS[name]().fit(star_ratings() if is_rated else purchases())
    if model.table_.kind == "counts":  # u002 sends back what would have led their list.
        for item in model.recommend("u002", 2).item:
            model.record("u002", item).record("u002", item, -1)
    with pytest.warns(lc.DataWarning, match="no attributes for 3 of the"):
        return model.set_items(PRODUCTS)


def walk(ranking, n, where, max_per, denied=()):
    taken, used = [], Counter()
    for item in ranking:
        own = PRODUCTS.get(item, {})
        groups = [(k, v) for k in max_per for v in np.ravel([own.get(k)]) if v is not None]
        is_open = all(used[group] < max_per[group[0]] for group in groups)
        if is_open and item not in denied and all(CONDITIONS[word](own) for word in where):
            taken.append(item)
            used.update(groups)
    return taken[:n]


wheres = st.lists(st.sampled_from(list(CONDITIONS)), max_size=2)
limits = st.dictionaries(st.sampled_from(["shelf", "tags", "brand"]), st.integers(1, 4))
pairs = st.lists(st.tuples(st.sampled_from(USERS), st.sampled_from(ITEMS)), max_size=30)
modes = st.sampled_from([{}, {"keep_seen": True}, {"only_seen": True}])


@pytest.mark.parametrize("name", [*MODELS, "dated"])
@settings(max_examples=12)
@given(st.sampled_from([1, 3, 10, 50]), wheres, limits, pairs, modes, st.booleans())
def test_lists_are_a_walk_down_the_whole_ranking(name, n, where, max_per, denied, mode, has_cart):
    model, users = fitted(name), USERS[1:2] if has_cart else USERS
    options = mode | ({"history": ["i004", "i020"]} if has_cart else {})
    denied = denied and [*denied, ("u009", "i000")]  # Pairs of strangers alone are an error.
    whole = model.recommend(users, 100, **options)
    rules = {"where": where, "max_per": max_per, "deny": denied}

    lists = model.recommend(users, n, **rules, **options)

    for user in users:
        ranking, own = whole[whole.user == user], lists[lists.user == user]
        expected = walk(ranking.item, n, where, max_per, {i for u, i in denied if u == user})
        assert own.item.tolist() == expected
        assert own["rank"].tolist() == list(range(1, len(own) + 1))
        assert own.score.tolist() == pytest.approx(
            ranking.set_index("item").score[expected].tolist(), abs=1e-4
        )
    alone = model.list_for("u002", n, **rules, **options)
    assert [line["item"] for line in alone] == lists.item[lists.user == "u002"].tolist()


@pytest.mark.parametrize("name", ["implicit-als", "als", "popular"])
@pytest.mark.parametrize("attribute", ["shelf", "brand", "in_stock"])
def test_a_search_that_keeps_to_one_quota_as_it_goes_is_exact(name, attribute, monkeypatch):
    monkeypatch.setattr("lacunar.compute.ranking.quotas._FEW_OVERLAPS", 1)
    model, max_per = copy.deepcopy(fitted(name)), {attribute: 2}
    whole = model.set_items(model.attributes_).recommend(n=100).groupby("user").item

    lists = model.recommend(n=6, max_per=max_per).groupby("user").item

    assert lists.agg(list).tolist() == [walk(own, 6, [], max_per) for _, own in whole]


@pytest.mark.parametrize("name", ["implicit-als", "item-knn", "dated"])
@settings(max_examples=10)
@given(st.sampled_from([1, 4, 50]), wheres, limits)
def test_similar_items_are_a_walk_too(name, n, where, max_per):
    model = fitted(name)
    whole = model.similar(ITEMS[:4], 100, deny="i009")

    lists = model.similar(ITEMS[:4], n, where=where, max_per=max_per, deny="i009")

    for item in ITEMS[:4]:
        expected = walk(whole.item[whole.reference == item], n, where, max_per)
        assert lists.item[lists.reference == item].tolist() == expected


@pytest.mark.parametrize("name", ["implicit-als", "dated"])
def test_an_audience_is_full_of_the_users_who_are_allowed(name):
    model = fitted(name)
    whole = model.audience("i012", 1000).user.tolist()
    sent = pd.DataFrame({"user": whole[:3], "item": ["i012", "i013", "i012"]})

    assert model.audience("i012", 5, allow=whole[::2], deny=whole[2]).user.tolist() == [
        whole[k] for k in (0, 4, 6, 8, 10)
    ]
    assert model.audience("i012", 2, deny=sent).user.tolist() == [whole[1], whole[3]]
    with pytest.warns(lc.DataWarning, match="1 unknown user in allow"):
        assert model.audience("i012", allow=["new", whole[4]]).user.tolist() == [whole[4]]
    with pytest.raises(lc.ParameterError, match="knows none"):
        model.audience("i012", deny=["U001", "U002"])


def test_last_weeks_lists_serve_as_exclusions_in_any_form(tmp_path):
    model = fitted("ease")
    whole = model.recommend(n=4).query("user != 'u002'")
    sent, expected = whole[whole["rank"] <= 2], whole[whole["rank"] > 2].item.tolist()
    sent.to_csv(path := tmp_path / "sent.csv", index=False)
    by_user = sent.groupby("user").item.agg(list).to_dict()

    for deny in sent, sent[["item", "user"]], path, str(path), by_user:
        assert model.recommend(n=2, deny=deny).query("user != 'u002'").item.tolist() == expected
    assert len(model.recommend("u001", deny=sent[:0])) == 10


def test_standing_rules_and_a_requests_both_hold():
    model, standing = fitted("ease"), lc.Rules.of("in_stock=yes", {"shelf": 3}, deny=["i020"])
    ranking = model.recommend("u001", 100).item

    lists = model.recommend("u001", rules=standing, where="price>2", max_per="shelf=5")

    assert lists.item.tolist() == walk(
        ranking, 10, ["in_stock=yes", "price>2"], {"shelf": 3}, {"i020"}
    )


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": {"shelve": "tea"}}, "no attribute 'shelve'.*Did you mean 'shelf'"),
        ({"max_per": {"maker": 1}}, "no attribute 'maker'"),
        ({"show": "maker"}, "no attribute 'maker'"),
        ({"where": {"shelf": ["tea", "jamm"]}}, "No item has 'jamm'.*Did you mean 'jam'"),
        ({"where": "shelf!=ricee"}, "No item has 'ricee'"),
        ({"where": {"in_stock": "maybe"}}, "No item has 'maybe'"),
        ({"where": {"shelf": []}}, "No item meets"),
        ({"where": "price>99"}, "No item meets price > '99'. It runs from 1 to 29"),
        ({"where": ["shelf=tea", "shelf=jam"]}, "at once"),
        ({"where": "shelf>3"}, "needs numbers"),
        ({"where": "price<cheap"}, "needs a number"),
        ({"where": "price"}, "what it must be"),
        ({"where": "shelf="}, "what it must be"),
        ({"where": {"price": (5, 20)}}, "a range or two values"),
        ({"where": {"price": {"min": 5}}}, "keys must be among"),
        ({"where": {"shelf": [["tea"]]}}, "plain values"),
        *(({"max_per": bad}, "from 1 up") for bad in ({"shelf": 0}, {"shelf": True}, "shelf", 2)),
        ({"deny": {"u001": ["nothing"]}}, "none of those items"),
        ({"rules": {"where": {}}}, "Rules.of"),
    ],
)
def test_a_rule_that_cannot_be_meant_is_an_error(rules, message):
    with pytest.raises(lc.ParameterError, match=message):
        fitted("popular").recommend("u001", **rules)


def test_rules_need_attributes():
    with pytest.raises(lc.ParameterError, match="set_items or --items"):
        lc.Popular().fit(purchases()).recommend(where={"in_stock": True})


def test_lenient_rules_may_match_nothing_though_the_check_refuses_them():
    model, rules = fitted("popular"), lc.Rules.of(where="price>99")

    assert model.list_for("u001", rules=rules.lenient()) == []
    for wrong in rules, lc.Rules.of(deny="nothing"), lc.Rules.of(allow="i001", deny="i001"):
        with pytest.raises(lc.LacunarError):
            model.check_rules(wrong)
