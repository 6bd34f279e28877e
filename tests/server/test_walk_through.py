"""docs/shop.md runs in a shell as it stands, except for its port."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from serving import files_that_hold

import lacunar

DOCS = Path(__file__).parents[2] / "docs"


def run(script, folder, programs):
    programs.mkdir()
    for name, words in ("python", ""), ("lacunar", "-m lacunar"):
        (programs / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {words} "$@"\n')
        (programs / name).chmod(0o700)
    variables = os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(Path(lacunar.__file__).parent.parent),
        "no_proxy": "127.0.0.1",
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = ["bash", "-e", "-c", f"trap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n{script}"]
    with subprocess.Popen(command, cwd=folder, env=variables, process_group=0, **pipes) as shell:
        try:
            printed, said = shell.communicate(timeout=600)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert (shell.returncode, "Traceback" in said, "Warning" in said) == (0, False, False), said
    return printed.splitlines()


@pytest.mark.skipif(not (shutil.which("curl") and hasattr(os, "fork")), reason="it needs curl")
def test_from_an_export_to_a_deleted_customer(tmp_path):
    blocks = re.findall(r"^```bash\n(.*?)^```", (DOCS / "shop.md").read_text(), re.M | re.S)
    with socket.create_server(("127.0.0.1", 0)) as free:
        script = "".join(blocks).replace("8000", str(free.getsockname()[1]))
    printed = run(
        script, shop := shutil.copytree(DOCS / "shop", tmp_path / "shop"), tmp_path / "bin"
    )
    replies = [json.loads(line) for line in printed if line.startswith("{")]
    _, first, jams, events, stock, newcomer, history, deletion = replies

    products = pd.read_csv(shop / "products.csv", index_col="sku")
    offered = set(products.query("in_stock == 'yes'").index) - {"POST"}
    lists = pd.read_csv(shop / "lists.csv").join(products["category"], on="item")
    assert set(lists["item"]) <= offered - {"T-02"}
    assert set(lists.groupby("user").size()) == {5}
    assert lists.groupby(["user", "category"]).size().max() == 2
    assert len({line["item"] for line in first["items"]} & offered) == 5
    assert len({line["item"] for line in newcomer["items"]} & offered - {"T-01", "T-02"}) == 5
    assert [products["category"][line["item"]] for line in jams["items"]] == ["jam"] * 2
    assert (events["stored"], stock["stored"], history["history"][0]["item"]) == (2, 1, "C-02")
    assert deletion == {"known": True, "events": 1, "choices": 0}
    assert printed[-1] == "./orders.csv"
    assert files_that_hold("cust-1042", shop) == ["orders.csv"]
    assert files_that_hold("cust-2001", shop) == ["lists.csv", "shop.events.db", "shop.lacunar"]
