"""An exclusion is obeyed, or it is an error."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import purchases

import lacunar as lc

PAIRS = pd.DataFrame({"item": ["i001", "i002"], "reason": ["recalled", "sold out"]})


@pytest.fixture(scope="module")
def model():
    return lc.Popular().fit(purchases())


@pytest.mark.parametrize("option", ["allow", "deny"])
@pytest.mark.parametrize(
    "items",
    [
        PAIRS,
        pl.from_pandas(PAIRS),
        PAIRS.to_numpy(),
        PAIRS.to_numpy().tolist(),
        {"i001": "recalled"},
        np.arange(40) < 2,
        Path(__file__),
        "i001,i002",
        ["i003", "i001;recalled"],
        ["i001 i002"],
    ],
    ids=lambda items: type(items).__name__,
)
def test_what_is_not_a_list_of_items_is_refused(model, option, items):
    with pytest.raises(lc.ParameterError, match=option):
        model.recommend("u001", **{option: items})


@pytest.mark.parametrize(
    "items", [PAIRS[["item"]], pl.from_pandas(PAIRS[["item"]]), PAIRS[["item"]].to_numpy()]
)
def test_a_frame_of_one_field_is_that_field(model, items):
    assert set(model.recommend("stranger", allow=items).item) == {"i001", "i002"}


@pytest.mark.parametrize("option", ["--allow-file", "--deny-file"])
@pytest.mark.parametrize("text", ["i001,recalled\ni002,sold out\n", "x1\nx2\n", "i003\ni001\t4\n"])
def test_a_file_that_cannot_be_understood_is_refused(model, option, text, command):
    model.save("m.lacunar")
    Path("items.csv").write_text(text)

    run = command("recommend", "m.lacunar", "--user", "u001", option, "items.csv")

    assert (run.status, run.out) == (2, "")
    assert "a line" in run.err
