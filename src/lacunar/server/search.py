"""Finding items by a few words of their titles, or by their ids."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Floats, Offsets
from lacunar.data.labels import spelling
from lacunar.data.table import Table
from lacunar.io.grid import flags


class TitleSearch:
    """Ignores letter case, accents, punctuation and word order. With no title, the id serves."""

    def __init__(self, table: Table, popularity: Floats) -> None:
        self._order = np.argsort(-popularity, kind="stable")
        ids = pa.array(map(spelling, table.columns), pa.large_string()).take(self._order)
        titles = ids if table.titles is None else table.titles.take(self._order).cast(ids.type)
        self._ids, self._titles = pc.utf8_lower(ids), _folded(pc.coalesce(titles, ids))

    def find(self, query: str) -> Offsets:
        """Return the matching columns: the closest kind of match first, and then the most popular.

        The kinds are the id itself, the whole phrase, the starts of words, the start of an id,
        and parts of words.
        """
        if not (query := query.strip()):
            return self._order
        code, words = query.lower(), _folded(pa.array([query]))[0].as_py().split()
        inside = np.full(len(self._order), bool(words))
        for word in set(words):
            inside &= flags(pc.match_substring(self._titles, word))
        phrase, starts = np.zeros((2, len(self._order)), np.bool_)
        left = np.arange(len(self._order) if words else 0)
        for word in set(words):
            left = left[flags(pc.match_substring_regex(self._titles.take(left), _spaced(word)))]
        starts[left] = True
        if words:
            phrase = flags(pc.match_substring_regex(self._titles, _spaced("".join(words)) + " "))
        is_id, opens_id = flags(pc.equal(self._ids, code)), flags(pc.starts_with(self._ids, code))
        kinds = np.stack([is_id, phrase, starts, opens_id, inside])
        found = np.flatnonzero(kinds.any(axis=0))
        return self._order[found[np.argsort(kinds[:, found].argmax(axis=0), kind="stable")]]


def _folded(texts: pa.Array) -> pa.Array:
    """Return each text's words, with one space before and after each."""
    texts = pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))
    for old, new in (
        (r"[\x{300}-\x{36f}]", ""),
        ("ß", "ss"),
        ("ς", "\N{GREEK SMALL LETTER SIGMA}"),
        ("&", " and "),
        (r"(?s)^(.*)$", r" \1 "),
        (r"[\pP\pZ\s`]+", " "),
    ):
        texts = pc.replace_substring_regex(texts, old, new)
    return texts


def _spaced(word: str) -> str:
    """Match from the start of a word and across breaks, so that "spiderman" finds Spider-Man."""
    return " " + " ?".join(map(re.escape, word))
