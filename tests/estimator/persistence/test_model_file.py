import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import star_ratings

import lacunar as lc
from lacunar.estimator.persistence.model_file import sealed


@pytest.fixture
def path(tmp_path):
    lc.SoftImpute(penalty=3).fit(star_ratings()).save(tmp_path / "m.lacunar")
    return tmp_path / "m.lacunar"


def rewrite(path, edit):
    """Change a file's description or arrays, and give it a valid checksum again."""
    table = pa.ipc.open_file(path.read_bytes()).read_all()
    metadata = dict(table.schema.metadata)
    model, arrays = json.loads(metadata[b"lacunar.model"]), table.to_pydict()
    edit(metadata, model, arrays)
    schema = table.schema.with_metadata(metadata | {b"lacunar.model": json.dumps(model)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, schema) as writer:
        writer.write_table(pa.table(arrays, schema))
    path.write_bytes(sealed(bytearray(sink.getvalue())))


def test_any_changed_byte_or_lost_end_is_noticed(path):
    content = path.read_bytes()
    for position in np.random.default_rng(0).choice(len(content), 150):
        flipped = bytes([content[position] ^ 4])
        for damaged in content[:position] + flipped + content[position + 1 :], content[:position]:
            path.write_bytes(damaged)
            with pytest.raises(lc.ModelFileError, match=r"m\.lacunar"):
                lc.load(path)


def test_another_kind_of_file_is_refused(path):
    path.write_text("user,item\n1,2\n")

    with pytest.raises(lc.ModelFileError, match="not a lacunar model"):
        lc.load(path)


def test_a_newer_format_is_refused(path):
    rewrite(path, lambda metadata, *_: metadata.update({b"lacunar.format": b"99"}))

    with pytest.raises(lc.ModelFileError, match=r"format 99.*Upgrade"):
        lc.load(path)


def set_cell(part, position, value):
    def edit(_, model, arrays):
        arrays[str(model["state"]["table_"]["cells"][part]["array"])][0][position] = value

    return edit


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (set_cell("indices", 0, -1), "outside the table"),
        (set_cell("indices", -1, 40), "outside the table"),
        (set_cell("indices", 0, 39), "out of order"),
        (set_cell("indptr", 3, 10**9), "out of range"),
        (set_cell("values", 3, np.nan), "not finite"),
        (lambda _, model, __: model["state"]["row_factors_"]["shape"].reverse(), "has shape"),
        (lambda _, model, __: model["state"].pop("gains_"), "gains_"),
        (lambda _, model, __: model["state"].update(penalty_="x"), "wrong type"),
        (lambda _, model, __: model["parameters"].update(max_iter=-1), "max_iter"),
        (lambda _, model, __: model.update({"class": "os.system"}), "no model"),
    ],
)
def test_an_inconsistent_file_never_reaches_a_kernel(path, edit, fault):
    rewrite(path, edit)

    with pytest.raises(lc.ModelFileError, match=fault):
        lc.load(path)


def test_a_label_may_imitate_the_checksum(tmp_path):
    frame = star_ratings().replace("u001", "crc32:00000000")
    lc.Popular().fit(frame).save(tmp_path / "m")

    assert "crc32:00000000" in lc.load(tmp_path / "m").table_.rows


def test_long_numbers_are_compressed_and_text_is_not(tmp_path, monkeypatch):
    lines = pd.DataFrame({"user": np.arange(200_000) // 10, "item": np.arange(200_000) % 50})
    model = lc.Popular().fit(lines.assign(user="customer-" + lines.user.astype(str)))

    model.save(path := tmp_path / "m.lacunar")

    assert path.stat().st_size < 4 * len(lines)
    assert b"customer-19999" in path.read_bytes()
    pd.testing.assert_frame_equal(lc.load(path).recommend(), model.recommend())
    monkeypatch.setattr("lacunar.runtime.memory._NEGLIGIBLE", 0)
    monkeypatch.setattr("lacunar.runtime.memory.free_memory", lambda: 3 * path.stat().st_size)
    with pytest.raises(lc.MemoryLimitError, match="Opening"):
        lc.load(path)
