"""Finding items by label or by title."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from os import PathLike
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

_NOT_LABELS = bool, np.bool_, list, tuple, set, dict, np.ndarray, PathLike
_SEPARATOR = re.compile(r"[,;|\t]|::")
_YEAR = re.compile(r"\s*\(\d{4}\)$")
_ARTICLE_LAST = re.compile(r"^(.*), (the|an?)( \(.*)?$")


def as_list(labels: Any) -> Any:
    """Wrap a single label in a list. A collection of labels stays as it is."""
    if isinstance(labels, str | bytes) or not np.iterable(labels):
        return [labels]
    return labels if hasattr(labels, "dtype") or hasattr(labels, "null_count") else list(labels)


def flat_list(labels: Any, name: str) -> Any:
    """As `as_list`, and refuse what is not plainly labels. A frame of one field is that field."""
    if (shape := getattr(labels, "shape", ()))[1:] == (1,):
        is_frame = hasattr(labels, "columns")
        return (
            pa.table(dict(labels) if hasattr(labels, "iloc") else labels)[0]
            if is_frame
            else np.ravel(labels)
        )
    if len(shape) > 1 or isinstance(labels, Mapping | PathLike):
        found = f"a {type(labels).__name__}" + f" of shape {shape}" * bool(shape)
    else:
        labels = as_list(labels)
        sample = (
            labels if isinstance(labels, list) else _picked(labels, np.arange(min(len(labels), 1)))
        )
        odd = [label for label in sample if isinstance(label, _NOT_LABELS)]
        if not odd:
            return labels
        found = f"one that holds {listed(odd[:1])}"
    raise ParameterError(
        f"{name} must be a plain list of ids or titles, not {found}. "
        'From a frame, give the one field that holds them, such as frame["item"].'
    )


def tidy_label(label: Any, name: str) -> Any:
    """Return one label as a reader would, or refuse it."""
    if isinstance(label, str):
        label = unicodedata.normalize("NFC", label.strip())
    text = None if np.iterable(label) and not isinstance(label, str | bytes) else spelling(label)
    if not text or len(text) > LONGEST_LABEL:
        raise ParameterError(
            f"The {name} must be one label of 1 to {LONGEST_LABEL:,} characters, "
            f"not {listed([label])}."
        )
    return label


class ItemFinder:
    """Looks items up by label first, then by title.

    A title matches in any letter case, and without its year: "the matrix" finds
    "Matrix, The (1999)". Where ids are whole numbers, a whole number is never a title.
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

    def checked_list(self, items: Any, name: str) -> Any:
        """Return a list to allow or deny, or refuse one that would be misread."""
        items = flat_list(items, name)
        for entry in _picked(items, np.flatnonzero(self.find(items) == UNKNOWN)):
            fields, words = _SEPARATOR.split(str(entry)), str(entry).split()
            has_id = len(fields) > 1 and (self._labels.find(fields) != UNKNOWN).any()
            if has_id or (len(words) > 1 and (self._labels.find(words) != UNKNOWN).all()):
                raise ParameterError(
                    f"{listed([entry])} in {name} is not one item, but several fields. "
                    "Give each id or title by itself: in a file, one a line."
                )
        return items

    def share_titles(self, earlier: "ItemFinder") -> None:
        """Take over the index of a finder whose items had all the titles that these have."""
        self._by_title = earlier._by_title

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
        if not isinstance(name, str) or (name.isdecimal() and str(self._labels[0]).isdecimal()):
            return UNKNOWN
        found = self._title_index().get(title_key(name), [UNKNOWN])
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
                    exact[key := title_key(title)].append(position)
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
    if not len(positions):
        return []
    if isinstance(items, pa.Array | pa.ChunkedArray):
        return list(label_array(items.take(positions)).to_pylist())
    names = list(items.tolist() if hasattr(items, "tolist") else items)
    return [names[k] for k in positions]


def title_key(title: str) -> str:
    """Return what the spellings of a name share, whatever their case and spacing."""
    return " ".join(unicodedata.normalize("NFC", title).casefold().split())


def _variants(key: str) -> Iterable[str]:
    natural = _ARTICLE_LAST.sub(r"\2 \1\3", key)
    return {natural, _YEAR.sub("", natural), _YEAR.sub("", key)}
