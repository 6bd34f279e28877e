"""Racing lacunar against its peers: same input, fresh processes, alternating runs."""

import copy
import json
import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.environments import ROOT, interpreter

N_THREADS = len(os.sched_getaffinity(0))
ROUNDS = int(os.getenv("ROUNDS", "3"))

Answer = dict[str, Any]


class Job(NamedTuple):
    run: Callable[[], None]
    on_request: bool


JOBS: dict[str, Job] = {}


def job(name: str, *, on_request: bool = False) -> Callable[[Callable[[], None]], Any]:
    """Register a function as a job. Its docstring is the heading."""
    return lambda run: JOBS.setdefault(name, Job(run, on_request)).run


@dataclass(frozen=True)
class Side:
    """One contestant.

    In Python, `run(*arguments)` does the untimed set-up and returns the call to time. That call
    returns its answer as a dict of arrays, or a function that makes one, untimed. In R, `run` is
    a script in `benchmarks/r/` that prints one JSON object: `seconds`, `version` and its answer.
    """

    package: str
    run: Callable[..., Callable[[], Any]] | str
    environment: str | None = None
    warm: bool = True  # Call once before timing. Slow peers that compile nothing need not.
    variables: dict[str, str] = field(default_factory=dict)


class Run(NamedTuple):
    seconds: float
    peak: int
    added: int | None
    answer: Answer


def fresh(table: Any) -> Any:
    """Return a table without what an earlier fit cached on it, such as its transpose."""
    return replace(table, cells=copy.copy(table.cells))


def run_once(side: Side, arguments: Sequence[object]) -> Run:
    """Time one side in a fresh process."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "answer.npz"
        if isinstance(side.run, str):
            start: list[object] = [ROOT / "benchmarks" / "r" / side.run]
        else:
            start = [
                "-m",
                "benchmarks.worker",
                side.run.__module__,
                side.run.__name__,
                side.warm,
                out,
            ]
        command = list(map(str, [interpreter(side.environment), *start, *arguments]))
        variables = os.environ | side.variables
        process = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT, env=variables)
        printed = process.stdout.read()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise RuntimeError(f"{side.package} failed: {' '.join(command)}")
        report = json.loads(printed.splitlines()[-1])
        answer = dict(np.load(out)) if out.exists() else report
    return Run(
        report["seconds"], report.get("peak", 1024 * usage.ru_maxrss), report.get("added"), answer
    )


def race(
    ours: Side,
    peers: Sequence[Side],
    arguments: Sequence[object],
    *,
    judge: Callable[[Answer], float],
    measure: str,
    lower_is_better: bool = True,
    slack: float = 0.0,
    rounds: int = ROUNDS,
) -> list[Run]:
    """Print each side's median time, ratio, peak memory and quality. Return our runs.

    The race fails if our `measure` is worse than a peer's by more than the share `slack`.
    """
    sides = [ours, *peers]
    runs = list(
        zip(*([run_once(side, arguments) for side in sides] for _ in range(rounds)), strict=True)
    )
    qualities = [judge(own[-1].answer) for own in runs]
    print_heading("", "Version", "Seconds", "Ratio", "Peak MB", measure)
    for side, own, quality in zip(sides, runs, qualities, strict=True):
        ratio = median(a.seconds / b.seconds for a, b in zip(own, runs[0], strict=True))
        print_line(
            side.package,
            own[-1].answer.get("version") or _version(side),
            f"{median(run.seconds for run in own):.3g}",
            f"{ratio:.1f}x",
            f"{max(run.peak for run in own) / 1e6:,.0f}",
            f"{quality:,.7g}",
        )
    for side, quality in zip(peers, qualities[1:], strict=True):
        behind = (qualities[0] - quality) * (1 if lower_is_better else -1)
        if not behind <= slack * abs(quality):
            raise SystemExit(f"The ratio does not count: {side.package} has the better {measure}.")
    return list(runs[0])


def print_heading(*names: str) -> None:
    """Start a Markdown table."""
    print_line(*names)
    print_line(*["---"] * len(names))


def print_line(*cells: object) -> None:
    """Print one line of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report_memory(run: Run, n_cells: int) -> None:
    """Print what the timed call added to the process at its peak."""
    print(f"\nIt added {run.added / 1e6:,.0f} MB, or {run.added / n_cells:.1f} bytes a cell.")


def describe_machine() -> str:
    """Name the processor and the software."""
    info = Path("/proc/cpuinfo").read_text()
    model = re.findall(r"model name\s*: (.*)", info) or [platform.machine()]
    vectors = [name for name in ("avx512f", "avx2") if name in info][:1]
    processor = " ".join([model[0], *vectors])
    return f"{N_THREADS} cores of {processor}, Python {platform.python_version()}."


def _version(side: Side) -> str:
    code = f"from importlib.metadata import version; print(version({side.package.split()[0]!r}))"
    return subprocess.check_output([interpreter(side.environment), "-c", code], text=True).strip()
