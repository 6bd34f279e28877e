"""Dates and times in their usual spellings, as seconds since 1970."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Floats
from lacunar.io.fields.numbers import cast_numbers
from lacunar.io.grid import encode, flags, is_text
from lacunar.io.options import option
from lacunar.runtime.errors import TableError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{1,4}}|{_MONTH})(?P<mark>[-/. ])[ ]?(?P<b>\d{{1,2}}|{_MONTH})(?:st|nd|rd|th)?"
    r"[-/., ]{1,2}(?P<c>\d{4}|\d{1,2})"
    r"(?:[t, ]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_MATCH_DATE = re.compile(_DATE, re.ASCII | re.IGNORECASE).match
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class DateOrderError(TableError):
    """No date of a field tells whether the day or the month comes first."""


def is_date(text: str) -> bool:
    """Tell whether `text` is written like a date."""
    return bool(_MATCH_DATE(text))


def to_times(field: pa.ChunkedArray, where: str, date_order: str | None) -> Floats:
    """Return seconds since 1970, or a numeric field's own numbers. What is unreadable is NaN.

    A time without a zone is taken as UTC, so the result does not depend on the machine.
    """
    if pa.types.is_date(field.type):
        field = field.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(field.type):
        seconds: Floats = field.cast(pa.int64()).to_numpy() / _PER_SECOND[field.type.unit]
        return seconds
    if (numbers := cast_numbers(field, None)) is not None:
        infinite = np.isinf(numbers)
        return np.where(infinite, np.nan, numbers) if infinite.any() else numbers
    if not is_text(field):
        return np.full(len(field), np.nan)
    for iso in pa.timestamp("us"), pa.timestamp("us", "UTC"):
        with suppress(pa.ArrowInvalid):
            field[:200].cast(iso)
            return to_times(field.cast(iso), where, date_order)
    codes, distinct = encode(field)
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(distinct.fill_null("")))
    texts = pc.replace_substring_regex(texts, r"[\pZ\s]+", " ")
    times = _dates(texts, where, date_order)
    if np.isnan(times).all():
        grouped = pc.match_substring_regex(texts, r"^\d{1,3}([ ,.']\d{3}){2,}$")
        digits = pc.replace_substring_regex(texts, r"\D", "")
        times = _numbers(pc.if_else(grouped, digits, pc.replace_substring(texts, ",", ".")))
    return times[codes]


def _dates(texts: pa.Array, where: str, date_order: str | None) -> Floats:
    found = pc.extract_regex(texts, _DATE)
    parts = {part.name: array for part, array in zip(found.type, found.flatten(), strict=True)}
    a_named, b_named = (_month_numbers(parts[name]) for name in "ab")
    a, b = np.fmax(_numbers(parts["a"]), a_named), np.fmax(_numbers(parts["b"]), b_named)
    c = _numbers(parts["c"])
    year_first = a > 31
    unsettled = ~year_first & np.isnan(a_named) & np.isnan(b_named) & ~np.isnan(a)
    if date_order is None and (a != b)[unsettled].any():
        days_lead, days_follow = (a[unsettled] > 12).any(), (b[unsettled] > 12).any()
        dotted = flags(pc.equal(parts["mark"], "."))[unsettled].all()  # Always day first.
        if days_lead == days_follow and not dotted:
            example = texts[int((unsettled & (a != b)).argmax())].as_py()
            raise DateOrderError(
                f"{where} has dates such as {example!r}, where the day or the month could come "
                f"first. Pass {option('date_order', 'day-first')}, or month-first."
            )
        date_order = "month-first" if days_follow and not days_lead else "day-first"
    month_first = ~np.isnan(a_named) | (unsettled & (date_order == "month-first"))
    year, month = np.where(year_first, a, c), np.where(month_first, a, b)
    day = np.where(year_first, c, np.where(month_first, b, a))
    year += np.where(year < 69, 2000, np.where(year < 100, 1900, 0))  # As POSIX reads %y.
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64)
    start, end = ((months + k).astype("M8[M]").astype("M8[D]").astype(np.int64) for k in (0, 1))
    is_real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(is_real, (start + day - 1) * 86400 + _time_of_day(parts), np.nan)


def _time_of_day(parts: dict[str, pa.Array]) -> Floats:
    hour, minute, second, zone, zone_minute = (
        np.nan_to_num(_numbers(parts[name]))
        for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    am, pm = (flags(pc.equal(parts["half"], half)) for half in ("am", "pm"))
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    seconds: Floats = (hour - zone) * 3600 + (minute - np.copysign(zone_minute, zone)) * 60 + second
    return seconds


def _month_numbers(texts: pa.Array) -> Floats:
    found = pc.index_in(pc.utf8_slice_codeunits(texts, 0, 3), pa.array(_MONTHS))
    months: Floats = found.to_numpy(zero_copy_only=False) + 1.0
    return months


def _numbers(texts: pa.Array) -> Floats:
    readable = pc.match_substring_regex(texts, r"^[+-]?\d{1,30}(\.\d+)?(e[+-]?\d\d?)?$")
    numbers = pc.if_else(readable, texts, None).cast(pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False))
