"""Text in blocks, as the Netflix Prize's: a line `N:` names the item of the lines below it."""

import re

_STARTS = re.compile(rb"(\w+):\r?\n([^\r\n]*[^\r\n:])\r?\n")
_HEADING = re.compile(rb"(?m)^(\w+):(?=\r?$)")
_LINE = re.compile(rb"(?m)^(?=[^\r\n])")


def as_lines(data: bytes) -> bytes | None:
    """Return blocks as a CSV with the item on each line, or None for any other text.

    The header takes the first heading's place and the others become blank, so lines keep their
    numbers.
    """
    if not (start := _STARTS.match(data)) or not start[1].isdigit():
        return None
    names = [b"item", b"user", *(b"field %d" % (j + 2) for j in range(start[2].count(b",")))]
    _, *parts = _HEADING.split(data)
    blocks = zip(parts[::2], parts[1::2], strict=True)
    return b"".join([b",".join(names), *(_LINE.sub(item + b",", lines) for item, lines in blocks)])
