"""A one-pass parser for delimited text with no quotes and the same number of fields a line."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats, Indices, kernel
from lacunar.runtime.threads import parallel_map

Bytes = NDArray[np.uint8]

_PIECE = 2 << 20
_MOST_DIGITS = 15  # 10¹⁵ < 2⁵³, so digits / 10ᵏ divides exact floats and is correctly rounded.
_POWERS = 10.0 ** np.arange(_MOST_DIGITS + 1)
_FEED, _RETURN, _MINUS, _POINT, _ZERO = b"\n\r-.0"


class Parsed(NamedTuple):
    """The numeric fields and the text fields, each in the order of the file.

    Attributes
    ----------
    numbers
        A row for each field, with NaN for an empty cell.
    texts
        For each field, its pieces as offsets and characters.
    respelled
        For each field: whether printing its values as integers would change its text.
    gapped
        For each field: whether it has an empty cell.
    """

    numbers: Floats
    texts: list[list[tuple[Indices, Bytes]]]
    respelled: Flags
    gapped: Flags


def parse_lines(
    data: bytes, start: int, stop: int, is_text: Flags, separator: int, *, points: bool
) -> Parsed | None:
    """Parse lines with a cell for each entry of `is_text`. Return None if any line differs.

    A number is like `12`, or with `points` like `-3.5`. Lines end in LF or CRLF.
    """
    cuts = [start]
    while cuts[-1] < stop:
        cuts.append(data.find(b"\n", cuts[-1] + _PIECE, stop) + 1 or stop)
    pieces = [np.frombuffer(data, np.uint8, b - a, a) for a, b in pairwise(cuts)]
    if max(map(len, pieces)) > 2 * _PIECE:
        return None
    if pieces[-1][-1] != _FEED:
        pieces[-1] = np.frombuffer(pieces[-1].tobytes() + b"\n", np.uint8)
    firsts = np.cumsum([0, *parallel_map(lambda piece: np.count_nonzero(piece == _FEED), pieces)])
    width, n_texts = len(is_text), int(is_text.sum())
    if width * firsts[-1] > stop - start + 1:  # Too few bytes for that many cells.
        return None
    numbers = np.empty((width - n_texts, firsts[-1]))
    respelled, gapped = np.zeros((2, len(pieces), width), np.bool_)
    failures: list[int] = []

    def parse(k: int) -> list[tuple[Indices, Bytes]]:
        offsets = np.zeros((n_texts, firsts[k + 1] - firsts[k] + 1), np.int32)
        characters = np.empty((n_texts, len(pieces[k])), np.uint8)
        outputs = numbers, firsts[k], offsets, characters, respelled[k], gapped[k]
        if failures or not _parse(pieces[k], is_text, separator, points, *outputs):
            failures.append(k)
        return [
            (ends, text[: ends[-1]].copy()) for ends, text in zip(offsets, characters, strict=True)
        ]

    texts = [list(field) for field in zip(*parallel_map(parse, range(len(pieces))), strict=True)]
    return None if failures else Parsed(numbers, texts, respelled.max(axis=0), gapped.max(axis=0))


@kernel
def _parse(
    text: Bytes,
    is_text: Flags,
    separator: int,
    points: bool,
    numbers: Floats,
    first_line: int,
    offsets: Indices,
    characters: Bytes,
    respelled: Flags,
    gapped: Flags,
) -> bool:
    """Write the lines of `text` to the outputs, and say whether all of them could be parsed.

    The caller guarantees that `text` ends in a line feed, which stops every inner loop, and that
    the outputs have room for one line for each line feed. Flags are tested before they are set,
    as threads share their cache lines.
    """
    p, line, last = 0, 0, len(is_text) - 1
    while p < len(text):
        n_texts = 0
        for field in range(last + 1):
            first, byte = p, int(text[np.uint64(p)])
            if is_text[field]:
                slot = np.uint64(n_texts)
                shift = offsets[slot, np.uint64(line)] - p
                while byte != separator and byte != _FEED and byte != _RETURN:
                    characters[slot, np.uint64(p + shift)] = byte
                    p += 1
                    byte = int(text[np.uint64(p)])
                offsets[slot, np.uint64(line + 1)] = p + shift
                n_texts += 1
            else:
                negative = byte == _MINUS
                p += negative
                is_padded, point, digits = text[np.uint64(p)] == _ZERO, 0, 0
                while True:
                    byte = int(text[np.uint64(p)])
                    if np.uint8(byte - _ZERO) < 10:
                        digits = 10 * digits + byte - _ZERO
                    elif byte == _POINT and points and not point and p > first + negative:
                        point = p
                    else:
                        break
                    p += 1
                if p - first - negative > _MOST_DIGITS or (negative and p - first == 1):
                    return False
                if (point or negative or (is_padded and p - first > 1)) and not respelled[field]:
                    respelled[field] = True
                value = digits / _POWERS[np.uint64(p - point - 1)] if point else float(digits)
                value = np.nan if p == first else -value if negative else value
                numbers[np.uint64(field - n_texts), np.uint64(first_line + line)] = value
            if p == first and not gapped[field]:
                gapped[field] = True
            if field == last and byte == _RETURN:
                p += 1
                byte = int(text[np.uint64(p)])
            if byte != (_FEED if field == last else separator):
                return False
            p += 1
        line += 1
    return True
