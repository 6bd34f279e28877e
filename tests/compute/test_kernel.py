import os
import shutil
import subprocess
import sys
from pathlib import Path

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
