"""Notes are sentences to the user and records to the code, also after saving."""

import io
import pickle

import numpy as np

import lacunar as lc
from lacunar.data.notes import Place, from_record, topic_of
from lacunar.estimator.persistence.migration import from_format_1

TEXT = b",a,b,c,Total\nx,9,2,4,15\ny,1,7,3,11\nz,2,2,8,12\n"


def test_notes_keep_their_fields_in_a_model_file_and_a_pickle(tmp_path):
    model = lc.Popular().fit(lc.read(io.BytesIO(TEXT), kind="counts"))
    model.save(tmp_path / "m.lacunar")
    notes = model.table_.notes

    assert {"separator", "margin", "kind"} <= set(map(topic_of, notes))
    for copy in lc.load(tmp_path / "m.lacunar").table_.notes, pickle.loads(pickle.dumps(notes)):
        assert copy == notes
        assert [(type(n), vars(n)) for n in copy] == [(type(n), vars(n)) for n in notes]
    assert b"first_unknown" not in (tmp_path / "m.lacunar").read_bytes()


def test_the_plain_text_of_format_1_becomes_records():
    texts = [
        "The rows come from field 'a' [row= / --row-field]",
        "Left out row 'Total': it is the total of the other rows.",
        "Merged 1 line with a repeated pair: the last wins.",
    ]
    *records, plain = from_format_1({"cells": {}, "scale": {}, "notes": texts})["notes"]
    notes = [*map(from_record, records), plain]

    assert notes == texts
    assert list(map(topic_of, notes)) == ["row", "margin", None]


def test_a_place_is_worded_only_when_shown():
    assert f"{Place('row', 1200, 'Data')}" == "sheet 'Data', row 1,200"


def test_dropped_cells_do_not_come_back_as_zeros():
    table = lc.read(np.array([[0, 2, 1], [3, 0, 5]]))
    narrow = table.restricted(np.ones(2, bool), np.array([True, True, False]))

    assert lc.read(narrow, kind="ratings").n_cells == 4
    assert lc.read(table.keep(table.cells.values > 1), kind="ratings").n_cells == 3
