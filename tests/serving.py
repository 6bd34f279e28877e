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
