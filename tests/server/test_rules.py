"""Rules in requests, standing rules, and changes of stock."""

import pytest
from samples import purchases
from serving import eventually, ok

import lacunar as lc
from lacunar.server import create_app

ITEMS = {
    f"i{k:03}": {"in_stock": k % 4 > 0, "shelf": "abcde"[k % 5], "price": k + 0.5}
    for k in range(40)
}
IN_STOCK = lc.Rules.of(where="in_stock=true")


@pytest.fixture
def model(shop):
    (model := lc.load(shop).set_items(ITEMS)).save(shop)
    return model


def items(reply):
    return [line["item"] for line in ok(reply)["items"]]


def stock(client, item, **attributes):
    return client.put("/items", json={"item": item, "attributes": attributes})


def test_rules_give_the_models_own_lists_by_get_and_post(start, shop, model):
    rules = {"where": {"in_stock": True, "price": {"<": 30}}, "max_per": {"shelf": 1}}
    rules |= {"deny": ["i001"], "show": ["shelf"], "n": 4}
    words = rules | {"where": ["in_stock=true", "price<30"], "max_per": ["shelf=1"]}
    with start(shop, policy=None) as client:
        lists = [
            ok(client.get("/recommend", params=words | {"user": "u001"}))["items"],
            ok(client.post("/recommend", json=rules | {"user": "u001"}))["items"],
        ]
        similar = [
            ok(client.get("/similar", params=words | {"item": "i002"}))["items"],
            ok(client.post("/similar", json=rules | {"item": "i002"}))["items"],
        ]

    assert lists == [model.list_for("u001", **rules)] * 2
    assert similar[0] == similar[1]
    assert [line["item"] for line in similar[0]] == model.similar("i002", **rules)["item"].tolist()
    for best in lists[0], similar[0]:
        own = [ITEMS[line["item"]] for line in best]
        assert [line["attributes"] for line in best] == [{"shelf": a["shelf"]} for a in own]
        assert len({a["shelf"] for a in own if a["in_stock"] and a["price"] < 30}) == 4


def test_standing_rules_hold_everywhere_and_a_request_only_narrows_them(start, shop):
    rules = lc.Rules.of("in_stock=true", "shelf=2", deny=["i001"])
    with start(shop, items=ITEMS, rules=rules) as client:
        lists = [
            items(client.get(route))
            for route in ("/recommend?user=u001", "/recommend?user=new", "/similar?item=i002")
        ]
        lists.append(items(client.post("/recommend", json={"history": ["i002"], "n": 40})))
        allowed = items(client.get("/recommend?user=new&allow=i001&allow=i002&allow=i004"))
        choices = [client.post("/bandit/choose", json={"context": "v"}) for _ in range(30)]

    offered = {item for item, own in ITEMS.items() if own["in_stock"]} - {"i001"}
    for best in lists:
        assert set(best) <= offered
        assert sorted(ITEMS[item]["shelf"] for item in best) == sorted("abcde" * 2)
    assert allowed == ["i002"]
    assert ({ok(c)["arm"] for c in choices[:-1]}, choices[-1].status_code) == (offered, 422)


def test_stock_outlasts_a_restart_a_swap_a_refit_and_a_new_log(start, shop, model, command):
    log = shop.with_suffix(".events.db")
    with start(shop, policy=None, rules=IN_STOCK) as client:
        before = items(client.get("/recommend?user=u001"))
        assert ok(stock(client, before[0], in_stock=False)) == {"stored": 1, "unknown": []}
        after = items(client.get("/recommend?user=u001"))
        assert (after[:9], len(after)) == (before[1:], 10)
        loaded_at = ok(client.get("/health"))["loaded_at"]
        model.save(shop)
        eventually(lambda: ok(client.get("/health"))["loaded_at"] > loaded_at)
        assert items(client.get("/recommend?user=u001")) == after
    with start(shop, policy=None, rules=IN_STOCK, items=ITEMS) as client:
        assert items(client.get("/recommend?user=u001")) == after
    assert command("fit", shop, "--events", log, "-o", shop).status == 0
    log.unlink()
    with start(shop, policy=None, rules=IN_STOCK) as client:
        assert items(client.get("/recommend?user=u001")) == after
        ok(stock(client, before[0], in_stock=True))
        assert items(client.get("/recommend?user=u001")) == before


def test_selling_out_gives_empty_lists_and_the_server_still_starts(start, shop, model):
    for _ in range(2):
        with start(shop, policy=None, rules=IN_STOCK) as client:
            changes = [{"item": item, "attributes": {"in_stock": False}} for item in ITEMS]
            ok(client.put("/items", json=changes))
            assert items(client.get("/recommend?user=u001")) == []


def test_attributes_wait_for_a_new_item(start, shop, model):
    change = {"item": "novel", "attributes": {"tags": ["red", "big"]}, "add": True}
    with start(shop, policy=None) as client:
        assert ok(client.put("/items", json=change))["unknown"] == ["novel"]
        ok(client.post("/events", json={"user": "u002", "item": "novel"}))
        assert items(client.get("/recommend?user=u001&where=tags=red")) == ["novel"]


def test_a_mistake_is_refused_and_stores_nothing(start, shop, model):
    with start(shop, policy=None) as client:
        replies = [
            stock(client, "i001", instok=False),
            stock(client, "i001", price=1, in_stock="maybe"),
            stock(client, "i001", price={"a": 1}),
            stock(client, "i001"),
            client.get("/recommend?user=u001&where=colour=red"),
            client.get("/recommend?user=u001&where=shelf=z"),
            client.get("/similar?item=i001&max_per=shelf=0"),
            client.post("/recommend", json={"user": 1, "where": {"price": {"~": 1}}}),
        ]
        untyped = client.put("/items", content="{}", headers={"content-type": "text/plain"})
        [line] = ok(client.get("/recommend?user=new&allow=i001&show=price"))["items"]

    assert [reply.status_code for reply in [*replies, untyped]] == [422] * 8 + [415]
    assert line["attributes"] == {"price": 1.5}


@pytest.mark.parametrize("rule", [{"where": "colour=red"}, {"where": "shelf=z"}, {"deny": ["z"]}])
def test_a_mistaken_standing_rule_stops_the_start(shop, model, rule):
    with pytest.raises(lc.LacunarError, match=r"'colour'|'z'"):
        create_app(shop, policy=None, rules=lc.Rules.of(**rule))


def test_a_fresh_export_cannot_leave_only_the_logged_attributes(start, shop, model, command):
    log = shop.with_suffix(".events.db")
    purchases()[:-3].to_csv("fresh.csv", index=False)
    with start(shop, policy=None, rules=IN_STOCK) as client:
        ok(stock(client, "i004", in_stock=True))
        words = "fit", "fresh.csv", "--events", log, "--model", "popular", "-o", shop
        assert "Kept the attributes of 40 items" in command(*words).err
        eventually(lambda: ok(client.get("/health"))["model"] == "popular")
        listed = items(client.get("/recommend?user=new&n=40"))

        lc.fit_with_events(lc.BuyAgain(), log, purchases()).save(shop)
        eventually(lambda: "have 'in_stock'" in str(ok(client.get("/health"))["problems"]))
        assert items(client.get("/recommend?user=new&n=40")) == listed

    assert set(listed) == {"i004", *(item for item, own in ITEMS.items() if own["in_stock"])}


def test_new_items_and_new_titles_are_shown_found_and_kept_by_a_fit(start, shop):
    def titles(client, query):
        return [line["title"] for line in ok(client.get(f"/items?q={query}"))["items"]]

    lc.load(shop).set_items({item: {"title": f"Tea {item}"} for item in ITEMS}).save(shop)
    with start(shop, policy=None) as client:
        assert titles(client, "gold") == []
        ok(stock(client, "i001", title="Assam Gold"))
        ok(stock(client, "N1", title="Golden mug"))
        assert titles(client, "gold") == ["Assam Gold"]
        ok(client.post("/events", json={"user": "ann", "item": "N1"}))
        assert titles(client, "gold") == ["Assam Gold", "Golden mug"]
        assert (titles(client, "n1"), titles(client, "i002")) == (["Golden mug"], ["Tea i002"])
        assert items(client.get("/recommend?user=new&allow=Assam Gold")) == ["i001"]

    refitted = lc.fit_with_events(lc.Popular(), shop.with_suffix(".events.db"), purchases())
    assert refitted.recommend("new", allow=["N1"])["title"].tolist() == ["Golden mug"]


def test_a_model_that_the_standing_rules_cannot_judge_is_not_swapped_in(start, shop, model):
    with start(shop, policy=None, rules=IN_STOCK) as client:
        model.set_items(None).save(shop)
        eventually(lambda: "not taken" in str(ok(client.get("/health"))["problems"]))
        assert all(ITEMS[i]["in_stock"] for i in items(client.get("/recommend?user=u001")))
