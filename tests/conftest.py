import gc
import io
import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from lacunar.cli.app import main

ROOT = Path(__file__).parent.parent
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# The libraries and the compiler make millions of lasting objects, which each collection would walk.
gc.set_threshold(100_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,  # The first example pays for compiling.
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever modules are loaded, which differs between workers
# and from run to run. It has no setting to stop that.
providers._get_local_constants = lambda: providers._local_constants


def pytest_collection_modifyitems(items):
    for item in items:
        if "data" in getattr(item, "fixturenames", ()):
            item.add_marker("real_data")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, which may not be redistributed."""
    folder = Path(os.getenv("LACUNAR_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip("the real data sets are absent: point LACUNAR_DATA at their folder")
    return folder


@pytest.fixture(scope="session")
def reference():
    """Load one file of outside results by name."""
    return lambda name: json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield (browser := playwright.chromium.launch(executable_path=program, args=QUIET))
        browser.close()


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def frame(self):
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Run `lacunar` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: Outcome(main([str(word) for word in words]), *capfd.readouterr())
