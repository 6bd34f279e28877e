"""Dates and times in their usual spellings, as seconds since 1970."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Floats
from lacunar.data.clock import DAY, in_seconds
from lacunar.io.fields.names import key_of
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
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<zone>[+-]\d\d?):?(?P<zone_minute>\d\d)?)?)?$"
)
_MATCH_DATE = re.compile(_DATE, re.ASCII | re.IGNORECASE).match
_CLOCK = re.compile(r"(?i)\d\d?(:\d\d){1,2}(\.\d+)?( ?[ap]m)?|\d\d\.\d\d\.\d\d")
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SERIAL_OF_1970 = 25_569
_ENOUGH_DAYS = 5  # A judgement: fewer may be in order, or evenly spaced, by chance.


class DateOrderError(TableError):
    """No date of a field tells whether the day or the month comes first."""


def is_date(text: str) -> bool:
    """Tell whether `text` is written like a date."""
    return bool(_MATCH_DATE(text))


def is_clock(text: str) -> bool:
    """Tell whether `text` is written like a time of day."""
    return bool(_CLOCK.fullmatch(text))


def to_times(field: pa.ChunkedArray, where: str, date_order: str | None) -> Floats:
    """Return seconds since 1970, or numbers that are only an order. What is unreadable is NaN.

    A time without a zone is taken as UTC, so the result does not depend on the machine.
    """
    if pa.types.is_date(field.type):
        field = field.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(field.type):
        seconds: Floats = field.cast(pa.int64()).to_numpy() / _PER_SECOND[field.type.unit]
        return seconds
    if (numbers := cast_numbers(field, None)) is not None:
        infinite = np.isinf(numbers)
        return _from_numbers(np.where(infinite, np.nan, numbers) if infinite.any() else numbers)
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
        return _from_numbers(times[codes])
    return times[codes]


def from_serials(times: Floats, name: str) -> Floats:
    """Turn a spreadsheet's day numbers, from 1982 to 2064, into seconds if `name` says "date"."""
    is_serial = "date" in key_of(name) and not ((times < 30_000) | (times > 60_000)).any()
    return np.round((times - _SERIAL_OF_1970) * DAY) if is_serial else times


def evident_order(field: pa.ChunkedArray) -> str | None:
    """Return the `date_order` that the order of the lines or the dates' spacing shows, if one."""
    readings = {order: to_times(field, "", order) // DAY for order in ("day-first", "month-first")}
    unknown, other = map(np.isnan, readings.values())
    lines = {order: days[~unknown] for order, days in readings.items()}
    if (unknown != other).any() or len(np.unique(lines["day-first"])) < _ENOUGH_DAYS:
        return None
    turns = {o: min((np.diff(d) > 0).sum(), (np.diff(d) < 0).sum()) for o, d in lines.items()}
    if min(turns.values()) == 0 and max(turns.values()) > 1:
        return min(turns, key=turns.__getitem__)
    gaps = {order: np.diff(np.unique(days)).max() for order, days in lines.items()}
    dense, sparse = sorted(gaps, key=gaps.__getitem__)
    dates = lines[sparse].astype(np.int64).astype("M8[D]")
    could_be_months = (dates == dates.astype("M8[M]")).all()  # Months go by their first day.
    is_daily, is_monthly = gaps[dense] <= 3 and not could_be_months, 28 <= gaps[dense] <= 31
    return dense if (is_daily or is_monthly) and gaps[sparse] > 9 * gaps[dense] else None


def _from_numbers(numbers: Floats) -> Floats:
    """Turn 20240131, 20240131143000 and small units since 1970 into seconds."""
    sample = numbers[:: len(numbers) // 1000 + 1]
    sample = sample[sample > 0]
    for scale in 1, 10**6:
        if np.isfinite(_from_digits(sample, scale)).sum() > 0.7 * len(sample):
            return _from_digits(numbers, scale)
    return in_seconds(numbers)


def _from_digits(numbers: Floats, scale: int) -> Floats:
    date, clock = np.divmod(numbers, scale)
    date = np.where((date > 1900_00_00) & (date < 2200_00_00), date, np.nan)
    seconds = clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100
    midnights = _midnights(date // 10_000, date // 100 % 100, date % 100)
    return np.where((seconds < DAY) & (clock % 1 == 0), midnights + seconds, np.nan)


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
    return _midnights(year, month, day) + _time_of_day(parts)


def _midnights(year: Floats, month: Floats, day: Floats) -> Floats:
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64)
    start, end = ((months + k).astype("M8[M]").astype("M8[D]").astype(np.int64) for k in (0, 1))
    is_real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(is_real, (start + day - 1) * DAY, np.nan)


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
