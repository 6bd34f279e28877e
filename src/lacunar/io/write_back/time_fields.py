"""The fields of a frame that may say when a row happened, alone or together."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lacunar.compute.kernel import Floats
from lacunar.data.clock import DAY
from lacunar.io.fields.dates import DateOrderError, evident_order, is_date, to_times
from lacunar.io.fields.names import words_of
from lacunar.io.write_back.masked_matrix import holds_numbers

_JUDGED = 24
_CLOCK = r"^(\d\d?)[:.](\d\d)(?:[:.](\d\d))? ?([ap]m)?$"
_PERIOD = r"^(\d{4})[-/ ]?([-/mqw])(\d\d?)$"
_IN_A_YEAR = {"-": 12, "/": 12, "m": 12, "q": 4, "w": 52.18}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_UNITS = {
    word: unit
    for unit, words in {
        "year": "year yr years jahr annee ano anno",
        "quarter": "quarter qtr quartal",
        "month": "month mon mnth monat mois mes",
        "week": "week wk woche",
        "day": "day days tag jour dia",
        "hour": "hour hr hours",
        "minute": "minute minutes",
        "other": "time timestamp ts t date period wave visit step cycle round epoch occasion",
    }.items()
    for word in words.split()
}
_SECONDS = {"day": DAY, "hour": 3600, "minute": 60}


def kind_of(name: Any, field: Any) -> str | None:
    """Return "date", "clock", "period", a unit such as "month", "other", or None for no time."""
    if field.dtype.kind == "M" or isinstance(field.dtype, pd.PeriodDtype):
        return "date"
    words = words_of(str(name))
    unit = _UNITS.get(words[-1]) if words else None
    if field.dtype.kind == "m" or holds_numbers(field):
        return "other" if field.dtype.kind == "m" else unit if len(words) == 1 else unit and "other"
    texts = _texts(field.dropna().iloc[:_JUDGED])
    found = {
        "date": texts.map(is_date),
        "clock": texts.str.match(_CLOCK),
        "period": texts.str.match(_PERIOD),
        "month": texts.str[:3].isin(_MONTHS) & (unit == "month"),
    }
    return next((kind for kind, fits in found.items() if 2 * fits.sum() > len(texts)), None)


def candidates(kinds: dict[Any, str]) -> list[list[Any]]:
    """List the sets of fields that may make a time, the likeliest first."""
    first = {kind: name for name, kind in reversed(kinds.items())}

    def present(*wanted: str) -> list[Any]:
        return [first[kind] for kind in wanted if kind in first]

    within_a_day = present("clock") or present("hour", "minute")
    found = [[name, *within_a_day] for name, kind in kinds.items() if kind == "date"]
    if present("month") and present("day"):
        found.append(present("year", "month", "day") + within_a_day)
    elif present("year") and (parts := present("month", "week", "quarter")):
        found.append([first["year"], parts[0]])
    elif present("day") and within_a_day:
        found.append([first["day"], *within_a_day])
    return found + [[name] for name, kind in kinds.items() if kind != "date"]


def date_order(field: Any) -> str | None:
    """Return the order of day and month in a field of text, or None if it shows none."""
    if field.dtype.kind == "M":
        return None
    texts = _arrow(field)
    try:
        known = to_times(texts, "", None)
    except DateOrderError:
        return evident_order(texts) or _denser_order(texts)
    fits = [o for o in _ORDERS if np.array_equal(to_times(texts, "", o), known, equal_nan=True)]
    return fits[0] if len(fits) == 1 else None


def is_dated(kinds: list[str]) -> bool:
    """Say whether such fields give seconds, and not merely steps."""
    return bool({"date", "clock"} & set(kinds)) or (len(kinds) > 1 and "day" in kinds)


def times_of(fields: list[Any], kinds: list[str], order: str | None) -> Floats:
    """Return each row's time, or NaN."""
    parts = {kind: _numbers(field, kind, order) for field, kind in zip(fields, kinds, strict=True)}
    if not is_dated(kinds):
        first, *others = parts.values()
        per_year = _IN_A_YEAR.get(kinds[-1][0], 1)
        return first * per_year + others[0] if others else first
    times = np.zeros(len(fields[0]))
    if "month" in parts:  # With no year, one that has a 29 February.
        months = (parts.pop("year", 2000) - 1970) * 12 + parts.pop("month") - 1
        days = np.nan_to_num(months).astype(np.int64).astype("M8[M]").astype("M8[D]")
        times = (days.astype(np.int64) - 1 + 0 * months) * DAY
    for kind, numbers in parts.items():
        times = times + numbers * _SECONDS.get(kind, 1)
    return times


_ORDERS = "day-first", "month-first"


def _denser_order(texts: pa.ChunkedArray) -> str:
    """The wrong order scatters the days of one month over a year."""
    spans = [np.nanstd(to_times(texts, "", order)) for order in _ORDERS]
    return _ORDERS[int(np.argmin(spans))]


def _numbers(field: Any, kind: str, order: str | None) -> Floats:
    if isinstance(field.dtype, pd.PeriodDtype):
        field = field.dt.start_time
    if field.dtype.kind == "m":
        field = field.dt.total_seconds()
    if kind == "date":
        typed = pa.chunked_array([pa.array(field)]) if field.dtype.kind == "M" else _arrow(field)
        return to_times(typed, "", order or _ORDERS[0])
    if kind == "clock":
        parts = _texts(field).str.extract(_CLOCK)
        hour, minute, second = (parts[k].to_numpy(float, na_value=np.nan) for k in range(3))
        hour = np.where(parts[3].notna(), hour % 12 + 12 * parts[3].isin(["pm"]), hour)
        return np.asarray(hour * 3600 + minute * 60 + np.nan_to_num(second))
    if kind == "period":
        parts = _texts(field).str.extract(_PERIOD)
        field = pd.to_numeric(parts[0]) * parts[1].map(_IN_A_YEAR) + pd.to_numeric(parts[2])
    elif kind == "month" and not holds_numbers(field):
        field = _texts(field).str[:3].map({name: k for k, name in enumerate(_MONTHS, 1)})
    return np.asarray(pd.to_numeric(field, errors="coerce").to_numpy(float, na_value=np.nan))


def _texts(field: Any) -> Any:
    return field.astype("string").str.strip().str.lower()


def _arrow(field: Any) -> pa.ChunkedArray:
    return pa.chunked_array([field.astype("string").to_numpy(object, na_value=None)], pa.string())
