"""Durations and times of day as H:MM:SS text, which every engine and output format can hold."""

import datetime
import re

SECONDS_PER_DAY = 86_400
_DURATION = re.compile(r"(-?)(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def format_duration(value: datetime.timedelta | datetime.time) -> str:
    """Return text such as 08:30:00 or -89:00:00.250000. Hours are not limited to 24."""
    if isinstance(value, datetime.time):
        return value.isoformat()
    sign = "-" if value < datetime.timedelta(0) else ""
    hours, remainder = divmod(abs(value), datetime.timedelta(hours=1))
    minutes, seconds = divmod(remainder.seconds, 60)
    fraction = f".{remainder.microseconds:06}" if remainder.microseconds else ""
    return f"{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}"


def parse_duration(text: str) -> float | None:
    """Return the seconds that `format_duration` wrote, or None for any other text."""
    match = _DURATION.fullmatch(text)
    if match is None:
        return None
    sign, hours, minutes, seconds = match.groups()
    total_seconds = int(hours) * 3600 + int(minutes) * 60 + float(seconds)
    return -total_seconds if sign else total_seconds
