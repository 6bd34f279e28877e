"""A file as people save it reads as the clean one does, or is refused with the cause."""

import csv
import io
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lacunar as lc
from lacunar.io.formats.sources import read_grid

HEADER, BODY = "user,item,rating\n", "1,10,4.5\n1,11,3\n2,10,5\n"
CLEAN = HEADER + BODY
CELLS = {("1", "10"): 4.5, ("1", "11"): 3, ("2", "10"): 5}

SAME = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": BODY.replace(",", "::"),
    "aligned with spaces": " 1  10 4.5\n 1  11   3 \n 2\t10   5\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BODY.replace(",", ";").replace(".", ","),
    "decimal commas, spaces": BODY.replace(",", " ").replace(".", ","),
    "quoted decimal comma": CLEAN.replace("4.5", '"4,5"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quotes": '"user", "item", "rating"\n"1", "10", "4.5"\n1,11,3\n2,10,5',
    "title": "Ratings, as of May\n\n" + CLEAN,
    "padded title": "Ratings,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-31,\nBy,the shop,\n,,\n" + CLEAN,
    "comments": "# one, two, three\n# four\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "code fence": "```csv\n" + CLEAN + "```\n",
    "units": HEADER + ",,stars\n" + BODY,
    "groups above names": "Who,What,\n" + CLEAN,
    "blank lines": HEADER + "\n1,10,4.5\n  \n,,\n1,11,3\n2,10,5\n,,\n\n",
    "footer": CLEAN + "\nSource: the shop, 2024\n(3 rows)\n",
    "padded footer": CLEAN + ",,\nProvisional,,\n",
    "total": CLEAN + "Total,31,12.5\n",
    "joined files": HEADER + "1,10,4.5\n" + HEADER + "1,11,3\n2,10,5\n",
    "separator ends each line": CLEAN.replace("\n", ",\n"),
    "separator ends the data only": HEADER + BODY.replace("\n", ",\n"),
    "separator ends lines, no header": BODY.replace("\n", ",\n"),
    "names as words": " User ID ,MOVIE_ID,Star rating (1-5)\n" + BODY,
    "fields in another order": "rating,item,user\n4.5,10,1\n3,11,1\n5,10,2\n",
    "index of pandas": ",user,item,rating\n0,1,10,4.5\n1,1,11,3\n2,2,10,5\n",
    "ids as floats": HEADER + "1.0,10.0,4.5\n1.0,11.0,3\n2.0,10.0,5\n",
    "missing ids and values": CLEAN + "NA,10,1\n3,NULL,2\n,12,3\n4,13,\n5,14,n/a\n6,15,#DIV/0!\n",
    "missing id on the first line": "NA,10,1\n" + BODY,
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_reads_as_the_clean_file(read_text, cells, content):
    table = read_text(content)
    assert (cells(table), table.shape, table.kind) == (CELLS, (2, 2), "ratings")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        (HEADER, "no lines of data"),
        (",a,b,c\n", "no lines of data"),
        ("1\n2\n3\n", "only one field"),
        (CLEAN + "\n3,12,4,9\n", "line 6, has 4 fields where 3"),
        (CLEAN + "3,1", "line 5, has 2 fields"),
        (CLEAN + "bob", "line 5, has 1 field "),
        (CLEAN + "3", "line 5, has 1 field "),
        (HEADER + "1,10,4,5\n1,11,3,0\n2,10,5,0\n", "line 2, has 4 fields"),
        ("1,10\n" + BODY, "fields where"),
        (HEADER + "1,10,4\n\n1,11,four\n", "line 4, field 'rating' holds 'four'.*missing="),
        (HEADER + '1,"a\nb",4\n1,11,x\n2,11,3\n', "line 4, field 'rating'"),
        (HEADER + "1,10,good\n" + BODY, "line 2, field 'rating' holds 'good'"),
        (HEADER + "ann,Up,good\nbob,Up,4\ncy,Up,3\n", "line 2, field 'rating' holds 'good'"),
        (CLEAN + "3,12,inf\n", "line 5, field 'rating' is infinite"),
        (CLEAN + "3,12,4²\n", "line 5"),
        (CLEAN + '3,"12,4\n4,13,5\n', "line 5, opens a quote"),
        ("user;item;plays\n1;2;1.234\n1;3;7\n", "line 2.*decimals or thousands.*--decimal"),
        ("user;item;rating\n1;2;1,5\n1;3;2,5\n2;3;3.5\n", "line 4.*decimal mark is ','"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (b"%PDF-1.7 ...", "is a PDF"),
        (CLEAN + f"3,{'x' * 10_001},4\n", "line 5.*10,000 characters"),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_a_fault_is_named_with_its_place(read_text, content, message):
    with pytest.raises(lc.TableError, match=message):
        read_text(content)


@pytest.mark.parametrize(
    ("separator", "typed", "values"),
    [
        (",", ['"1,234"', "7"], [1234, 7]),
        (",", ['"1,234.5"', '"12,34,567"'], [1234.5, 1234567]),
        (",", ["1.234", "7"], [1.234, 7]),
        (",", ["1e3", "+.5", "5.", "\uff15"], [1000, 0.5, 5, 5]),
        (",", ["−1", "(2)", "3-", "$4", "5 %"], [-1, -2, -3, 4, 5]),
        (";", ["1.234,5", "1.000"], [1234.5, 1000]),
        (";", ["1\xa0234,5", "1\u202f000", "1'000"], [1234.5, 1000, 1000]),
        (";", ["1.200", "7"], [1200, 7]),
        ("\t", ["1.200", "3.456"], [1.2, 3.456]),
        ("\t", ["0,123", "1,234"], [0.123, 1.234]),
    ],
)
def test_numbers(read_text, separator, typed, values):
    lines = [("user", "item", "rating"), *(("u", f"i{j}", text) for j, text in enumerate(typed))]
    table = read_text("\n".join(map(separator.join, lines)))
    assert table.cells.values.tolist() == values


def test_options_settle_the_dialect(read_text, cells):
    content = "Жюль~2~1.234\nЖюль~3~7\n".encode("cp1251")
    table = read_text(content, separator="~", decimal=",", encoding="cp1251", kind="counts")
    assert cells(table) == {("Жюль", "2"): 1234, ("Жюль", "3"): 7}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["Amélie", "€", "Æ–ø", "½ × ¾"])
def test_encodings(read_text, encoding, label):
    assert read_text(f"{HEADER}1,{label},4\n".encode(encoding)).columns == [label]


def test_labels_keep_their_spelling(read_text):
    labels = ["007", "7", "NA", "b2", "1e5", "7.0", str(2**53), str(2**53 + 1), "#tag", "=1+1"]
    table = read_text(HEADER + "".join(f"1,{label},4\n" for label in labels))
    assert table.columns == sorted(labels)


def test_spellings_that_look_the_same_are_one_label(read_text):
    table = read_text("user,item\n1,café noir\n2,cafe\u0301 noir \n3,café\xa0noir\n4,Café noir\n")
    assert table.columns == ["Café noir", "café noir"]
    assert "letter case" in table.notes[-1]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id\tname\n1\t"Weird" Al\n2\t5\'9"\n', ['"Weird" Al', "5'9\""]),
        ('id;name\n1;"say \\"hi\\"; go"\n2;b\n', ['say "hi"; go', "b"]),
        ('id,name\n1,12" single\n2,"a\nSource: b"', ['12" single', "a\nSource: b"]),
    ],
)
def test_quotes(saved, content, expected):
    assert read_grid(saved(content)).fields[1].to_pylist() == expected


def test_a_grid_has_text_of_any_length_and_line_numbers(saved):
    speech = "word, " * 1_000_000 + "end"
    grid = read_grid(saved(f'Speeches\n\nyear,text\n1790,"a\nb"\n\n1791,"{speech}"\n1792,c\n'))
    assert grid.names == ["year", "text"]
    assert grid.fields[1].to_pylist() == ["a\nb", speech, "c"]
    assert [grid.place(line).number for line in range(3)] == [4, 7, 8]


LABELS = st.text("abZ019 ,;|:\t\n\"'#-.éß", min_size=1, max_size=6).map(lambda text: f"k{text}k")
VALUES = st.integers(-(10**7), 10**7).map(lambda n: n / 4)
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "lineterminator": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "decimal": st.sampled_from(".,"),
        "grouped": st.booleans(),
        "decomposed": st.booleans(),
        "above": st.sampled_from([[], [["An export"], []], [[], []]]),
        "below": st.sampled_from([[], [[], ["Source: a test"]], [[]]]),
    }
)


def typed(lines, *, encoding, decimal, grouped, decomposed, above, below, **dialect):
    def spell(cell):
        if not isinstance(cell, float):
            return cell
        text = f"{cell:,.2f}" if grouped else f"{cell:.2f}"
        return text.translate(str.maketrans(",.", ".,")) if decimal == "," else text

    if dialect["lineterminator"] == "\r":  # The writer would leave a line feed unquoted.
        dialect["quoting"] = csv.QUOTE_ALL
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows([*above, *([*map(spell, x)] for x in lines), *below])
    form = "NFD" if decomposed and encoding != "cp1252" else "NFC"
    return unicodedata.normalize(form, stream.getvalue()).encode(encoding)


@settings(max_examples=150)
@given(st.dictionaries(st.tuples(LABELS, LABELS), VALUES, min_size=1), DIALECTS, st.data())
def test_long_tables_survive_any_dialect(cells, stored, dialect, data):
    order = data.draw(st.permutations(range(3)))
    lines = [("User ID", "item_id", "RATING"), *((*pair, x) for pair, x in stored.items())]
    content = typed([[line[j] for j in order] for line in lines], **dialect)
    assert cells(lc.read(io.BytesIO(content))) == stored


@settings(max_examples=150)
@given(*[st.lists(LABELS, min_size=2, max_size=6, unique=True)] * 2, DIALECTS, st.data())
def test_wide_tables_survive_any_dialect(cells, rows, columns, dialect, data):
    pairs = st.sampled_from([(row, column) for row in rows for column in columns])
    stored = data.draw(st.dictionaries(pairs, VALUES, min_size=2))
    hole = data.draw(st.sampled_from(["", "NA"]))
    lines = [[row, *(stored.get((row, column), hole) for column in columns)] for row in rows]
    table = lc.read(io.BytesIO(typed([["", *columns], *lines], **dialect)), kind="ratings")
    assert (table.rows, table.columns, cells(table)) == (rows, columns, stored)


@pytest.mark.parametrize("separator", [", ", " ,", " , "])
@pytest.mark.parametrize("header", ["user,item,rating\n", ""])
def test_a_space_beside_each_comma_between_whole_numbers(read_text, separator, header):
    text = header + "1,1,4\n1,3,5\n1,6,3\n1,7,2\n2,3,1\n2,6,4\n"
    options = {"kind": "ratings", "layout": "long"}

    spaced, plain = read_text(text.replace(",", separator), **options), read_text(text, **options)

    assert spaced.to_frame().equals(plain.to_frame())
