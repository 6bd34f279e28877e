"""A real server for the tests, in a process of its own on a free loopback port."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import lacunar


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"It did not happen within {seconds} seconds."
        time.sleep(0.02)


def metrics(client):
    """Each sample of /metrics, by its name and any labels' values."""
    from prometheus_client.parser import text_string_to_metric_families

    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return {(s.name, *s.labels.values()) if s.labels else s.name: s.value for s in samples}


def files_that_hold(text, folder):
    """Another process reads them, since closing a log's file would drop this one's locks on it."""
    command = ["grep", "-rlaF", "--", text, "."]
    found = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert found.returncode in (0, 1), found.stderr
    return sorted(name.removeprefix("./") for name in found.stdout.splitlines())


class Server(NamedTuple):
    url: str
    process: subprocess.Popen


@contextmanager
def serving(model, *options, **variables):
    command = [sys.executable, "-m", "lacunar", "serve", model, "--port", "0", *options]
    variables = os.environ | {"PYTHONPATH": str(Path(lacunar.__file__).parent.parent)} | variables
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables) as process:
        try:
            said = ""
            while not (found := re.search(r"http://127\.0\.0\.1:\d+", said)):
                line = process.stderr.readline()
                assert line, f"The server did not start: {said}"
                said += line
            yield Server(found[0], process)
        finally:
            process.terminate()
            said = process.stderr.read()
    assert "Traceback" not in said, said


def timed_lines(model):
    """The user, item, value and time of every line in a model's histories."""
    table = model.table_
    rows, columns, values, times = table.cells.lines()
    users, items = table.rows.take(rows).tolist(), table.columns.take(columns).tolist()
    return sorted(zip(users, items, values.tolist(), times.tolist(), strict=True))
