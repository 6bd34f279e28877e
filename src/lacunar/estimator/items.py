"""Finding items by label or by title."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Indices, Offsets
from lacunar.data.labels import LONGEST_LABEL, UNKNOWN, Labels, label_array, spelling
from lacunar.runtime.errors import (
    ParameterError,
    UnknownLabelError,
    counted,
    listed,
    suggestion,
    warn,
)

_YEAR = re.compile(r"\s*\(\d{4}\)$")
_ARTICLE_LAST = re.compile(r"^(.*), (the|an?)( \(.*)?$")


def as_list(labels: Any) -> Any:
    """Wrap a single label in a list. A collection of labels stays as it is."""
    if isinstance(labels, str | bytes) or not np.iterable(labels):
        return [labels]
    return labels if hasattr(labels, "dtype") or hasattr(labels, "null_count") else list(labels)


def tidy_label(label: Any, name: str) -> Any:
    """Return one label as a reader would, or refuse it."""
    if isinstance(label, str):
        label = unicodedata.normalize("NFC", label.strip())
    text = None if np.iterable(label) and not isinstance(label, str) else spelling(label)
    if not text or len(text) > LONGEST_LABEL:
        raise ParameterError(
            f"The {name} must be one label of 1 to {LONGEST_LABEL:,} characters, "
            f"not {listed([label])}."
        )
    return label


class ItemFinder:
    """Looks items up by label first, then by title.

    A title matches in any letter case, and without its year: "the matrix" finds
    "Matrix, The (1999)".
    """

    def __init__(self, labels: Labels, titles: pa.Array | None) -> None:
        self._labels, self._titles = labels, titles
        self._names: dict[int, dict[str, Any]] = {}
        self._by_title: dict[str, list[int]] | None = None

    def find(self, items: Any) -> Indices:
        """Return the position of each item, or `UNKNOWN`."""
        positions = self._labels.find(items)
        if self._titles is not None and (missed := np.flatnonzero(positions == UNKNOWN)).size:
            positions[missed] = list(map(self._find_title, _picked(items, missed)))
        return positions

    def find_known(self, items: Any, where: str) -> Indices:
        """As `find`, and report the unknown items."""
        positions = self.find(items)
        if (missed := np.flatnonzero(positions == UNKNOWN)).size:
            unknown = _picked(items, missed)
            how_many = counted(len(unknown), "unknown item")
            close = self._suggest(unknown[0]) if len(unknown) == 1 else ""
            warn(f"Skipped {how_many} in {where}: {listed(unknown)}.{close}")
        return positions

    def require(self, items: Any) -> Indices:
        """As `find`, and refuse an unknown item."""
        positions = self.find(items)
        if (missed := np.flatnonzero(positions == UNKNOWN)).size:
            (name,) = _picked(items, missed[:1])
            hint = self._suggest(name) or f" Its items are {listed(self._labels)}."
            raise UnknownLabelError(f"The model has no item {listed([name])}.{hint}")
        return positions

    def names(self, column: int) -> dict[str, Any]:
        """Return an item's label, and its title if the table has titles."""
        if column not in self._names:
            title = {} if self._titles is None else {"title": self._titles[column].as_py()}
            self._names[column] = {"item": self._labels[column], **title}
        return self._names[column]

    def _find_title(self, name: Any) -> int:
        if not isinstance(name, str):
            return UNKNOWN
        found = self._title_index().get(_key(name), [UNKNOWN])
        if len(found) > 1 and self._titles is not None:
            choices = [f"{self._labels[j]}: {self._titles[j].as_py()}" for j in found]
            raise UnknownLabelError(
                f"{name!r} is the title of {len(found)} items: {listed(choices)}. "
                "Give the id of the one that you mean."
            )
        return found[0]

    def _title_index(self) -> dict[str, list[int]]:
        if self._by_title is None:
            exact, loose = defaultdict(list), defaultdict(list)
            for position, title in enumerate(self._all_titles()):
                if title:
                    exact[key := _key(title)].append(position)
                    for variant in _variants(key):
                        loose[variant].append(position)
            self._by_title = {**loose, **exact}
        return self._by_title

    def _all_titles(self) -> list[str | None]:
        return [] if self._titles is None else self._titles.to_pylist()

    def _suggest(self, name: Any) -> str:
        if not isinstance(name, str) or name.isdigit() or len(self._labels) > 200_000:
            return ""
        names = self._all_titles() or self._labels
        return suggestion(name, (_YEAR.sub("", n) for n in names if isinstance(n, str)))


def _picked(items: Any, positions: Offsets) -> list[Any]:
    """Return some of a collection of labels, as Python objects."""
    if isinstance(items, pa.Array | pa.ChunkedArray):
        return list(label_array(items.take(positions)).to_pylist())
    names = list(items.tolist() if hasattr(items, "tolist") else items)
    return [names[k] for k in positions]


def _key(title: str) -> str:
    return " ".join(unicodedata.normalize("NFC", title).casefold().split())


def _variants(key: str) -> Iterable[str]:
    natural = _ARTICLE_LAST.sub(r"\2 \1\3", key)
    return {natural, _YEAR.sub("", natural), _YEAR.sub("", key)}
