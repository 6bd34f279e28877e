import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lacunar

CALLER = """
from lacunar.compute.kernel import kernel
from lacunar.compute.callee import number

@kernel
def call():
    return number()
"""
CALLEE = "from lacunar.compute.kernel import kernel\n@kernel\ndef number():\n    return {}\n"
SCRIPT = (
    "from lacunar.compute.caller import call; print(call(), sum(call.stats.cache_hits.values()))"
)


def test_the_cache_is_used_until_a_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "lacunar"
    shutil.copytree(Path(lacunar.__file__).parent, package, ignore=shutil.ignore_patterns("__py*"))
    (package / "compute" / "caller.py").write_text(CALLER)

    def run(number):
        (package / "compute" / "callee.py").write_text(CALLEE.format(number))
        variables = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=variables).split()

    assert [run(1), run(1), run(22)] == [[b"1", b"0"], [b"1", b"1"], [b"22", b"0"]]


DOUBLE = "from lacunar.compute.kernel import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"
# A limit on the size of files stands in for a full disk.
FULL = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}));"


@pytest.fixture
def double(tmp_path):
    """Run a kernel in a new process, and return its result and its number of cache hits."""
    (tmp_path / "sample.py").write_text(DOUBLE)
    path = os.pathsep.join([str(Path(lacunar.__file__).parents[1]), str(tmp_path)])
    variables = os.environ | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(x, first=""):
        script = f"from sample import double as f; {first}print(f({x}), len(f.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)

    return run


@pytest.mark.parametrize(("suffix", "share"), [("nbi", 0), ("nbi", 0.5), ("nbc", 0), ("nbc", 0.5)])
def test_a_damaged_cache_is_compiled_again_and_mended(double, tmp_path, suffix, share):
    double(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(path, int(share * path.stat().st_size))

    assert [double(1), double(1)] == ["2 0\n", "2 1\n"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs ulimit")
def test_a_full_disk_is_no_error_and_leaves_no_wrong_code(double, tmp_path):
    assert double(1, FULL.format(0)) == "2 0\n"
    double(1)
    next(tmp_path.rglob("*.nbi")).unlink()

    assert double(0.25, FULL.format(3000)) == "0.5 0\n"  # Room for the index, but not the code.
    assert double(0.25) == "0.5 0\n"


def test_code_that_was_saved_under_other_types_is_not_run(double, tmp_path):
    double(1), double(0.25)
    whole, fraction = sorted(tmp_path.rglob("*.nbc"))
    fraction.write_bytes(whole.read_bytes())

    assert double(0.25) == "0.5 0\n"
