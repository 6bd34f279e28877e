"""Making users' text safe to show on a terminal."""

import re

# Control codes, and the marks that reorder text on screen.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""Spell out the characters that a terminal would obey.

    >>> print(printable("a\x1b[31m"))
    a\x1b[31m
    """
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)
