import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import lacunar

SCRIPT = """
import lacunar as lc
from lacunar.analysis.figures import interactive_map
from lacunar.report import page

assert "shipped" in lc.__file__
print(lc.__all__)
print(lc.example("colours").shape)
print(list(lc.read_texts(["the cat", "a cat"], stop_words="english").columns))
"""
REPORT = "lc.CA().fit(lc.example('colours')).report('report.html', clusters=None)"


@pytest.mark.parametrize(
    ("name", "more"), [("shipped.zip", REPORT), ("shipped.egg", "")], ids=["zip", "egg"]
)
def test_the_package_and_its_data_work_from_an_archive(tmp_path, name, more):
    package = Path(lacunar.__file__).parent
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        for path in package.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                archive.write(path, path.relative_to(package.parent))
    variables = os.environ | {"PYTHONPATH": str(tmp_path / name), "XDG_CACHE_HOME": str(tmp_path)}

    lines = subprocess.check_output(
        [sys.executable, "-c", SCRIPT + more], env=variables, cwd=tmp_path, text=True
    )

    assert lines.splitlines() == [str(lacunar.__all__), "(10, 9)", "['cat']"]
    assert not more or "<style" in (tmp_path / "report.html").read_text("utf-8")
