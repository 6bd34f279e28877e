"""Finding items by a few words of their titles, or by their ids."""

import copy
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Floats, Offsets
from lacunar.data.labels import spelling
from lacunar.data.table import Table
from lacunar.io.grid import flags

_NO_TEXT = pa.array([], pa.large_string())


class TitleSearch:
    """Ignores letter case, accents, punctuation and word order. With no title, the id serves."""

    def __init__(self, table: Table, popularity: Floats) -> None:
        self._order = np.argsort(-popularity, kind="stable")
        self._spelled = self._names = self._titles = _NO_TEXT
        self._source: pa.Array | None = None
        self._take_in(table)

    def following(self, table: Table) -> "TitleSearch":
        """Return the search of a later table, in which items may be new or have other titles."""
        search = copy.copy(self)  # A twin of the model may share this one.
        if table.titles is not self._source or table.shape[1] > len(self._order):
            search._take_in(table)
        return search

    def _take_in(self, table: Table) -> None:
        """Fold only the names that are new, since folding is slow."""
        n_before, self._source = len(self._names), table.titles
        self._order = order = np.append(self._order, np.arange(len(self._order), table.shape[1]))
        added = pa.array(map(spelling, table.columns.take(order[n_before:])), _NO_TEXT.type)
        self._spelled = ids = pa.concat_arrays([self._spelled, added])
        titles = ids if table.titles is None else table.titles.take(order).cast(ids.type)
        names, gap = pc.coalesce(titles, ids), pa.nulls(len(added), ids.type)
        is_new = pc.not_equal(names, pa.concat_arrays([self._names, gap])).fill_null(True)
        folded = pa.concat_arrays([self._titles, gap])
        self._titles = pc.replace_with_mask(folded, is_new, _folded(names.filter(is_new)))
        self._ids, self._names = pc.utf8_lower(ids), names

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
