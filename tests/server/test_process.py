"""`lacunar serve` as a real process. Set LACUNAR_THOROUGH=1 for the long versions."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from serving import serving

import lacunar as lc
from lacunar.online.log.event_log import EventLog

IS_THOROUGH = bool(os.getenv("LACUNAR_THOROUGH"))
USERS = [f"writer-{k}" for k in range(4)]
ITEMS = ["i001", "i002", "i003"]


class Shopper:
    """Buys and clicks until the server dies, and after the restart retries what had no answer."""

    def __init__(self, user):
        self.user, self.acknowledged, self.choices = user, 0, {}

    def events(self, number):
        return [{"id": f"{self.user}/{number}/{i}", "user": self.user, "item": i} for i in ITEMS]

    def run(self, url, n_rounds):
        with httpx2.Client(base_url=url, timeout=30, trust_env=False) as client:
            for _ in range(n_rounds):
                name = f"{self.user}/{self.acknowledged}"
                try:
                    client.post("/events", json=self.events(self.acknowledged)).raise_for_status()
                    choice = client.post("/bandit/choose", json={"id": name}).raise_for_status()
                    assert self.choices.setdefault(name, choice.json()) == choice.json()
                    client.post("/bandit/reward", json={"id": name, "reward": 1}).raise_for_status()
                except httpx2.TransportError:
                    return
                self.acknowledged += 1


def test_sigkill_loses_no_acknowledged_event_and_counts_none_twice(shop):
    shoppers, log = list(map(Shopper, USERS)), shop.with_suffix(".events.db")
    arms = "--arm", "a", "--arm", "b"
    for kill in range(20 if IS_THOROUGH else 2):
        with serving(shop, *arms) as server, ThreadPoolExecutor(len(shoppers)) as pool:
            target = sum(shopper.acknowledged for shopper in shoppers) + 10 + 3 * kill
            runs = [pool.submit(shopper.run, server.url, 1000) for shopper in shoppers]
            while sum(s.acknowledged for s in shoppers) < target and not any(
                r.done() for r in runs
            ):
                time.sleep(0.003)
            server.process.send_signal(signal.SIGKILL)
            [run.result() for run in runs]
        with EventLog(log) as opened:
            ids = {event.id for _, event in opened.events()}
            rewarded = {entry.choice.id for entry in opened.rewards()}
        for shopper in shoppers:
            for number in range(shopper.acknowledged):
                assert {event["id"] for event in shopper.events(number)} <= ids
                assert f"{shopper.user}/{number}" in rewarded
        if kill % 3 == 1:
            lc.fit_with_events((model := lc.load(shop)).clone(), log, model).save(shop)

    with serving(shop, *arms) as server:
        for shopper in shoppers:
            shopper.run(server.url, 1)
        asked = f"{server.url}/recommend"
        served = [httpx2.get(asked, params={"user": u}, trust_env=False).json() for u in USERS]
    model = lc.load(shop)
    for shopper, reply in zip(shoppers, served, strict=True):
        expected = model.list_for(history=dict.fromkeys(ITEMS, shopper.acknowledged))
        assert [e["score"] for e in reply["items"]] == pytest.approx(
            [e["score"] for e in expected], abs=2e-5
        )
    counts = lc.fit_with_events(lc.Popular(), log, model).table_.to_frame().groupby("row")["value"]
    assert [counts.get_group(s.user).tolist() for s in shoppers] == [
        [s.acknowledged] * 3 for s in shoppers
    ]
    assert len(lc.read_log(log)) == sum(shopper.acknowledged for shopper in shoppers)


def test_swaps_drop_no_request_and_ctrl_c_leaves_one_file(shop):
    shopper, log = Shopper("ann"), shop.with_suffix(".events.db")
    with serving(shop, "--arm", "a") as server, httpx2.Client(trust_env=False) as client:
        load_times = set()
        for n_bought in range(1, 2000):  # noqa: B007
            shopper.run(server.url, 1)
            client.get(f"{server.url}/recommend?user=ann").raise_for_status()
            before = len(load_times)
            load_times.add(client.get(f"{server.url}/health").json()["loaded_at"])
            if len(load_times) == 4:
                break
            if len(load_times) > before:
                lc.fit_with_events((model := lc.load(shop)).clone(), log, model).save(shop)
        served = client.get(f"{server.url}/recommend?user=ann").json()["items"][0]
        server.process.send_signal(signal.SIGINT)
        status = server.process.wait(30)
    expected = lc.load(shop).list_for(history=dict.fromkeys(ITEMS, n_bought))[0]

    assert (len(load_times), shopper.acknowledged) == (4, n_bought)
    assert served["score"] == pytest.approx(expected["score"], abs=2e-5)
    assert status == 130
    assert [path.name for path in shop.parent.glob("*.db*")] == [log.name]


@pytest.mark.parametrize("options", [[], ["--policy", "lin-ucb", "--arm", "a"]][: 1 + IS_THOROUGH])
def test_schemathesis_finds_no_server_error(path, options, tmp_path):
    program = Path(sys.executable).with_name("schemathesis")
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    settings = ["--checks", checks, "--seed", "0", "--max-examples", "150" if IS_THOROUGH else "5"]
    phases = [] if IS_THOROUGH else ["--phases", "fuzzing"]
    model = lc.load(path)
    model.set_items({item: {"0": k % 3} for k, item in enumerate(model.table_.columns)}).save(path)
    with serving(path, *options) as server:
        command = [program, "run", f"{server.url}/openapi.json", *settings, *phases]
        variables = os.environ | {"NO_PROXY": "127.0.0.1"}
        run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=variables)

    assert run.returncode == 0, run.stdout
