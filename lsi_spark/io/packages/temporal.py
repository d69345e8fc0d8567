"""Dates, timestamps and durations in SAS, Stata and SPSS, which store each as a number with a display format.

pyreadstat's own conversion knows few formats and wraps durations at 24 hours, so it is disabled.
"""

import datetime
import re

import numpy as np
import pyarrow as pa

from lsi_spark.errors import InputError
from lsi_spark.io.packages.durations import SECONDS_PER_DAY, format_duration, parse_duration
from lsi_spark.numerics.arrays import Array

# For each package, the display formats of each kind of value, without their width. The first match counts.
# A "clock" format shows only the time of day, of either a duration or a timestamp.
_SAS_FORMATS = {
    "timestamp": r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS|ND)8601(D[NTXZ]|LX)"
    r"|NLDATM\w*|[A-Z]{3}DFDT",
    "date": r"DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPSZ]?|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH"
    r"|MONYY|QTRR?|WEEKDAT[EX]|WEEKDAY|(YY)?WEEK[UVW]|WORDDAT[EX]|YEAR|YYMON|NENGO|MINGUO|H(EB)?DATE"
    r"|(B|E|IS|ND)8601DA|NLDATE\w*|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)",
    "clock": r"TOD|TIMEAMPM|NLTIME|NLTIMAP",
    "duration": r"TIME|HHMM|HOUR|MMSS|(B|E|IS|ND)8601(T[MXZ]|LZ)",
}
_SPSS_FORMATS = {
    "timestamp": r"DATETIME|YMDHMS",
    "date": r"[AEJS]?DATE|QYR|MOYR|WKYR",
    "duration": r"[DM]?TIME",
}
_STATA_FORMATS = {
    "clock": r"%-?t[cC][HhMmSsAaPp:._]+",
    "leap_timestamp": r"%-?tC.*",
    "timestamp": r"%-?tc.*",
    "date": r"%-?t?d.*",
    "week": r"%-?tw.*",
    "month": r"%-?tm.*",
    "quarter": r"%-?tq.*",
    "half_year": r"%-?th.*",
    "year": r"%-?ty.*",
    "business_date": r"%-?tb.*",
}
DEFAULT_FORMATS = {
    "dta": {"date": "%td", "timestamp": "%tc", "duration": "%tcHH:MM:SS"},
    "sav": {"date": "DATE11", "timestamp": "DATETIME20", "duration": "TIME12"},
}
_MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "half_year": 6, "year": 12}
_STATA_WEEKS_PER_YEAR = 52
_EPOCH_YEAR = 1960
_EPOCH = np.datetime64("1960-01-01", "us")
_SPSS_EPOCH = np.datetime64("1582-10-14", "us")
_SECOND = np.timedelta64(1, "s")
_MIN_TIMESTAMP = np.datetime64("0001-01-01", "us")
_MAX_TIMESTAMP = np.datetime64("10000-01-01", "us")
# The months that a leap second precedes. Stata's %tC counts those seconds, and Arrow does not.
_LEAP_MONTHS = np.array(
    [f"{year}-01" for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)]
    + [f"{year}-07" for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)],
    "datetime64[us]",
)
_LEAP_SECONDS = np.sort((_LEAP_MONTHS - _EPOCH) / _SECOND)


def get_temporal_kind(display_format: str | None, format_name: str) -> str | None:
    """Return the kind of value that `display_format` shows, or None for an ordinary number."""
    name = display_format or ""
    if format_name == "dta":
        patterns = _STATA_FORMATS
    else:
        patterns = _SPSS_FORMATS if format_name == "sav" else _SAS_FORMATS
        name = name.upper().rstrip("0123456789.")
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, name)), None)


def decode_temporal(numbers: Array, kind: str, format_name: str, column_name: str) -> pa.Array:
    """Convert stored numbers to dates, timestamps, or H:MM:SS text. A period becomes its first day."""
    if kind == "business_date":
        raise InputError(f"The column {column_name!r} uses a business calendar (%tb). Convert it with dofb() in Stata.")
    is_null = np.isnan(numbers)
    epoch = _get_epoch(format_name)
    seconds = _convert_to_seconds(numbers, kind, format_name)
    is_out_of_range = (seconds < (_MIN_TIMESTAMP - epoch) / _SECOND) | (seconds >= (_MAX_TIMESTAMP - epoch) / _SECOND)
    if is_out_of_range.any():
        raise InputError(
            f"Row {is_out_of_range.argmax() + 1} of the column {column_name!r} has a date or time outside the years "
            "1 to 9999. Correct the value, or give the column a numeric display format."
        )
    seconds = np.nan_to_num(seconds)
    offsets = _round_seconds(seconds)
    if kind == "duration" or (kind == "clock" and ((seconds >= 0) & (seconds < SECONDS_PER_DAY)).all()):
        durations: list[datetime.timedelta] = offsets.tolist()
        return pa.array(list(map(format_duration, durations)), pa.string(), mask=is_null)
    timestamps = epoch + offsets
    if kind in ("timestamp", "leap_timestamp", "clock") or (seconds % SECONDS_PER_DAY).any():
        return pa.array(timestamps, mask=is_null)
    return pa.array(timestamps.astype("datetime64[D]"), mask=is_null)


def encode_temporal(array: pa.Array, kind: str, format_name: str) -> Array:
    """Convert dates, timestamps or H:MM:SS text to the numbers that a display format of `kind` expects."""
    if pa.types.is_string(array.type):
        seconds = np.array([parse_duration(text or "") for text in array.to_pylist()], np.float64)
    else:
        timestamps = array.to_numpy(zero_copy_only=False).astype("datetime64[us]")
        if kind == "week" or kind in _MONTHS_PER_PERIOD:
            return _encode_periods(timestamps, kind)
        seconds = _count_seconds(timestamps - _get_epoch(format_name))
    if kind == "leap_timestamp":
        seconds = seconds + np.searchsorted(_LEAP_SECONDS, seconds, side="right")
    if format_name == "sav":
        return seconds
    return seconds / SECONDS_PER_DAY if kind == "date" else np.round(seconds * 1000)


def _get_epoch(format_name: str) -> np.datetime64:
    return _SPSS_EPOCH if format_name == "sav" else _EPOCH


def _count_seconds(offsets: Array) -> Array:
    """Divide in two parts, since the microseconds since 1582 exceed a double's 53 bits."""
    whole_seconds = offsets.astype("timedelta64[s]")
    return whole_seconds / _SECOND + (offsets - whole_seconds) / _SECOND


def _round_seconds(seconds: Array) -> Array:
    """Return timedeltas, in whole milliseconds where that gives the same double, so that .123 is not .122999."""
    whole_seconds = np.floor(seconds)
    milliseconds = np.round((seconds - whole_seconds) * 1000)
    is_exact = whole_seconds + milliseconds / 1000 == seconds
    microseconds = np.where(is_exact, milliseconds * 1000, np.round((seconds - whole_seconds) * 1e6))
    return (whole_seconds.astype(np.int64) * 1_000_000 + microseconds.astype(np.int64)).astype("timedelta64[us]")


def _convert_to_seconds(numbers: Array, kind: str, format_name: str) -> Array:
    if format_name == "sav":
        return numbers
    if kind == "date":
        return numbers * SECONDS_PER_DAY
    if format_name != "dta":
        return numbers
    if kind == "week" or kind in _MONTHS_PER_PERIOD:
        return _decode_periods(numbers, kind)
    seconds = numbers / 1000
    if kind == "leap_timestamp":
        return seconds - np.searchsorted(_LEAP_SECONDS + np.arange(len(_LEAP_SECONDS)), seconds, side="right")
    return seconds


def _decode_periods(numbers: Array, kind: str) -> Array:
    """Return the seconds from 1960 to the first day of each period."""
    # Clipping prevents an integer overflow, and leaves the value out of range.
    periods = np.floor(np.nan_to_num(numbers).clip(-1e6, 1e6)).astype(np.int64)
    if kind == "week":
        years, weeks = np.divmod(periods, _STATA_WEEKS_PER_YEAR)
        year_starts = _EPOCH.astype("datetime64[Y]") + years.astype("timedelta64[Y]")
        starts = year_starts.astype("datetime64[D]") + weeks.astype("timedelta64[W]")
    else:
        periods = periods - _EPOCH_YEAR if kind == "year" else periods
        months = (periods * _MONTHS_PER_PERIOD[kind]).astype("timedelta64[M]")
        starts = (_EPOCH.astype("datetime64[M]") + months).astype("datetime64[D]")
    return np.where(np.isnan(numbers), np.nan, (starts - _EPOCH.astype("datetime64[D]")) / _SECOND)


def _encode_periods(timestamps: Array, kind: str) -> Array:
    months = (timestamps.astype("datetime64[M]") - _EPOCH.astype("datetime64[M]")) / np.timedelta64(1, "M")
    if kind == "week":
        weeks = (timestamps - timestamps.astype("datetime64[Y]")) / np.timedelta64(7, "D")
        return np.floor(months / 12) * _STATA_WEEKS_PER_YEAR + weeks
    periods = months / _MONTHS_PER_PERIOD[kind]
    return periods + _EPOCH_YEAR if kind == "year" else periods
