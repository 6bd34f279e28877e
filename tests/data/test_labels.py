"""Labels keep their type when events bring one of another."""

import io
import json

import pandas as pd
import pytest
from starlette.testclient import TestClient

import lacunar as lc
from lacunar.cli.formats import WRITERS
from lacunar.data.labels import Labels
from lacunar.server import create_app
from lacunar.server.replies import encoded, records


@pytest.fixture(params=["as recorded", "loaded"])
def model(request, tmp_path):
    lines = [(user, 50 + (user + k) % 6, 1.0 + k) for user in range(8) for k in range(3)]
    model = lc.Popular().fit(lc.read(lines, kind="ratings"))
    model.record("new visitor", "new film", 3).record("9", "57", 3).record(1, "new film", 2)
    if request.param == "loaded":
        model.save(tmp_path / "m.lacunar")
        return lc.load(tmp_path / "m.lacunar")
    return model


def test_a_text_label_retypes_no_other(model):
    items = {53, 54, 55, 57, "new film"}

    assert model.table_.rows[-3:] == [7, "new visitor", 9]
    assert set(model.recommend(0).item) == {line["item"] for line in model.list_for(0)} == items
    assert {line["item"] for line in json.loads(encoded(records(model.recommend(0))))} == items
    assert model.recommend(0).user.dtype == "int64"
    assert model.recommend([0, "stranger"], 1).user.tolist() == [0, "stranger"]
    assert set(model.audience(53, keep_seen=True).user) == {*range(8), 9, "new visitor"}
    assert model.table_.columns.to_pandas().tolist() == [*range(50, 56), "new film", 57]
    assert set(model.table_.to_frame().column) == {50, 51, 52, *items}


def test_mixed_labels_can_be_fitted_again_and_grow(model):
    again = lc.Baseline().fit(model.table_).record("another", 58, 3)

    assert again.table_.columns[-3:] == ["new film", 57, 58]
    assert again.predict(["new visitor", 9], [53, "new film"]).shape == (2,)
    assert again.complete().index[0] == 0
    assert lc.read(model.table_.to_frame(), kind="ratings").shape == model.table_.shape


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_writes_mixed_labels(model, name):
    frame = model.recommend()
    WRITERS[name](frame, stream := io.BytesIO())

    if name == "parquet":
        assert pd.read_parquet(stream).item.tolist() == list(map(str, frame.item))
    elif name == "json":
        assert [line["item"] for line in json.loads(stream.getvalue())] == frame.item.tolist()
    else:
        assert b"new visitor" in stream.getvalue()


def test_new_labels_take_the_old_type_only_where_their_spelling_stays():
    labels = Labels.of([1]).extended(Labels.of(["2", "03", "x"])).extended(Labels.of([1.5]))

    assert labels == [1, 2, "03", "x", 1.5]
    assert labels.find(labels).tolist() == [0, 1, 2, 3, 4]


def test_the_server_keeps_integer_items_after_a_text_one(model, tmp_path):
    model.save(tmp_path / "served.lacunar")
    with TestClient(create_app(tmp_path / "served.lacunar"), "http://127.0.0.1:8000") as client:
        event = {"user": "stranger", "item": "another film", "value": 3}
        assert client.post("/events", json=event).is_success
        reply = client.get("/recommend", params={"user": 0}).json()

    assert {53, "new film"} <= {line["item"] for line in reply["items"]}
