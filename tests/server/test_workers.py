"""`lacunar serve --workers 2` as real processes."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import psutil
import pytest
from serving import eventually, files_that_hold, metrics, ok, serving

import lacunar as lc

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="workers are forked")

OPTIONS = "--workers", "2", "--arm", "a", "--arm", "b"
ITEMS = ["i001", "i002", "i003"]


def workers(server):
    """Wait until there are two, and none that has ended or is retiring."""
    parent, found = psutil.Process(server.process.pid), []

    def are_two():
        found[:] = parent.children()
        return len(found) == 2 and all(map(is_running, found))

    eventually(are_two)
    return found


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def connect(server):
    return httpx2.Client(base_url=server.url, timeout=60, trust_env=False)


@contextmanager
def a_client_of_each(server):
    with ExitStack() as stack:
        clients = {}

        def has_both():
            client = connect(server)
            if clients.setdefault(ok(client.get("/health"))["worker"], client) is client:
                stack.callback(client.close)
            else:
                client.close()
            return len(clients) == 2

        workers(server), eventually(has_both)
        yield list(clients.values())


def listed(client, user):
    return [line["item"] for line in ok(client.get(f"/recommend?user={user}"))["items"]]


class Shopper:
    """Buys and clicks, and sends again whatever got no answer."""

    def __init__(self, user):
        self.user, self.n_rounds, self.is_done = user, 0, False

    def run(self, server):
        with connect(server) as client:
            while not self.is_done:
                name = f"{self.user}/{self.n_rounds}"
                events = [{"id": f"{name}/{i}", "user": self.user, "item": i} for i in ITEMS]
                self.send(client, "POST", "/events", events)
                self.send(client, "POST", "/bandit/choose", {"id": name})
                self.send(client, "POST", "/bandit/reward", {"id": name, "reward": 1})
                self.n_rounds += 1
                lines = self.send(client, "GET", f"/users/{self.user}")["history"]
                assert [line["value"] for line in lines] == [self.n_rounds] * len(ITEMS)

    def send(self, client, method, route, body=None):
        for _ in range(25):
            try:
                return ok(client.request(method, route, json=body))
            except httpx2.TransportError as error:
                fault = error
        raise fault


def test_twenty_sigkills_under_writes_lose_and_double_nothing(shop):
    shoppers, log = [Shopper(f"writer-{k}") for k in range(2)], shop.with_suffix(".events.db")
    with serving(shop, *OPTIONS) as server, ThreadPoolExecutor(len(shoppers)) as pool:
        runs = [pool.submit(shopper.run, server) for shopper in shoppers]

        def n_rounds():
            return sum(shopper.n_rounds for shopper in shoppers)

        try:
            for victim in random.Random(0).choices([0, 1], k=20):
                before = n_rounds()
                eventually(lambda n=before: n_rounds() > n or any(run.done() for run in runs))
                (process := workers(server)[victim]).kill()
                eventually(lambda p=process: not is_running(p))
        finally:
            for shopper in shoppers:
                shopper.is_done = True
        [run.result() for run in runs]
        last = workers(server)
        with connect(server) as client:
            assert metrics(client)["lacunar_workers_replaced_total"] == 20
        server.process.terminate()
        assert server.process.wait(30) == 0

    assert not any(map(is_running, last))
    counts = lc.fit_with_events(lc.Popular(), log).table_.to_frame().groupby("row")["value"]
    assert [counts.get_group(s.user).tolist() for s in shoppers] == [
        [s.n_rounds] * len(ITEMS) for s in shoppers
    ]
    assert lc.read_log(log).rewards.tolist() == [1] * n_rounds()


def test_what_one_worker_acknowledges_the_other_serves_at_once(shop, tmp_path):
    model, log = lc.load(shop), shop.with_suffix(".events.db")
    model.set_items({item: {"in_stock": True} for item in model.table_.columns}).save(shop)
    with serving(shop, *OPTIONS, "--where", "in_stock=true") as server:
        with a_client_of_each(server) as clients:
            for one, other in [clients, clients[::-1]] * 3:
                bought, gone, *_ = listed(other, "u001")
                ok(one.post("/events", json={"user": "u001", "item": bought}))
                assert bought not in listed(other, "u001")
                ok(one.put("/items", json={"item": gone, "attributes": {"in_stock": False}}))
                assert gone not in listed(other, "u001")
            assert listed(one, "u001") == listed(other, "u001")

            many = [{"user": f"new-{k}", "item": f"novelty-{k}"} for k in range(50)]
            ok(one.post("/events", json=many))
            assert ok(other.get("/users/new-49"))["history"][0]["item"] == "novelty-49"

            for arm, reward in [("a", 0), ("b", 1)] * 10:
                choice = ok(one.post("/bandit/choose", json={"allow": [arm]}))
                ok(one.post("/bandit/reward", json={"id": choice["id"], "reward": reward}))
            choice = ok(other.post("/bandit/choose"))
            assert (choice["arm"], choice["probability"] > 0.99) == ("b", True)

            ok(one.delete("/users/u001"))
            assert other.get("/users/u001").status_code == 404
            name = "lacunar_requests_total", "PUT", "/items", "200"
            assert [metrics(client)[name] for client in clients] == [6, 6]

        # A swap brings new workers, and drops no request of a client that stays connected.
        old, refitted = workers(server), lc.fit_with_events(lc.Popular(), log, model)
        with connect(server) as client:
            refitted.save(shop)
            eventually(lambda: ok(client.get("/health"))["model"] == "popular")
            eventually(lambda: not any(map(is_running, old)))
            assert gone not in listed(client, "u002")
            shop.write_bytes(b"no model")
            eventually(lambda: ok(client.get("/health"))["status"] == "degraded")
            ok(client.get("/ready"))
        last = workers(server)
        for process in *last, server.process:  # As a terminal does.
            process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 130

    assert not any(map(is_running, last))
    assert [path.name for path in tmp_path.glob("*.db*")] == [log.name]
    assert files_that_hold("u001", tmp_path) == []


def test_workers_are_renewed_in_time_only_once_they_have_stopped_sharing(shop, tmp_path):
    (tmp_path / "hurry.py").write_text("import lacunar.server.workers as w; w.RENEW_SECONDS = 0.1")
    path = os.pathsep.join([str(Path(lc.__file__).parents[1]), str(tmp_path)])
    with (
        serving(shop, *OPTIONS, PYTHONPATH=path, LACUNAR_PLUGINS="hurry") as server,
        connect(server) as client,
    ):
        first = workers(server)
        time.sleep(1)
        assert workers(server) == first

        ok(client.post("/events", json={"user": "newcomer", "item": "novelty"}))
        eventually(lambda: ok(client.get("/ready")) and not any(map(is_running, first)))

        assert ok(client.get("/users/newcomer"))["history"][0]["item"] == "novelty"
        assert metrics(client)["lacunar_workers_replaced_total"] == 0


def test_workers_do_not_outlive_their_parent(shop):
    with serving(shop, *OPTIONS) as server:
        orphans = workers(server)
        server.process.kill()
        eventually(lambda: not any(map(is_running, orphans)))
