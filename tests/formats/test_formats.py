"""Files that earlier releases wrote open, and answer as they did."""

import json
from pathlib import Path

import pytest
import stored

import lacunar as lc
from lacunar.estimator.persistence.model_file import FORMAT_VERSION

FOLDER = Path(__file__).parent


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.lacunar")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_stored_file_gives_its_stored_answers(path):
    labels, numbers = json.loads(path.with_suffix(".json").read_text())

    found = stored.answers(lc.load(path))

    assert found == (labels, pytest.approx(numbers, abs=1e-4))


def test_the_current_format_has_a_file_of_each_class():
    assert {path.stem for path in (FOLDER / str(FORMAT_VERSION)).glob("*.lacunar")} == set(
        stored.NAMES
    )
