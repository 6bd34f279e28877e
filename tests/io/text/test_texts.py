import re
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lacunar as lc


def counts(table):
    rows = {row: {} for row in table.rows}
    for row, word, count in table.to_frame().itertuples(index=False):
        rows[row][word] = count
    return rows


@given(st.lists(st.text("abA \n,7", max_size=30), min_size=1, max_size=8))
def test_counts_equal_a_plain_count(texts):
    texts = [*texts, "a"]

    expected = {n: Counter(re.findall("[ab]+", text.lower())) for n, text in enumerate(texts)}
    assert counts(lc.read_texts(texts)) == expected


def test_batches_add_up(monkeypatch):
    frame = {"by": ["x", "y", "x", "y"], "text": ["one two", "two three", None, "one four four"]}
    monkeypatch.setattr("lacunar.io.text.texts._BATCH_BYTES", 8)

    assert counts(lc.read_texts(frame, group="by")) == {
        "x": {"one": 1, "two": 1},
        "y": {"one": 1, "two": 1, "three": 1, "four": 2},
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Café cafe\u0301 CAFÉ", {"café": 3}),
        ("don\u2019t don't 'don't'", {"don't": 3}),
        ("\ufb01ne fi\u00adne\u00a0fine", {"fine": 3}),
        ("well-known--yes\u2014no_1", {"well-known": 1, "yes": 1, "no": 1}),
        ("Привет, мир! हिन्दी भाषा", {"привет": 1, "мир": 1, "हिन्दी": 1, "भाषा": 1}),
        ("山水。山", {"山": 2, "水": 1}),
        ("null NA true nan", {"null": 1, "na": 1, "true": 1, "nan": 1}),
    ],
)
def test_unicode_words(text, words):
    assert counts(lc.read_texts([text])) == {0: words}


def test_stems_show_their_commonest_word():
    texts = {"a": "The nation's families, and one family.", "b": "Families run; nations ran."}

    table = lc.read_texts(texts, stop_words="english", stem=True, drop_words=["RAN"])

    assert counts(table) == {
        "a": {"families": 2, "nation": 1},
        "b": {"families": 1, "nation": 1, "run": 1},
    }


def test_the_language_is_found_by_its_function_words():
    french = lc.read_texts(["L'état de la nation, et l'avenir qu'elle a."], stop_words="auto")
    unknown = lc.read_texts(["kissa ja koira on a talo"], stop_words="auto", min_count=1)

    assert french.columns == ["avenir", "nation", "état"]
    assert "koira" in unknown.columns


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"min_count": 3}, "ab"),
        ({"min_documents": 2}, "ac"),
        ({"max_share": 0.7}, "bcd"),
        ({"max_words": 1}, "b"),
        ({"max_words": 1, "min_documents": 2}, "a"),
        ({"stop_words": ["A", "d"]}, "bc"),
    ],
)
def test_limits(limits, words):
    assert lc.read_texts(["a b b b b", "a c", "a c d"], **limits).columns == list(words)


def test_a_folder(tmp_path):
    sentence = "Le café de la gare est fermé, et l'été est déjà fini."
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "b.TXT").write_bytes(sentence.encode("cp1252"))
    (tmp_path / "old" / "c.md").write_bytes(sentence.encode("utf-16"))
    (tmp_path / "a.txt").write_bytes(sentence.encode("utf-8-sig"))
    (tmp_path / "empty.txt").touch()
    (tmp_path / ".DS_Store").write_bytes(bytes(50))
    (tmp_path / "scan.pdf").write_bytes(b"%PDF-")

    table = lc.read_texts(tmp_path)

    rows = counts(table)
    assert list(rows) == ["a", "empty", "old/b", "old/c"]
    assert rows["a"] == rows["old/b"] == rows["old/c"]
    assert any("'scan.pdf'" in note for note in table.notes)
    assert counts(lc.read_texts(tmp_path, group="folder"))["old"]["café"] == 2


def test_rows_get_names_from_the_short_fields():
    frame = pd.DataFrame({"year": [1, 1, 2], "by": list("aba"), "speech": ["so it was"] * 3})

    assert lc.read_texts(frame).rows == ["1 a", "1 b", "2 a"]
    assert lc.read_texts(frame.assign(id=list("zyx"))).rows == list("zyx")
    assert lc.read_texts(frame.set_index("by")).rows == ["a", "b"]


def test_the_speeches(data):
    table = lc.read_texts(data / "sotu" / "speeches.parquet", group="president", min_count=220)

    assert (table.rows[0], table.rows[-1], len(table.rows)) == (
        "George Washington",
        "Joseph R Biden",
        43,
    )
    assert table.to_scipy().sum(axis=0).min() >= 220


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ({"a": ["x y"], "b": ["z w"]}, {}, "not clear which field"),
        ({"n": [1], "text": ["x"]}, {"text": "n"}, "not text"),
        ({"text": ["x"]}, {"group": "author"}, "no field 'author'"),
        (["1 2 3"], {}, "No word is left"),
        (["a b"], {"min_count": 5}, "No word is left"),
        (["a b"], {"min_count": 0}, "--min-count must be a whole number of at least 1"),
        (["a b"], {"stop_words": "englsh"}, "Did you mean 'english'"),
        (["a b"], {"stem": "klingon"}, "no stemmer"),
    ],
)
def test_faults(source, options, message):
    with pytest.raises(lc.LacunarError, match=message):
        lc.read_texts(source, **options)
