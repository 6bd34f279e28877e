"""Metrics, probes and the access log, and that slow requests hold up no others."""

import asyncio
import gc
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from serving import eventually, metrics, ok
from starlette.testclient import TestClient

import lacunar as lc
from lacunar.online.log import policy_replay
from lacunar.online.log.forgetting import forget_in_log
from lacunar.online.log.log_replay import LiveModel
from lacunar.server import create_app, pacing
from lacunar.server.loaded_model import LoadedModel

SECRET = "a-secret-id"


def test_metrics_and_the_access_log_count_requests_and_hold_no_id(start, shop, tmp_path):
    with start(shop, policy=None, access_log=(path := tmp_path / "access.log")) as client:
        ok(client.post("/events", json={"user": SECRET, "item": "i001"}))
        for route in "/recommend?user={}", "/users/{}", "/users/{}/x", "/{}":
            client.get(route.format(SECRET))
        client.request(SECRET.upper(), "/recommend")
        client.get("/users/1", headers={"origin": "https://other.example"})
        text, samples = client.get("/metrics").text, metrics(client)
    lines = [json.loads(line) for line in path.read_text().splitlines()]

    expected = [
        ("POST", "/events", 200),
        ("GET", "/recommend", 200),
        ("GET", "/users/{id}", 200),
        ("GET", "/users/{id}", 404),
        ("other", "other", 404),
        ("other", "other", 405),
        ("GET", "/users/{id}", 403),
    ]
    assert [(line["method"], line["route"], line["status"]) for line in lines[:-2]] == expected
    assert [samples["lacunar_requests_total", m, r, str(s)] for m, r, s in expected] == [1] * 7
    seconds = sum(line["seconds"] for line in lines if line["route"] == "/users/{id}")
    own = "GET", "/users/{id}"
    assert samples["lacunar_request_duration_seconds_count", *own] == 3
    assert samples["lacunar_request_duration_seconds_sum", *own] == pytest.approx(seconds, abs=1e-5)
    assert samples["lacunar_log_entries_total", "events"] == samples["lacunar_unfitted_events"] == 1
    assert SECRET not in (text + path.read_text()).lower()


def test_a_server_without_its_log_is_live_and_not_ready(start, shop):
    def statuses():
        return [client.get(route).status_code for route in ("/live", "/ready")]

    with start(shop, policy=None) as client:
        assert statuses() == [200, 200]
        moved = (log := shop.with_suffix(".events.db")).rename(shop.with_name("moved.db"))
        assert (statuses(), metrics(client)["lacunar_problem", "path"]) == ([200, 503], 1)
        moved.rename(log)
        assert statuses() == [200, 200]


def test_every_route_but_the_page_needs_the_token(start, shop):
    with start(shop, policy=None, token=(token := "a-token-for-the-tests")) as client:
        schema = ok(client.get("/openapi.json", headers={"authorization": f"Bearer {token}"}))
        routes = [(method, path) for path, own in schema["paths"].items() for method in own]
        assert {client.request(*route).status_code for route in routes} == {401}
    assert {("delete", "/users/{id}"), ("put", "/items"), ("get", "/metrics")} < set(routes)


def test_only_their_own_users_wait_for_many_new_items_or_a_deletion(start, shop, monkeypatch):
    has_begun, may_end, twin = threading.Event(), threading.Event(), LiveModel.twin
    monkeypatch.setattr(
        LiveModel, "twin", lambda s: has_begun.set() or (may_end.wait(60) and twin(s))
    )
    events = [{"user": f"u{k:03}", "item": f"new-{k}"} for k in range(2, 60)]
    with start(shop, policy=None) as client, ThreadPoolExecutor(4) as pool:
        try:
            posted = pool.submit(client.post, "/events", json=events)
            assert has_begun.wait(60)
            own = pool.submit(client.get, "/users/u002?n=100")
            ok(client.get("/recommend?user=u001")), ok(client.get("/similar?item=i001"))
            ok(client.post("/events", json={"user": "u001", "item": "new-2"}))
            forget_in_log(shop.with_suffix(".events.db"), "u070")
            gone = [pool.submit(client.get, route) for route in ("/users/u070", "/users?n=999")]
            ok(client.get("/recommend?user=u071"))
            assert (metrics(client)["lacunar_waiting_events"], own.done()) == (59, False)
        finally:
            may_end.set()
        assert ok(posted.result())["stored"] == len(events)
        assert "new-2" in own.result().text
        assert (gone[0].result().status_code, "u070" in gone[1].result().text) == (404, False)
        live = ok(client.get("/recommend?user=u001&n=200"))
    with start(shop, policy=None) as client:
        assert ok(client.get("/recommend?user=u001&n=200")) == live


def test_many_pairs_are_scored_in_parts_with_others_between(client, films, monkeypatch):
    random, predict, turns = np.random.default_rng(0), LoadedModel.predict, []
    users, items = random.integers(0, 90, 5000), random.integers(0, 45, 5000)
    users, items = [f"u{k:03}" for k in users], [f"i{k:03}" for k in items]
    pairs = [{"user": user, "item": item} for user, item in zip(users, items, strict=True)]

    def noting(*arguments):
        turns.append(None)
        asyncio.get_running_loop().call_soon(turns.append, "another request")
        return predict(*arguments)

    monkeypatch.setattr(LoadedModel, "predict", noting)
    monkeypatch.setattr(pacing, "WORK_SECONDS", -1)
    lines = ok(client.post("/predict", json={"pairs": pairs}))["predictions"]

    assert [line["prediction"] for line in lines] == pytest.approx(films.predict(users, items))
    assert turns[:10] == [None, "another request"] * 5
    refused = client.post("/predict", json={"pairs": [*pairs, {"user": 1}]})
    assert refused.json() == {"error": "body.pairs.5000.item: Field required."}


@pytest.mark.parametrize("cls", [lc.Thompson, lc.Exp3, lc.LinThompson])
def test_a_start_takes_the_bandit_up_from_a_checkpoint(start, path, cls, monkeypatch):
    def play(client, numbers):
        for k in numbers:
            visitor = {"visitor": f"v{k % 4}"} if k % 2 else {}
            ok(client.post("/bandit/choose", json={"id": k, "context": [1, k % 3], **visitor}))
            ok(client.get("/health"))  # The window closes, so that any reward is a late one.
            if k >= 8 and k % 3:
                ok(client.post("/bandit/reward", json={"id": k - 8, "reward": 1}))

    learned, learn = [], lc.Policy.learn
    monkeypatch.setattr(lc.Policy, "learn", lambda *a, **k: learned.append(1) or learn(*a, **k))
    monkeypatch.setattr(policy_replay, "STEPS_A_CHECKPOINT", 10)
    unbroken, first, second = (cls(["a", "b"], discount=0.9) for _ in range(3))
    with start(path, policy=unbroken, log=path.with_name("one.db"), reward_window=1e-9) as client:
        play(client, range(40))
    with start(path, policy=first, reward_window=1e-9) as client:
        play(client, range(30))
    learned.clear()
    with start(path, policy=second, reward_window=1e-9) as client:
        assert len(learned) < 10 < second.n_rewards_
        play(client, range(30, 40))

    assert second.probabilities([1, 1]) == unbroken.probabilities([1, 1])
    np.testing.assert_array_equal(second.moments_, unbroken.moments_)


def test_a_model_that_a_copy_has_replaced_is_freed_with_no_collection(shop):
    app = create_app(shop, policy=None)
    gc.disable()
    try:
        with TestClient(app, "http://localhost") as client:
            for user in "u001", "u002":
                before = weakref.ref(app.service.loaded.model)
                ok(client.delete(f"/users/{user}"))
                eventually(lambda old=before: old() is None, 10)
    finally:
        gc.enable()


def test_workers_make_other_random_draws(path):
    arms = []
    for number in 0, 1:
        service = create_app(path, policy=(policy := lc.Thompson(list("abcdef")))).service
        service.disconnect(), service.become_worker(number, 2), service.disconnect()
        arms.append([policy.choose().arm for _ in range(20)])

    assert arms[0] != arms[1]
