"""Convert dates and times, typed or written out, to days since 1970."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_CLOCK = (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?\s*(?P<half>[ap]m)?\s*"
    r"(?:z|utc|gmt|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY, _YEAR = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_EITHER_ORDER = rf"(?P<day>\d{{1,2}})[-/.](?P<month>\d{{1,2}})[-/.]{_YEAR}"
_FORMS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})",
    _EITHER_ORDER,
    rf"{_DAY}[-. ]+{_MONTH}[-, ]+{_YEAR}",
    rf"{_MONTH} {_DAY},? {_YEAR}",
)
SECONDS_A_DAY = 86_400


def typed_days(cells: pa.Array) -> np.ndarray:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks = cells.cast(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    a_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]
    return ticks.to_numpy(zero_copy_only=False) / a_second / SECONDS_A_DAY


def day_order(cells: pa.Array) -> tuple[bool | None, bool]:
    """Tell whether `tidied` dates put the day first (None if unclear), and if the order matters."""
    parts = pc.extract_regex(cells, f"^{_EITHER_ORDER}(?:$|[t, ])").drop_null()
    first, second = _field(parts, "day"), _field(parts, "month")
    lead = int((first > 12).sum()) - int((second > 12).sum())
    return (lead > 0 if lead else None), bool((first != second).any())


def days(cells: pa.Array, day_first: bool) -> np.ndarray:
    """Parse `tidied` text, with NaN for what is no date. A bare time is a fraction of a day."""
    values = np.full(len(cells), np.nan)
    for form in (*_FORMS, None):
        todo = np.flatnonzero(np.isnan(values) & np.asarray(cells.is_valid()))
        if not len(todo):
            break
        pattern = f"^{_CLOCK}$" if form is None else f"^{form}(?:(?:t|,? +){_CLOCK})?$"
        parts = pc.extract_regex(cells.take(todo), pattern)
        found, parts = todo[np.asarray(parts.is_valid())], parts.drop_null()
        if len(found):
            swap = form == _EITHER_ORDER and not day_first
            whole_days = 0 if form is None else _whole_days(parts, swap)
            values[found] = (whole_days * SECONDS_A_DAY + _seconds(parts)) / SECONDS_A_DAY
    return values


def _whole_days(parts: pa.StructArray, swap: bool) -> np.ndarray:
    named = pc.index_in(parts.field("month"), pa.array(_MONTHS))
    month = _field(parts, "month") if named.null_count else np.asarray(named) + 1
    year, day = _field(parts, "year"), _field(parts, "day")
    if swap:
        day, month = month, day
    year = year + np.where(year < 69, 2000, np.where(year < 100, 1900, 0))
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")
    first, following = (start.astype("M8[D]").astype(np.int64) for start in (months, months + 1))
    real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(real, first + day - 1, np.nan)


def _seconds(parts: pa.StructArray) -> np.ndarray:
    hour = _field(parts, "hour")
    for half, start in (("am", 0), ("pm", 12)):
        hour = np.where(pc.equal(parts.field("half"), half), hour % 12 + start, hour)
    zone = 60 * _field(parts, "zone_hour") + _field(parts, "zone_minute")
    zone = np.where(pc.equal(parts.field("sign"), "-"), -zone, zone)
    return 60 * (60 * hour + _field(parts, "minute") - zone) + _field(parts, "second")


def _field(parts: pa.StructArray, name: str) -> np.ndarray:
    return np.asarray(pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.float64()))
