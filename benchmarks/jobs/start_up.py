"""How long the command takes before it can do anything."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import tables
from benchmarks.environments import ROOT
from benchmarks.harness import job


def seconds(*arguments, **variables):
    """Time one run of the command."""
    command = [Path(sys.executable).with_name("lacunar"), *arguments]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
    return time.perf_counter() - start


@job("start-up")
def start_up():
    """Whole commands on ml-latest-small, interpreter included."""
    compileall.compile_dir(ROOT / "src", quiet=1)  # As pip does. An editable install may lack it.
    ratings = tables.real("ml-latest-small/ratings.csv")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.lacunar"
        first = seconds("recommend", ratings, "--user", "1", NUMBA_CACHE_DIR=folder)
        seconds("fit", ratings, "-o", model)
        large = tables.real("ml-1m/ratings.dat.gz")
        commands = {
            "--help": ["--help"],
            "recommend MODEL --user 1": ["recommend", model, "--user", "1"],
            "recommend DATA --user 1": ["recommend", ratings, "--user", "1"],
            "recommend ML-1M --user 1": ["recommend", large, "--user", "1"],
        }
        print("| Command | Seconds |\n| --- | --- |")
        for name, arguments in commands.items():
            times = [seconds(*arguments) for _ in range(1 if "ML-1M" in name else 5)]
            print(f"| `lacunar {name}` | {median(times):.2f} |")
        print(f"| The first run on DATA, which compiles | {first:.1f} |")
