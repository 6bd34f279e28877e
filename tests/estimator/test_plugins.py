"""CONTRIBUTING.md's model, outside the package."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from pandas.testing import assert_frame_equal
from samples import star_ratings

import lacunar as lc
from lacunar.estimator.persistence import registry
from lacunar.server import create_app

GUIDE = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
(SOURCE,) = re.findall(r"^```python\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_added", {})


@pytest.fixture
def item_mean():
    exec(SOURCE, namespace := {"__name__": __name__})
    return namespace["ItemMean"]


def test_it_is_evaluated_saved_loaded_and_served(item_mean, tmp_path):
    frame = star_ratings()
    model = item_mean(shrinkage=0).fit(frame)
    model.save(tmp_path / "m.lacunar")

    loaded = lc.load(tmp_path / "m.lacunar")

    assert repr(loaded) == "<ItemMean(shrinkage=0) fitted to 80 x 40 ratings>"
    assert_frame_equal(loaded.recommend(), model.recommend())
    np.testing.assert_allclose(loaded.means_, frame.groupby("item").rating.mean())
    assert lc.evaluate("item-mean", frame).rmse.item() < frame.rating.std()
    with TestClient(create_app(tmp_path / "m.lacunar"), base_url="http://localhost") as client:
        first, second = model.recommend("u001", 2).item
        client.post("/events", json={"user": "u001", "item": first, "value": 5})
        assert client.get("/recommend?user=u001").json()["items"][0]["item"] == second


def test_the_command_finds_it_through_the_environment(tmp_path):
    (tmp_path / "item_mean.py").write_text(SOURCE)
    star_ratings().to_csv(tmp_path / "r.csv", index=False)
    path = os.pathsep.join([".", str(Path(lc.__file__).parents[1])])

    def run(line, plugins):
        variables = os.environ | {"PYTHONPATH": path, "LACUNAR_PLUGINS": plugins}
        words = [sys.executable, "-m", "lacunar", *line.split()]
        return subprocess.run(words, cwd=tmp_path, env=variables, capture_output=True, text=True)

    assert run("fit r.csv --model item-mean -o m.lacunar", "item_mean").returncode == 0
    assert "item mean" in run("explain m.lacunar u001 i001", "item_mean").stdout
    assert "LACUNAR_PLUGINS" in run("explain m.lacunar u001 i001", "").stderr


def test_state_that_would_not_load_is_refused_at_saving(tmp_path):
    @lc.register
    class Careless(lc.Popular):
        means_: np.ndarray = lc.learned("columns")

        def _fit(self, table):
            lc.Popular._fit(self, table)
            self.means_ = np.zeros(3)

    with pytest.raises(lc.ModelFileError, match=r"means_ has shape \(3,\)"):
        Careless().fit(star_ratings()).save(tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_a_name_of_lacunars_own_is_refused():
    with pytest.raises(lc.ParameterError, match="Rename"):
        lc.register(type("Ease", (lc.Popular,), {}))
