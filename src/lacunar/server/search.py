"""Finding items by a few words of their titles."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Floats
from lacunar.data.table import Table
from lacunar.io.grid import flags


class TitleSearch:
    """Ignores letter case, accents and word order. An item with no title goes by its id."""

    def __init__(self, table: Table, popularity: Floats) -> None:
        titles = [None] * table.shape[1] if table.titles is None else table.titles.to_pylist()
        names = [str(title or label) for title, label in zip(titles, table.columns, strict=True)]
        self._order = np.argsort(-popularity, kind="stable")
        self._names = pa.array((f" {_folded(names[k])}" for k in self._order), pa.large_string())

    def find(self, query: str, n: int) -> list[int]:
        """Return matching columns, the most popular first, and matches inside a word last."""
        holds, starts = np.ones((2, len(self._order)), np.bool_)
        for word in set(_folded(query).split()):
            holds &= flags(pc.match_substring(self._names, word))
            starts &= flags(pc.match_substring(self._names, f" {word}"))
        found = np.concatenate([self._order[starts][:n], self._order[holds & ~starts][:n]])
        return [int(column) for column in found[:n]]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    parts = unicodedata.normalize("NFKD", text.casefold())
    return "".join(part for part in parts if not unicodedata.combining(part))
