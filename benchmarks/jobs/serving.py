"""The server under load, on loopback: workers, rules, memory, and waiting behind slow requests."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.environments import MissingInputError
from benchmarks.harness import job, print_heading, print_line

SECONDS, CONNECTIONS, N_USERS = int(os.getenv("LOAD_SECONDS", "10")), 8, 6040

# The server stores plain lists. One with an option is worked out each time.
LISTS = {
    "stored": "",
    "computed": "&keep_seen=true",
    "with rules": "&keep_seen=true&where=in_stock=true&max_per=genre=2",
}

# Each request is for a random user, and a reply that is not a full list is a fault.
LOAD = """
local faults, options = 0, ""
function init(arguments) options = arguments[1] or "" end
function setup(own) thread = own end
function request() return wrk.format("GET", "/recommend?user=" .. math.random(6040) .. options) end
function response(status, _, body)
  if status ~= 200 or not body:find('"rank":10', 1, true) then faults = faults + 1 end
  n_faults = faults
end
function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"lists": %d, "seconds": %f, "median": %d, "p99": %d, "faults": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(50), latency:percentile(99),
    thread:get("n_faults") + errors.connect + errors.read + errors.write + errors.timeout))
end
"""


class Server:
    """`lacunar serve`, with any workers."""

    def __init__(self, pid, port):
        import psutil

        self.parent, self.port = psutil.Process(pid), port

    def processes(self):
        return [self.parent, *self.parent.children()]

    def processor_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())

    def megabytes(self):
        """The proportional set size counts each shared page once."""
        return f"{sum(process.memory_full_info().pss for process in self.processes()) / 1e6:.0f}"

    def ask(self, method, path, body=None):
        """Return the seconds that a request took, on a new connection, and its reply."""
        began = time.perf_counter()
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, {"content-type": "application/json"})
            content = (reply := connection.getresponse()).read()
        if reply.status != 200:
            raise SystemExit(f"{method} {path} failed: {content[:300]}")
        return time.perf_counter() - began, content


@contextmanager
def serving(model, n_workers):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--port", "0", "--log", f"{folder}/events.db", "--workers", str(n_workers)]
        command = [sys.executable, "-m", "lacunar", "serve", model, *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                ports = (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in process.stderr)
                yield Server(process.pid, int(next(filter(None, ports))[1]))
            finally:
                process.terminate()


def fitted_models(folder):
    """Yield the name and file of each model. A fifth of the films are out of stock."""
    import lacunar as lc
    from lacunar.estimator.persistence.registry import find_class
    from lacunar.estimator.recommender import Recommender

    films = tables.real("ml-1m/movies.dat")
    table = lc.read(tables.real("ml-1m/ratings.dat.gz"), titles=films)
    lines = [line.split("::") for line in Path(films).read_text("latin-1").splitlines()]
    items = {
        film: {"genre": genres.split("|")[0], "in_stock": int(film) % 5 > 0}
        for film, _, genres in lines
    }
    for name in os.getenv("MODELS", "auto implicit-als").split():
        model = (
            lc.load(name) if Path(name).is_file() else find_class(name, Recommender)().fit(table)
        )
        model.set_items(items).save(path := Path(folder) / "model.lacunar")
        yield name, path


@job("server")
def server_load():
    """Lists of 10 for random users of MovieLens 1M, from wrk on loopback with 8 connections."""
    if not shutil.which("wrk"):
        raise MissingInputError("wrk is not installed.")
    rates, memory, waits = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder) / "load.lua").write_text(LOAD)
        for name, model in fitted_models(folder):
            for n_workers in 1, 2:
                with serving(model, n_workers) as server:
                    for kind, options in LISTS.items():
                        rates.append((name, n_workers, kind, *under_load(server, script, options)))
                    sizes = [server.megabytes()]
                    swap(server, model, n_workers)
                    under_load(server, script, LISTS["computed"])
                    sizes.append(server.megabytes())
                    waits += [(name, n_workers, *line) for line in behind_slow_requests(server)]
                    memory.append((name, n_workers, *sizes, server.megabytes()))
    for heading, lines in (
        (["Lists", "A second", "Processor ms each", "Median ms", "99th percentile ms"], rates),
        (["MB", "After a swap", "After the slow requests"], memory),
        (["Slow request", "Its seconds", "Others' median ms", "Their longest ms"], waits),
    ):
        print_heading("Model", "Workers", *heading)
        for line in lines:
            print_line(*map(str, line))
        print()


def under_load(server, script, options):
    """Return the rate, the server's processor time for a list, and two quantiles of latency."""
    address, before = f"http://127.0.0.1:{server.port}", server.processor_seconds()
    load = ["-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", script, address, "--", options]
    printed = subprocess.check_output(["wrk", *load], timeout=SECONDS + 30)
    result, spent = json.loads(printed.splitlines()[-1]), server.processor_seconds() - before
    if result["faults"]:
        raise SystemExit(f"The rate does not count: {result['faults']:,} requests failed.")
    return (
        f"{result['lists'] / result['seconds']:,.0f}",
        f"{1000 * spent / result['lists']:.2f}",
        *(f"{result[key] / 1000:.1f}" for key in ("median", "p99")),
    )


def swap(server, model, n_workers):
    """Have the model's file loaded again, and wait until any old workers have gone."""

    def loaded_at():
        return json.loads(server.ask("GET", "/health")[1])["loaded_at"]

    before = loaded_at()
    model.touch()
    while loaded_at() == before or len(server.parent.children()) > n_workers:
        time.sleep(0.2)


def behind_slow_requests(server):
    """Yield how long lists wait, for users whom a slow request does not name."""
    users = np.random.default_rng(0).integers(2, N_USERS, 100_000).tolist()
    pairs = [{"user": user, "item": 1 + k % 3000} for k, user in enumerate(users)]
    events = [{"user": user, "item": f"new-{k}", "value": 5} for k, user in enumerate(users[:1000])]
    for name, method, path, body in (
        ("100,000 pairs", "POST", "/predict", {"pairs": pairs}),
        ("1,000 events with new items", "POST", "/events", events),
        ("A deletion", "DELETE", f"/users/{users[0]}", None),
    ):
        with ThreadPoolExecutor(1) as thread:
            slow, waits = thread.submit(server.ask, method, path, body and json.dumps(body)), []
            while not (waits and slow.done()):
                waits.append(server.ask("GET", f"/recommend?user=1{LISTS['computed']}")[0])
                time.sleep(0.01)
        median, longest = 1000 * np.quantile(waits, [0.5, 1])
        yield name, f"{slow.result()[0]:.2f}", f"{median:.1f}", f"{longest:.0f}"
