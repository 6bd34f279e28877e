"""Where the table lies among the lines of a file or a sheet: notes, header, data, more notes."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice, pairwise, zip_longest

import pyarrow.compute as pc

from lacunar.data.notes import decided, omitted, topic_of
from lacunar.io.fields.dates import is_date
from lacunar.io.fields.names import is_id_name, meaning_of, names_roles
from lacunar.io.fields.numbers import is_missing, is_number
from lacunar.io.grid import Grid
from lacunar.runtime.errors import TableError, counted, listed

Line = list[str]

# How far to look: in lines, in lines above the header, and in fields. These and the shares below
# are judgements. Looking further finds a later header, and slows the reading of small files.
SAMPLE_LINES, _MOST_NOTES, _FIELDS_JUDGED = 100, 40, 60
_DIGIT = re.compile(r"\d")
_NOTE = re.compile(r"(?i)(sources?|notes?|quelle)\b|[#*©(`]|\S+( \S+){4}|[^:]*\D: ")


@dataclass(frozen=True)
class Outline:
    """The names of the fields, and the position in the sample of the first line of data."""

    names: list[str]
    first: int
    has_header: bool
    notes: tuple[str, ...]

    @property
    def index(self) -> int | None:
        """The nameless field before the named ones, as pandas and R write row labels."""
        named = next((j for j, name in enumerate(self.names) if name), 0)
        return named - 1 if named else None


def find_outline(lines: list[Line], source: str, header: bool | None) -> Outline:
    """Find the header and the start of the data in the first `lines` of a source."""
    filled = [i for i, line in enumerate(lines) if any(line)]
    if not filled:
        raise TableError(f"{source} is empty.")
    top = _find_top(lines, filled)
    below = [i for i in filled if i > top]
    body = [lines[i] for i in below]
    if header is None:
        header = _is_header(lines[top], body)
    skipped = [lines[i] for i in filled if i < top]
    first = top + 1 if header else top
    names = lines[top] if header else [str(j + 1) for j in range(len(lines[top]))]
    if not header and skipped and _is_commented_header(skipped[-1], lines[top]):
        names, header = skipped.pop(), True
    elif header and len(body) > 1 and _is_second_header(names, body[0], body[1:]):
        lesser, names = sorted([body[0], names], key=_name_quality)
        # A merged cell over both lines leaves its name in one of them.
        names = names[:1] + [a or b for a, b in zip(names, lesser + names, strict=False)][1:]
        skipped, first, body = [*skipped, lesser], below[0] + 1, body[1:]
        if len(body) > 2 and all(cell.startswith("{") for cell in body[0]):  # Codes for importing.
            skipped, first, body = [*skipped, body[0]], below[1] + 1, body[1:]
    if header:
        names = _fitted([names[0].removeprefix("# "), *names[1:]], body)
    notes = [decided("The fields have names" if header else "There is no header", "header")]
    return Outline(names, first, header, (*notes, *skipped_lines(skipped, "above")))


def find_footer(lines: list[Line], width: int) -> tuple[int, tuple[str, ...]]:
    """Return how many of the last `lines` are blank or notes, and a note that says so."""
    stop = len(lines)
    for i in reversed(range(len(lines))):
        cells = [cell for cell in lines[i] if cell]
        if not cells:
            stop = i  # What stands alone below a blank line is a note, however it is worded.
        elif width == 1 or _is_numeric(cells[0]):
            break
        elif len(cells) > 1:
            if len(lines[i]) >= width or not _NOTE.match(cells[0]):
                break
            stop = i
        elif (len(lines[i]) == 1 and " " in cells[0]) or _NOTE.match(cells[0]):
            stop = i
        elif not lines[i][0] or i == 0 or any(lines[i - 1][1:]):
            break
    return len(lines) - stop, skipped_lines([line for line in lines[stop:] if any(line)], "below")


def named_by_first_line(grid: Grid, most_words: int = 100) -> Grid:
    """Take a first line as the header if none of its cells is long, a number, or seen below."""
    if grid.has_header or grid.is_typed or len(grid) < 2:
        return grid
    names = [str(field[0].as_py() or "").strip() for field in grid.fields]
    for name, field in zip(names, grid.fields, strict=True):
        is_data = is_number(name) or len(name.split()) > most_words
        if name and (is_data or pc.any(pc.equal(field[1:], name)).as_py()):
            return grid
    notes = (note for note in grid.notes if topic_of(note) != "header")
    return replace(
        grid,
        names=names,
        fields=[field[1:] for field in grid.fields],
        place=lambda line: grid.place(line + 1),
        has_header=True,
        index=None if names[0] else 0,
        notes=(*notes, decided("The fields have names", "header")),
    )


def looks_like_baskets(lines: list[Line]) -> bool:
    """Tell whether `lines` are lists of words, of many lengths, under no header."""
    lines = [line for line in lines if any(line)]
    lengths = Counter([len(line) - line.count("") for line in lines])
    if len(lengths) < 2 or max(lengths.values()) > 0.7 * len(lines):
        return False
    if any(names_roles(line) > 1 for line in lines[:10]):
        return False
    if any(not all(line[: sum(map(bool, line))]) for line in lines):
        return False
    cells = [cell for line in lines for cell in line[1:_FIELDS_JUDGED] if cell]
    return sum(map(_is_numeric, cells)) < 0.1 * len(cells)


def _find_top(lines: list[Line], filled: list[int]) -> int:
    """Return the position of the table's first line, be it a header or data."""
    late = [lines[i] for i in filled[len(filled) // 2 :]]
    fields = islice(zip_longest(*late, fillvalue=""), _FIELDS_JUDGED)
    usual = [j for j, cells in enumerate(fields) if 2 * cells.count("") < len(late)]
    top = next((i for i in filled if not _is_note(lines[i], len(usual))), filled[0])
    if names_roles(lines[top]) > 1 and len(lines[top]) >= len(usual):
        return top
    # Notes of several cells, such as "Exported,2024-01-31", are known by the header below them.
    for rank, i in enumerate(filled[:_MOST_NOTES]):
        line = lines[i]
        if i < top:
            continue
        n_cells = sum(map(bool, line))
        is_set_off = i > 0 and not any(lines[i - 1])
        spans = n_cells >= len(usual) - (not line[0] or len(line) == len(late[0]) - 1)
        if spans and n_cells > 1 and (i == top or is_set_off or not any(map(is_number, line))):
            body = [lines[k] for k in filled[rank + 1 :]]
            if body and _is_header(line, body):
                return i
        if _looks_like_data(line) or (spans and len(usual) > 2):
            break
    return top


def _is_note(line: Line, width: int) -> bool:
    cells = [cell for cell in line if cell]
    if line[0].startswith(("# ", "```")) or (line[0].startswith("#") and len(line) < width):
        return True
    return width > 1 and len(cells) == 1 and not _is_numeric(cells[0]) and line[1:] != cells


def _looks_like_data(line: Line) -> bool:
    return is_number(line[0]) or sum(map(is_number, line[:_FIELDS_JUDGED])) > 1


def _is_numeric(cell: str) -> bool:
    return cell.isdecimal() or is_number(cell) or is_date(cell)


def _numeric_fields(body: list[Line], width: int) -> list[bool]:
    """Tell for each of the first fields whether it holds mostly numbers or dates."""
    numeric = []
    for j in range(min(width, _FIELDS_JUDGED)):
        cells = [line[j] for line in body[:30] if j < len(line) and not is_missing(line[j])]
        numeric.append(2 * sum(map(_is_numeric, cells)) > len(cells) or (j > 0 and not cells))
    return numeric


def _is_header(line: Line, body: list[Line]) -> bool:
    if body and len(line) == len(body[0]) - 1 and body[0][-1]:
        line = ["", *line]
    cells = [cell for cell in line[:_FIELDS_JUDGED] if not is_missing(cell)]
    n_numbers = sum(map(_is_numeric, cells))
    if not n_numbers and names_roles(line) > 1:
        return True
    if not body or not cells:  # Alone, two words may be a user and an item.
        return not n_numbers and len(line) > 2 and bool(cells)
    numeric = _numeric_fields(body, len(line))
    over_numbers = [c for c, is_n in zip(line, numeric, strict=False) if is_n and not is_missing(c)]
    if 2 * sum(not _is_numeric(cell) for cell in over_numbers) > len(over_numbers):
        return True
    if n_numbers:
        return _is_numbered_header(line, body, numeric[0])
    columns = [[other[j] for other in body if j < len(other)] for j in range(len(numeric))]
    if any(cell in column for cell, column in zip(line, columns, strict=False) if cell):
        return False
    is_repetitive = all(2 * len(set(column)) <= len(column) for column in columns)
    is_named = any(_has_role(cell) and not _DIGIT.search(cell) for cell in cells)
    is_over_codes = all(_DIGIT.search(cell) for column in columns for cell in column if cell)
    return is_repetitive or is_named or (is_over_codes and not any(map(_DIGIT.search, cells)))


def _is_numbered_header(line: Line, body: list[Line], over_numbers: bool) -> bool:
    """Tell whether numbers such as years or item ids head the fields of a wide table."""
    corner, rest = line[0], [cell for cell in line[1:] if cell]
    if len(set(rest)) < len(rest) or len(rest) < max(len(line) - 2, 1):
        return False
    numbers = {j: cell for j, cell in enumerate(line) if _is_numeric(cell)}
    below = [[other[j] for j in numbers if j < len(other)] for other in body[:30]]
    heads = list(numbers.values())
    if len(heads) > 1 and all(map(_is_period, heads)) and not any(map(_is_period, below[0][:2])):
        return True
    labels = [other[0] for other in body if other[0]]
    is_labelled = len(set(labels)) == len(labels) >= len(body) - 1
    is_series = _rises(heads) and len(heads) > 1
    cells = [cell for other in below for cell in other]
    is_unlike = 2 * sum(map(str.isdecimal, cells)) < len(cells)
    stands_out = len(heads) > 4 and not any(map(_rises, below))
    if not corner:
        is_pivot = is_series and _rises(labels)
        is_whole = all(map(str.isdecimal, heads + labels[:-1]))
        return is_labelled and (not over_numbers or is_pivot or (is_whole and len(heads) > 4))
    if line == [str(j) for j in range(len(line))]:  # A frame's default names.
        return stands_out or (is_unlike and len(line) > 2)
    if is_number(corner) or is_missing(corner) or corner in labels:
        return False
    if not _DIGIT.search(corner) and (_has_role(corner) or is_id_name(corner)):
        return True
    if over_numbers and is_labelled and (is_series or len(line) > 4):
        return True
    return is_series and (stands_out or (is_unlike and len(heads) > 2))


def _has_role(name: str) -> bool:
    return meaning_of(name).role not in ("", "detail", "event")


def _is_period(cell: str) -> bool:
    return bool(re.fullmatch(r"(1[89]|20)\d\d", cell)) or is_date(cell)


def _rises(cells: Line) -> bool:
    whole = all(cell.isdecimal() and len(cell) < 20 for cell in cells)
    return whole and all(int(a) < int(b) for a, b in pairwise(cells))


def _is_second_header(above: Line, line: Line, body: list[Line]) -> bool:
    """Tell whether `line` gives units, or the names below a line of groups."""
    if any(map(_is_numeric, line[:_FIELDS_JUDGED])):
        return not all(above[1:]) and all(line[1:]) and _is_header(line, body)
    pairs = list(zip(line, _numeric_fields(body, len(line)), strict=False))
    words = sum(numeric and not is_missing(cell) for cell, numeric in pairs)
    is_unlabelled = not any(cell for cell, numeric in pairs if not numeric)
    if set(line) == {"", "-"}:  # Units for fields that have none.
        return is_unlabelled
    return words > 1 or (words == 1 and (is_unlabelled or names_roles(line) > 1))


def _name_quality(line: Line) -> tuple[bool, int]:
    return names_roles(line) > 1, len(set(line) - {""})


def _is_commented_header(comment: Line, line: Line) -> bool:
    return len(comment) == len(line) and comment[0].startswith("#") and names_roles(comment) > 1


def _fitted(names: Line, body: list[Line]) -> Line:
    """Allow for a separator that ends only some lines, and for R's header with no corner."""
    if not body:
        return names
    width = Counter(map(len, body)).most_common(1)[0][0]
    if width == len(names):
        return names
    if not any(names[width:]) and not any(any(line[len(names) :]) for line in body):
        return (names + [""] * width)[:width]
    labels = [line[0] for line in body]
    if width == len(names) + 1 and len(set(labels)) == len(labels) > 1:
        is_counted = labels == [str(i + 1) for i in range(len(labels))] and len(labels) > 3
        if is_counted or names_roles(names) < 2:
            return ["", *names]
    return names


def skipped_lines(lines: list[Line], side: str) -> tuple[str, ...]:
    """Word the note on lines above or below the data."""
    if not lines:
        return ()
    example = listed([" ".join(filter(None, lines[0]))])
    return (omitted("skipped", f"{counted(len(lines), 'line')} {side} the data, from {example}."),)
