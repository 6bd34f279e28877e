"""What each field of a frame is for: a number, a category, a group, a time, or none of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from lacunar.compute.kernel import Flags, Floats
from lacunar.data.labels import UNKNOWN, Labels, spelling
from lacunar.io.fields.names import words_of
from lacunar.io.write_back import time_fields
from lacunar.io.write_back.masked_matrix import holds_numbers, numbers_of
from lacunar.models.completion.stack.model import Rows
from lacunar.models.completion.stack.structure import Key, Likeness, choose, is_panel
from lacunar.runtime.errors import ParameterError, listed, suggestion

# Judgements. Text is a category if it has at most this many values, which are no longer than
# this on average, and if at most this share of its cells is unlike all the others.
_MOST_CLASSES, _LONGEST_CLASS, _MOST_SINGLE = 200, 50, 0.25
# A group or a time is known for this share of the rows, and only so many of each are tried.
_LEAST_KNOWN, _MOST_GROUPS, _MOST_TIMES = 0.8, 10, 4
_ID_WORDS = {"id", "uuid", "key", "ref", "zip", "zipcode", "postcode", "fips", "rownames"}


@dataclass(frozen=True)
class Schema:
    """The roles of a frame's fields, by the spelling of their names.

    Attributes
    ----------
    fields, classes
        The fields that are modelled, and for each its categories, or None for a number.
    passed
        Those that are neither modelled nor empty, and give no group or time.
    group, group_labels
        The fields that together name a row's group, and the groups that were seen.
    time, time_kinds, date_order
        The fields that together give a row's time, and how to read them.
    order_evidence
        If the order of the rows is their time, how alike neighbours were. Otherwise 0.
    """

    fields: list[str]
    classes: list[Labels | None]
    passed: list[str]
    group: list[str]
    group_labels: Labels
    time: list[str]
    time_kinds: list[str]
    date_order: str | None
    order_evidence: float

    @classmethod
    def of(cls, frame: Any, time: Any, group: Any, categories: Sequence[Any]) -> Self:
        """Work out the roles. `time` and `group` are "auto", None, or fields' names."""
        fields = fields_of(frame)
        named = {
            role: _named(fields, role, given)
            for role, given in [("time", time), ("group", group), ("categories", categories)]
        }
        kinds = {
            name: kind
            for name, field in fields.items()
            if (kind := time_fields.kind_of(name, field))
        }
        modelled: dict[str, Labels | None] = {}
        for name in map(_spelled, frame.columns):
            field = fields[name]
            is_stamp = kinds.get(name) in ("date", "clock", "period") or field.dtype.kind in "mM"
            if name in named["categories"]:
                modelled[name] = _labels(field, name)
            elif is_stamp or not field.notna().any() or _is_id(name, field):
                continue
            elif holds_numbers(field):
                modelled[name] = (
                    _labels(field, name)
                    if name in named["group"] and field.nunique() <= _MOST_CLASSES
                    else None
                )
            elif _is_category(field):
                modelled[name] = _labels(field, name)
        schema = cls(
            list(modelled), list(modelled.values()), [], [], Labels.of([]), [], [], None, 0.0
        )
        if not modelled:
            return schema
        if named["time"]:
            times = [schema._timed(fields, named["time"], kinds)]
        else:
            found = time_fields.candidates(kinds) if time == "auto" else []
            times = [schema._timed(fields, names, kinds) for names in found[:_MOST_TIMES]]
        schema = schema._with_structure(fields, times, time, named["group"] or group)
        used = {*modelled, *schema.group, *schema.time}
        names = map(_spelled, frame.columns)
        return replace(schema, passed=[n for n in names if n not in used and fields[n].count()])

    @property
    def is_category(self) -> Flags:
        """Whether each modelled field is one."""
        return np.array([labels is not None for labels in self.classes])

    @property
    def is_dated(self) -> bool:
        """Whether times are in seconds."""
        return time_fields.is_dated(self.time_kinds)

    def rows(self, frame: Any) -> Rows:
        """Return a frame as numbers. A category that was never seen, or is not there, is -1."""
        fields = fields_of(frame)
        lacking = [j for j, name in enumerate(self.fields) if name not in fields]
        unknown = pd.Series(np.nan, range(len(frame)))
        fields = dict.fromkeys([*self.fields, *self.group, *self.time], unknown) | fields
        values, groups = self._values(fields), self._groups(fields)
        values[:, lacking] = UNKNOWN
        times = self._times(fields)
        if self.order_evidence:  # Other rows may have been shuffled, or be too few to tell.
            order = Key(np.arange(len(values), dtype=float))
            evidence = Likeness(values, self.is_category)(self._key(groups, self.group), order)
            times = order.values if evidence >= self.order_evidence / 3 else times
        return Rows(values, groups, times)

    def sources(self, holed: Sequence[str] = ()) -> str:
        """Say what the holes of some fields are filled from. None can go by its own field."""
        parts, keys = ["the other fields in its row"] * (len(self.fields) > 1), {*self.group}
        if self.group and not (holed and keys.issuperset(holed)):
            parts.append(f"its group (one of {len(self.group_labels):,}, by {listed(self.group)})")
        keys |= {*self.time}
        if (self.time or self.order_evidence) and not (holed and keys.issuperset(holed)):
            source = listed(self.time) if self.time else "the order of the rows"
            parts.append(f"its neighbours in time (by {source})")
        parts = parts or ["its field's typical value"]
        words = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
        own = [name for name in holed if name in keys]
        if 0 < len(own) < len(holed):
            lacks = "group or neighbours" if set(own) <= {*self.group} else "neighbours"
            words += f". A row that lacks {listed(own)} has no {lacks}"
        return words

    def _with_structure(
        self, fields: dict[str, Any], times: list[Self], time: Any, group: Any
    ) -> Self:
        keys = [option._key(option._times(fields), option.time) for option in times]
        is_given = time not in ("auto", None)
        if is_given and np.isnan(keys[0].values).all():
            raise ParameterError(
                f"{listed(times[0].time)} holds no dates or numbers, so it cannot be the time."
            )
        usable = [
            k
            for k, key in enumerate(keys)
            if is_given or np.mean(~np.isnan(key.values)) >= _LEAST_KNOWN
        ]
        times, keys = [times[k] for k in usable], [keys[k] for k in usable]
        values = self._values(fields)
        options = _group_options(fields, keys) if group == "auto" else [group or []]
        groups = [self._grouped(fields, names) for names in options]
        group_keys = [option._key(option._groups(fields), option.group) for option in groups]
        # With a date, the order of the rows must make no difference.
        if time == "auto" and not any("date" in option.time_kinds for option in times):
            times, keys = [*times, self], [*keys, Key(np.arange(len(values), dtype=float))]
        likeness = Likeness(values, self.is_category)
        g, t = choose(likeness, group_keys, keys, needs_time=is_given)
        chosen = self if t is None else times[t]
        evidence = likeness(group_keys[g], keys[t]) if t is not None and not chosen.time else 0.0
        return replace(
            chosen,
            group=groups[g].group,
            group_labels=groups[g].group_labels,
            order_evidence=evidence,
        )

    def _timed(self, fields: dict[str, Any], names: list[str], kinds: dict[str, str]) -> Self:
        own = [kinds.get(name, "other") for name in names]
        if len(names) > 1 and names not in time_fields.candidates(
            dict(zip(names, own, strict=True))
        ):
            raise ParameterError(
                f"{listed(names)} do not make one time. Give one field, a date and a time of day, "
                "or fields named year, month, day and hour, in that order."
            )
        order = time_fields.date_order(fields[names[0]]) if own[0] == "date" else None
        return replace(self, time=names, time_kinds=own, date_order=order)

    def _grouped(self, fields: dict[str, Any], names: list[str]) -> Self:
        labels = sorted(_joined(fields, names).dropna().unique()) if names else []
        return replace(self, group=names, group_labels=Labels.of(labels))

    def _key(self, values: Floats, names: list[str]) -> Key:
        return Key(values, tuple(j for j, name in enumerate(self.fields) if name in names))

    def _values(self, fields: dict[str, Any]) -> Floats:
        columns = [
            numbers_of(fields[name]) if labels is None else _codes(fields[name], labels)
            for name, labels in zip(self.fields, self.classes, strict=True)
        ]
        return np.column_stack(columns)

    def _groups(self, fields: dict[str, Any]) -> Floats:
        if not self.group:
            return np.zeros(len(next(iter(fields.values()))))
        names = _joined(fields, self.group)
        codes = _codes(names, self.group_labels)
        is_new = codes == UNKNOWN
        codes[is_new] = len(self.group_labels) + pd.factorize(names[is_new], sort=True)[0]
        return codes

    def _times(self, fields: dict[str, Any]) -> Floats:
        if not self.time:
            return np.full(len(next(iter(fields.values()))), np.nan)
        return time_fields.times_of(
            [fields[name] for name in self.time], self.time_kinds, self.date_order
        )


def fields_of(frame: Any) -> dict[str, Any]:
    """Return a frame's fields, and the levels of an index that does more than count, by name."""
    fields = {_spelled(name): field for name, field in frame.items()}
    for k, name in enumerate(frame.index.names):
        level = pd.Series(frame.index.get_level_values(k), name=name)
        if name is not None or level.dtype.kind not in "iuf":
            fields.setdefault("index" if name is None else _spelled(name), level)
    return {name: field.reset_index(drop=True) for name, field in fields.items()}


def _spelled(name: Any) -> str:
    return spelling(name) or ""


def _named(fields: dict[str, Any], role: str, given: Any) -> list[str]:
    if given is None or (isinstance(given, str) and given == "auto"):
        return []
    names = [_spelled(name) for name in ([given] if isinstance(given, str | int) else given)]
    for name in (name for name in names if name not in fields):
        raise ParameterError(
            f"There is no field {name!r} to take the {role} from. The fields are "
            f"{listed(list(fields), 10)}.{suggestion(name, fields)}"
        )
    return names


def _counts(field: Any) -> Any:
    """Count each value. Lists and the like are all taken to differ."""
    try:
        counts = np.bincount(pd.factorize(field.dropna())[0])
    except (TypeError, NotImplementedError):
        return np.ones(field.count(), np.int64)
    return counts


def _is_id(name: str, field: Any) -> bool:
    words = words_of(name)
    if not words or words[-1] not in _ID_WORDS:
        return False
    return not holds_numbers(field) or not np.nansum(numbers_of(field) % 1)


def _is_category(field: Any) -> bool:
    counts = _counts(field)
    if len(counts) > _MOST_CLASSES:
        return False
    if isinstance(field.dtype, pd.CategoricalDtype) and counts.max() > 1:
        return True
    is_repeated = (counts == 1).sum() <= max(_MOST_SINGLE * counts.sum(), counts.max() > 1)
    return bool(
        is_repeated and field.dropna().iloc[:200].astype(str).str.len().mean() <= _LONGEST_CLASS
    )


def _labels(field: Any, name: str) -> Labels:
    distinct = {_spelled(value): value for value in field.dropna().unique()}
    if not 0 < len(distinct) <= _MOST_CLASSES:
        raise ParameterError(
            f"{name!r} has {len(distinct):,} values. A category has from 1 to {_MOST_CLASSES}."
        )
    return Labels.of([distinct[key] for key in sorted(distinct)])


def _codes(field: Any, labels: Labels) -> Floats:
    codes, distinct = pd.factorize(field)
    return np.asarray(np.append(labels.find(list(distinct)), np.nan)[codes])


def _joined(fields: dict[str, Any], names: list[str]) -> Any:
    """Return each row's group as text."""
    parts: list[Any] = []
    for name in names:
        codes, distinct = pd.factorize(fields[name])
        parts.append(
            pd.Series([*map(spelling, distinct), None], dtype="string")
            .take(codes)
            .reset_index(drop=True)
        )
    return parts[0].str.cat(parts[1:], sep=", ") if parts[1:] else parts[0]


def _group_options(fields: dict[str, Any], times: list[Key]) -> list[list[str]]:
    """List no groups, each field that may name them, and any sets that make a panel together."""
    sizes, keys, panels = {}, {}, []
    for name, field in fields.items():
        is_number = holds_numbers(field)
        if field.notna().mean() < _LEAST_KNOWN or (is_number and np.nansum(numbers_of(field) % 1)):
            continue
        counts = _counts(field)
        if not 1 < len(counts) <= counts.sum() / 2 or time_fields.kind_of(name, field):
            continue
        codes = pd.factorize(field)[0]
        key = Key(np.where(codes < 0, np.nan, codes))
        # A count differs within each time too, but takes many more values than one time has rows.
        may_name = not is_number or _is_id(name, field)
        if any(
            is_panel(key, time) and (may_name or len(counts) <= 2 * _most_at_once(time))
            for time in times
        ):
            panels.append(name)
        elif may_name:
            sizes[name], keys[name] = len(counts), key.values
    singles = sorted(sizes, key=lambda name: -sizes[name])[:_MOST_GROUPS]
    options = [
        [],
        *(
            [name]
            for name in [
                *sorted(panels, key=lambda n: fields[n].nunique())[:_MOST_GROUPS],
                *singles,
            ]
        ),
    ]
    for names in (c for size in (2, 3) for c in combinations(singles[:5], size) if not panels):
        key = Key(
            np.array([keys[name] for name in names]).T
            @ float(len(keys[names[0]])) ** np.arange(len(names))
        )
        if any(is_panel(key, time) for time in times):
            return [*options, list(names)]
    return options


def _most_at_once(time: Key) -> int:
    return int(np.unique(time.values[~np.isnan(time.values)], return_counts=True)[1].max(initial=0))
