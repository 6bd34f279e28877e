"""How delimited text is cut: its separator, its quoting and its records."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress, islice, pairwise, repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.io.fields.numbers import is_number
from lacunar.io.options import option
from lacunar.runtime.errors import ParameterError, TableError

# Judgements: higher limits admit wider tables, and let a file with no line ends take more memory.
LONGEST_LINE, MOST_FIELDS = 64 << 20, 1_000_000

SEPARATORS = {"::": "::", "tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
"""By name, and in order of preference where several fit: `1;2;3,5` has a decimal comma."""

SEPARATOR_LINE = re.compile(rb'"?sep=([\t -~])"?[,;]*(?=[\r\n])')
"""The first line with which Excel is told the separator."""

_STAND_IN = "\x1f"  # Arrow takes separators of one byte only.
_LINE = re.compile(rb"([^\r\n]*+)(?:\r\n?|\n|\Z)")
_SHORT_LINES = re.compile(rb"(?:[^\r\n]{0,5000}+(?>\r\n?|\n|\Z)){200}")
_QUOTED = rb'"(?:[^"]++|"")*+"'


class Record(NamedTuple):
    """The stripped cells of one line, or of several if quotes span them, and where it starts."""

    start: int
    cells: list[str]


@dataclass(frozen=True)
class Text:
    """UTF-8 text with a separator of one byte.

    Attributes
    ----------
    typed_separator
        The separator as the file had it.
    escape
        What stands before a quote inside quotes: a second quote, or a backslash. None means that
        quotes are ordinary characters.
    """

    source: str
    data: bytes
    separator: str
    typed_separator: str
    escape: str | None = None

    @classmethod
    def of(cls, data: bytes, source: str, separator: str | None) -> "Text":
        """Work out the dialect of `data`, unless `separator` or a `sep=` line gives it."""
        if hint := SEPARATOR_LINE.match(data):
            data, separator = data[hint.end() :], separator or hint[1].decode()
        head = _head(data, source)
        typed = _checked(separator) if separator is not None else _find_separator(head)
        mark = typed.encode()
        if len(mark) > 1:
            data, mark = data.replace(mark, _STAND_IN.encode()), _STAND_IN.encode()
        elif typed == " ":
            data = _single_spaced(data)
        elif mark + b' "' in head:
            data = re.sub(rb'(%s)|(?<=%s) +(?=")' % (_QUOTED, re.escape(mark)), rb"\1", data)
        text = cls(source, data, mark.decode(), typed)
        return text._with_quoting() if b'"' in data else text

    def records(self, start: int = 0) -> Iterator[Record]:
        """Yield the records from byte `start` on. This is for samples and messages, not bulk."""
        data = self.data
        cell = re.compile(rb"%s(%s|\r\n?|\n|\Z)" % (self._cell(), self._mark()))
        while start < len(data) and (line := _LINE.match(data, start)):
            if len(line[1]) > LONGEST_LINE:
                raise too_long(f"{self.source}, line {self.line_number(start):,},")
            if self.escape is None or b'"' not in line[1]:
                cells, stop = line[1].decode().split(self.separator, MOST_FIELDS), line.end()
            else:
                cells, stop = [], start
                while len(cells) <= MOST_FIELDS and (found := cell.match(data, stop)):
                    text = (found[1] or found[2] or b"").decode()
                    cells.append(text.replace(f'{self.escape}"', '"') if found[1] else text)
                    stop = found.end()
                    if found[3] != self.separator.encode():
                        break
            if len(cells) > MOST_FIELDS:
                raise too_long(f"{self.source}, line {self.line_number(start):,},")
            yield Record(start, list(map(str.strip, cells)))
            start = max(stop, line.end())

    def series(self, first_line: int) -> list[Record]:
        """Return the entries of a file of one field, holes included, from that line on.

        A hole is `""`, or a blank line. Blank lines that end the file or double-space it are none.
        """
        start = next(islice(_LINE.finditer(self.data), first_line - 1, None)).start()
        records = [record for record in self.records(start) if len(record.cells) == 1]
        is_typed = [bool(cells[0]) or self.data[at] == ord('"') for at, cells in records]
        if not any(a and b for a, b in pairwise(is_typed)):
            return list(compress(records, is_typed))
        return records[: len(records) - is_typed[::-1].index(True)]

    def raw_cells(self, start: int) -> list[bytes]:
        """Return the cells of the record at byte `start` as they were typed, quotes and all."""
        line, separator = _LINE.match(self.data, start), self.separator.encode()
        if line and (self.escape is None or b'"' not in line[1]):
            return line[1].split(separator)
        cell, cells = re.compile(self._cell()), []
        while found := cell.match(self.data, start):
            cells.append(found[0])
            if self.data[found.end() : (start := found.end() + 1)] != separator:
                break
        return cells

    def line_number(self, offset: int) -> int:
        """Return the line, counted from 1, on which byte `offset` lies."""
        feeds, returns, both = (self.data.count(end, 0, offset) for end in (b"\n", b"\r", b"\r\n"))
        return 1 + feeds + returns - both

    def _mark(self) -> bytes:
        return b"\\x%02x" % ord(self.separator)

    def _cell(self, repeat: bytes = b"*+", escape: str | None = None) -> bytes:
        inside = rb'[^"\\]|\\[\x00-\xff]' if (escape or self.escape) == "\\" else rb'[^"]|""'
        mark = self._mark()
        padding = b"" if self.separator == " " else b" *"
        unquoted = rb'(?:[^"%s\r\n][^%s\r\n]%s)?' % (mark, mark, repeat)
        return rb'(?:"((?:%s)%s)"%s|(%s))' % (inside, repeat, padding, unquoted)

    def _with_quoting(self) -> "Text":
        """Check every quote, since one that is left open would swallow lines without a trace."""
        last = _LINE.match(self.data, self.data.rindex(b'"'))  # Often only the header has any.
        offsets = pa.py_buffer(np.array([0, last.end() if last else 0], np.int64))
        whole = pa.Array.from_buffers(
            pa.large_binary(), 1, [None, offsets, pa.py_buffer(self.data)]
        )
        between = rb"[%s\r\n]" % self._mark()
        for escape in '"', "\\":
            cell = self._cell(b"*", escape)
            grammar = rb"^(?:%s%s)*%s$" % (cell, between, cell)
            if pc.match_substring_regex(whole, grammar.decode())[0].as_py():
                return replace(self, escape=escape)
        if self.typed_separator not in ",; " and not self.data.startswith(b'"'):
            return self  # Programs that write tabs or pipes seldom quote.
        sound = re.match(rb"(?:%s%s)*+" % (self._cell(), between), self.data)
        raise TableError(
            f"{self.source}, line {self.line_number(sound.end() if sound else 0):,}, opens a quote "
            'that does not close at the end of its field. Close it, or write a quote in text as "".'
        )


def is_filler(cells: list[str]) -> bool:
    """Tell whether a line with the wrong number of fields is blank or a comment."""
    return not "".join(cells).strip() or cells[0].startswith(("# ", "```"))


def too_long(where: str) -> TableError:
    """Word the refusal of a line that is past the limits."""
    return TableError(
        f"{where} runs past the limit of {LONGEST_LINE >> 20} MB or {MOST_FIELDS:,} fields on a "
        "line. Check the line ends, or write the table with one cell a line."
    )


def _head(data: bytes, source: str) -> bytes:
    """Return the first lines, whole."""
    if usual := _SHORT_LINES.match(data):
        return usual[0]
    stop = 0
    for number, line in enumerate(islice(_LINE.finditer(data, 0, 2 * LONGEST_LINE), 200), 1):
        if line.end() - line.start() > LONGEST_LINE:
            raise too_long(f"{source}, line {number},")
        stop = line.end()
        if stop > 1 << 20:
            break
    return data[:stop]


def _checked(separator: str) -> str:
    separator = SEPARATORS.get(separator, separator.replace("\\t", "\t"))
    if not separator or set(separator) & set('"\r\n\0'):
        raise ParameterError(f"{option('separator')} cannot be {separator!r}.")
    return separator


def _find_separator(head: bytes) -> str:
    """Return the separator that cuts the most lines into the same number of fields.

    A preferred one wins with 90% as many: a judgement, which allows for a few lines of notes.
    """
    if b'"' in head:
        head = re.sub(rb'(?<![^\s,;|:])(?:%s|"[^"]*+\Z)' % _QUOTED, b"q", head)
    unquoted = head.decode()
    lines = list(filter(str.strip, unquoted.replace("\r", "\n").split("\n")))
    lines = [line for line in lines if line[0] != "#"] or lines
    spaced = [line.split(None, 20)[:20] for line in lines[-5:] if "\t" not in line]
    if spaced and all(len(cells) > 1 and all(map(_is_bare_number, cells)) for cells in spaced):
        return " "  # Any commas are decimal ones.
    agreeing: dict[str, int] = {}
    for separator in filter(unquoted.__contains__, SEPARATORS.values()):
        counts = Counter(filter(None, map(str.count, lines, repeat(separator))))
        if 4 * counts.total() >= len(lines) > 0 and not (separator == " " and agreeing):
            agreeing[separator] = max(counts.values())
    best = max(agreeing.values(), default=0)
    return next((separator for separator, n in agreeing.items() if n >= 0.9 * best), ",")


def _is_bare_number(cell: str) -> bool:
    return is_number(cell) and cell.strip(",") == cell  # A comma beside a space is a separator.


def _single_spaced(data: bytes) -> bytes:
    """Make one space of each run of blanks, and none at the ends of a line."""
    uneven = (b"  ", b"\t", b" \n", b" \r", b"\n ", b"\r ")
    if not any(run in data for run in uneven) and b" " not in (data[:1], data[-1:]):
        return data
    if b'"' in data:
        data = re.sub(rb"(%s)|[ \t]++" % _QUOTED, lambda found: found[1] or b" ", data)
    else:
        data = data.replace(b"\t", b" ")
        while b"  " in data:
            data = data.replace(b"  ", b" ")
    for run in uneven[2:]:
        data = data.replace(run, run.strip(b" "))
    return data.strip(b" ")
