"""Lines that hold nothing but plain numbers, parsed straight from their bytes."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats, kernel
from lacunar.runtime.threads import parallel_map

Bytes = NDArray[np.uint8]

_PIECE = 2 << 20
_MOST_DIGITS = 15  # Digits and their power of ten are then exact, so their ratio rounds rightly.
_POWERS = 10.0 ** np.arange(_MOST_DIGITS + 1)
_FEED, _RETURN, _MINUS, _POINT, _ZERO = b"\n\r-.0"


class Parsed(NamedTuple):
    """The values by field, with NaN for an empty cell.

    A field is `respelled` if printing its values as integers would not give back its text, and
    `gapped` if it has an empty cell.
    """

    values: Floats
    respelled: Flags
    gapped: Flags


def parse_numbers(
    data: bytes, start: int, stop: int, width: int, separator: int, *, points: bool
) -> Parsed | None:
    """Parse lines of `width` cells such as `12` or `-3.5`, or return None if there is any other.

    A decimal point is allowed only with `points`. Lines end in LF or CRLF.
    """
    cuts = [start]
    while cuts[-1] < stop:
        cuts.append(data.find(b"\n", cuts[-1] + _PIECE, stop) + 1 or stop)
    pieces = [np.frombuffer(data, np.uint8, b - a, a) for a, b in pairwise(cuts)]
    if pieces[-1][-1] != _FEED:
        pieces[-1] = np.frombuffer(pieces[-1].tobytes() + b"\n", np.uint8)
    firsts = np.cumsum([0, *parallel_map(lambda piece: np.count_nonzero(piece == _FEED), pieces)])
    if width * firsts[-1] > stop - start + 1:  # Too few bytes for that many cells.
        return None
    values = np.empty((width, firsts[-1]))
    respelled, gapped = np.zeros((2, len(pieces), width), np.bool_)
    failures: list[int] = []

    def parse(k: int) -> None:
        outputs = values, respelled[k], gapped[k]
        if failures or not _parse(pieces[k], firsts[k], separator, points, *outputs):
            failures.append(k)

    parallel_map(parse, range(len(pieces)))
    return None if failures else Parsed(values, respelled.any(axis=0), gapped.any(axis=0))


@kernel
def _parse(
    text: Bytes,
    line: int,
    separator: int,
    points: bool,
    out: Floats,
    respelled: Flags,
    gapped: Flags,
) -> bool:
    """Write the lines of `text` to `out[:, line:]`, and tell whether all of them were plain.

    The caller guarantees that `text` ends in a line feed, which stops every inner loop, and that
    `out` has room for one line for each line feed.
    """
    p, width = 0, out.shape[0]
    while p < len(text):
        for field in range(width):
            negative = text[np.uint64(p)] == _MINUS
            p += negative
            first, point, digits = p, 0, 0
            while True:
                byte = int(text[np.uint64(p)])
                if np.uint8(byte - _ZERO) < 10:
                    digits = 10 * digits + byte - _ZERO
                elif byte == _POINT and points and not point and p > first:
                    point = p
                else:
                    break
                p += 1
            length = p - first
            if length > _MOST_DIGITS or (negative and not length):
                return False
            value = digits / _POWERS[np.uint64(p - point - 1)] if point else float(digits)
            if not length:
                value, gapped[field] = np.nan, True
            elif (point or negative or (length > 1 and text[np.uint64(first)] == _ZERO)) and (
                not respelled[field]  # Threads share cache lines here: write seldom.
            ):
                respelled[field] = True
            out[np.uint64(field), np.uint64(line)] = -value if negative else value
            if field == width - 1 and byte == _RETURN:
                p += 1
                byte = int(text[np.uint64(p)])
            if byte != (_FEED if field == width - 1 else separator):
                return False
            p += 1
        line += 1
    return True
