"""Numbers as people type them, with either decimal mark and any spelling of "missing"."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Flags, Floats
from lacunar.data.notes import Note
from lacunar.io.grid import encode, flags, is_text
from lacunar.io.options import Options, option
from lacunar.runtime.errors import TableError, counted, listed

NA_WORDS = frozenset(["na", "n/a", "nan", "null", "none", "<na>", "#n/a", "\\n"])
"""How programs write a missing value."""

_UNKNOWN = NA_WORDS | {
    *("n.a.", "n.a", "nd", "n.d.", "nil", "missing", "unknown", "?", ".", "..", "...", ":", "-nan"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"),
}
_BLANK = frozenset(["", "-", "--", "–", "\u2014", "−"])
_TRUTHS = {"true": "1", "false": "0"}


def _pattern(decimal: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
    return rf"^[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_MATCHERS = {mark: re.compile(pattern, re.ASCII).match for mark, pattern in _PATTERNS.items()}
_UNIT = re.compile(r"[$€£¥%] ?| [$€£¥%]")
_FLAGGED = re.compile(r"^(.*[\d:]) [bcdefnprsuz]{1,3}$")  # SDMX's: p is provisional, e estimated.
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


class Numbers(NamedTuple):
    """Values, with NaN where there is none, and which of those were NA and not merely blank."""

    values: Floats
    unknown: Flags | None
    notes: tuple[str, ...] = ()


def is_number(text: str) -> bool:
    """Tell whether `text` reads as a number with either decimal mark."""
    if text.replace(".", "", 1).isdecimal():
        return True
    return (not text.isalpha() or text.lower() in _TRUTHS) and bool(_marks(_plain(text)))


def is_missing(text: str) -> bool:
    """Tell whether `text`, in a field of numbers, stands for no value."""
    return text in _BLANK or text.casefold() in _UNKNOWN or text.startswith(": ")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that most of the telling cells use, if there are any."""
    votes = Counter[str]()
    for cell, n_uses in Counter(filterfalse(str.isdecimal, cells)).items():
        votes[_marks(cell)] += n_uses
    points, commas = votes["."], votes[","]
    return None if points == commas else "." if points > commas else ","


def to_numbers(
    field: pa.ChunkedArray,
    at: Callable[[int], str],
    options: Options,
    decimal: str | None,
    nulls_are_blank: bool = True,
) -> Numbers:
    """Convert a field, or raise an error that names the first cell that is no finite number.

    `decimal` is the mark to assume where the values themselves allow both. `at` words the place
    of a position. The values of `options.missing` count as blank.
    """
    declared = _declared(options)
    values = cast_numbers(field, options.decimal or decimal)
    if values is None:
        if not is_text(field):
            raise TableError(f"{at(0)} holds {field.type}, not numbers. Choose {option('value')}.")
        values, unknown, notes = _parse(field, at, declared, options.decimal, decimal)
    else:
        notes = ()
        unknown = np.isnan(values)
        if declares_na(options):
            unknown[:] = False
        elif nulls_are_blank and field.null_count:
            unknown &= flags(field.is_valid())
    values = without_codes(values, options)
    if (infinite := np.isinf(values)).any():
        raise TableError(
            f"{at(int(infinite.argmax()))} is infinite. Correct it, or pass "
            f"{option('missing', str(values[infinite][0]))}."
        )
    return Numbers(values, unknown if unknown.any() else None, notes)


def declares_na(options: Options) -> bool:
    """Tell whether the user wants NA, in any spelling, to be taken as a blank."""
    return bool(_declared(options) & NA_WORDS)


def without_codes(values: Floats, options: Options) -> Floats:
    """Return `values` with NaN in place of the numbers that `options.missing` lists."""
    words = (str(word).strip().replace(",", ".") for word in options.missing)
    codes = [float(word) for word in words if re.fullmatch(r"[+-]?(inf|\d*\.?\d+(e.?\d+)?)", word)]
    if not codes:
        return values
    return np.where(np.isin(values, np.array(codes, values.dtype)), np.nan, values)


def cast_numbers(field: pa.ChunkedArray, decimal: str | None) -> Floats | None:
    """Convert a field that is numeric already or plainly written. Return None for any other."""
    if pa.types.is_temporal(field.type):
        return None
    # Unless the point is known to be the decimal mark, 1.000 needs a closer look.
    plain = pa.float64() if decimal == "." or not is_text(field) else pa.int64()
    try:
        field[:200].cast(plain, safe=False)  # Failing costs as much as succeeding: fail early.
        values: Floats = field.cast(plain, safe=False).to_numpy().astype(np.float64, copy=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return values


def _declared(options: Options) -> set[str]:
    words = {str(word).strip().lower() for word in options.missing}
    return words | _UNKNOWN if words & NA_WORDS else words


def _parse(
    field: pa.ChunkedArray,
    at: Callable[[int], str],
    declared: set[str],
    given: str | None,
    assumed: str | None,
) -> tuple[Floats, Flags, tuple[str, ...]]:
    codes, distinct = encode(field)
    texts = pc.utf8_trim_whitespace(distinct.fill_null(""))
    notes: tuple[str, ...] = ()
    if (flagged := flags(pc.match_substring_regex(texts, _FLAGGED.pattern))).any():
        n_flagged, example = int(flagged[codes].sum()), texts[int(flagged.argmax())].as_py()
        text = f"A letter follows {counted(n_flagged, 'value')}, as in {example!r}"
        notes = (Note(f"{text}. It is taken as a flag, and no part of the number.", "flags"),)
        texts = pc.replace_substring_regex(texts, _FLAGGED.pattern, r"\1")
    lowered = pc.utf8_lower(texts)
    blank, unknown = (
        flags(pc.is_in(lowered, pa.array(words))) for words in (_BLANK | declared, _UNKNOWN)
    )
    unknown = unknown & ~blank
    present = ~(blank | unknown)
    decorated = present & ~flags(pc.match_substring_regex(texts, r"^[+-]?[\d.,]+([eE][+-]?\d+)?$"))
    plain = pa.array(map(_plain, texts.filter(decorated).to_pylist()), texts.type)
    texts = pc.replace_with_mask(texts, pa.array(decorated), plain)
    fits = {m: flags(pc.match_substring_regex(texts, p)) & present for m, p in _PATTERNS.items()}

    def first(faulty: Flags) -> str:
        line = int(faulty[codes].argmax())
        return f"{at(line)} holds {listed([field[line].as_py()])}"

    points, commas = (fits["."] & ~fits[","])[codes].sum(), (fits[","] & ~fits["."])[codes].sum()
    mark = given or ("," if commas > points else "." if points else assumed)
    mark = mark or _unsaid_mark(texts, present & fits["."], first)
    if (faulty := present & ~fits[mark]).any():
        word = distinct[int(codes[faulty[codes].argmax()])].as_py().strip()
        if is_number(word):
            raise TableError(
                f"{first(faulty)}, but the decimal mark is {mark!r} ({option('decimal')}). "
                "Write all numbers in one way."
            )
        raise TableError(
            f"{first(faulty)}, which is not a {'finite ' * ('inf' in word.lower())}number. "
            f"Correct it, or name it with {option('missing')} if it stands for no value."
        )
    digits = pc.replace_substring_regex(texts.filter(present), f"[^0-9eE+{mark}\\-]", "")
    values = np.full(len(texts), np.nan)
    values[present] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
    return values[codes], unknown[codes], notes


def _unsaid_mark(texts: pa.Array, numbers: Flags, first: Callable[[Flags], str]) -> str:
    """Return the decimal mark for numbers that are all whole, or like 1.234 or 1,234."""
    for mark, other in (".", ","), (",", "."):
        marked = flags(pc.match_substring(texts, mark)) & numbers
        if not marked.any():
            continue
        if mark == "." and marked[numbers].all():
            return mark  # Three decimals on every value is a printing format.
        if not marked[numbers].all() and flags(pc.ends_with(texts, "0"))[marked].any():
            return other  # Whoever writes 3 for 3.000 would write 1.2 for 1.200.
        raise TableError(
            f"{first(marked)}, where the mark could set off decimals or thousands. "
            f"Pass {option('decimal', '.')} or {option('decimal', ',')}."
        )
    return "."


def _marks(text: str) -> str:
    """Return the decimal marks with which `text` is a number."""
    return "".join(mark for mark, match in _MATCHERS.items() if len(text) < 400 and match(text))


def _plain(text: str) -> str:
    """Strip currency signs, make digits and minus signs ASCII, and turn (12) and 12- into -12."""
    if not text.isascii():
        text = re.sub("[²³¹⁰-⁹₀-₉]", "^", text)  # A footnote mark must not become a digit.
        text = unicodedata.normalize("NFKC", text).translate(str.maketrans("−–\u2019", "--'"))
    text = _UNIT.sub("", _FLAGGED.sub(r"\1", text), count=1)
    if negative := _NEGATIVE.fullmatch(text):
        return f"-{negative[1] or negative[2]}"
    return _TRUTHS.get(text.lower(), text)
