"""Times as users give them, and the periods that a query names. A time with no zone is UTC."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from hotset.errors import HotsetError

When = datetime | date | float | str
Period = tuple[float, float]

DAY = 86_400.0
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = (
    r"(?P<month>january|february|march|april|may|june|july|august|september|october|november"
    r"|december|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_CALENDAR = [
    re.compile(pattern)
    for pattern in (
        rf"\b{_YEAR}-(?P<month>\d\d)(?:-(?P<day>\d\d))?(?!\d)",
        rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH} {_DAY}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        # "May" and "march" are also verbs, so a month alone needs a word before it.
        rf"\b(?:in|during|of|last|early|late|mid)[ -]{_MONTH}",
        rf"\b(?:in|during|of|summer|winter|spring|autumn|fall) {_YEAR}",
    )
]
_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_UNITS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_COUNTS = {"a couple of": 2, "a couple": 2, "couple of": 2, "a few": 3, "few": 3, "a": 1, "an": 1}
_COUNTS |= {word: n for n, word in enumerate(_NUMBERS.split(), 1)}
_SPAN = rf"(\d{{1,3}}|{'|'.join(_COUNTS)}) ({'|'.join(_UNITS)})s?"
_AGO = re.compile(rf"\b{_SPAN} ago\b")
_WITHIN = re.compile(rf"\b(?:last|past) {_SPAN}\b")
_RECENT = re.compile(r"\b(last|past|this) (day|week|month|year)\b")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# "Are you open on Sunday?" names no past day.
_WEEKDAY = re.compile(rf"\b(?:last|(?:did|was|were)\b[^.?!]{{0,80}} on) ({'|'.join(_WEEKDAYS)})\b")
_DAY_BEFORE = re.compile(r"\b(?:day before yesterday|vorgestern|avant-hier|anteayer)\b|前天|一昨日")
_TODAY = re.compile(r"\b(?:today|this morning|aujourd'hui|heute|hoy|oggi|hoje|сегодня)\b|今天|今日")
_YESTERDAY = re.compile(
    r"\b(?:yesterday|last night|gestern|ayer|ieri|ontem|вчера)\b|昨天|昨日"
    # Alone, it is German for "here".
    r"|\b(?:dit |parlé |fait |discuté |d')hier\b|\bhier (?:soir|matin)\b"
)
_TALKING = re.compile(r"\b(?:talk|discuss|mention|chat|ask|say|said|tell|told|happen)\w{0,3}\b")


def moment(when: When) -> datetime:
    """A datetime, a date, ISO 8601 text or seconds since 1970, as a datetime with a zone."""
    try:
        if isinstance(when, str):
            when = _written(when.strip())
        elif not isinstance(when, date):
            when = datetime.fromtimestamp(when, UTC)
        if not isinstance(when, datetime):
            when = datetime.combine(when, time())
        return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    except (ValueError, TypeError, OverflowError, OSError) as error:
        raise HotsetError(
            f"{str(when)[:40]!r} is not a time. Give ISO 8601, as in 2026-03-01 or"
            " 2026-03-01T09:30Z, or seconds since 1970."
        ) from error


def _written(text: str) -> datetime:
    """Digits alone are told apart by their number. Seconds have had 9 or 10 since 1973."""
    if not _NUMBER.fullmatch(text):
        return datetime.fromisoformat(text)
    whole, _, fraction = text.partition(".")
    if len(whole.removeprefix("-")) in (9, 10) or not float(text):
        return datetime.fromtimestamp(float(text), UTC)
    if len(whole) == 13:
        return datetime.fromtimestamp(float(text) / 1000, UTC)
    if len(whole) in (8, 14) and not fraction.strip("0"):
        return datetime.fromisoformat(f"{whole[:8]}T{whole[8:] or '00'}")
    raise HotsetError(
        f"{text[:40]} could be a year, a day or a count of seconds. Give ISO 8601, as in "
        "2026-03-01 or 2026-03-01T09:30Z, or seconds since 1970 in 9 or 10 digits."
    )


@dataclass(frozen=True, slots=True)
class Periods:
    """The times that a query names."""

    dated: list[Period]
    """Named by the calendar. What happened then may be told days later."""
    recent: list[Period]
    """Named from now, as "yesterday" is."""
    rest: str
    """The query without the words that only say "what did we talk about then"."""

    def __bool__(self) -> bool:
        return bool(self.dated or self.recent)


def periods(query: str, now: float, newest: float) -> Periods:
    """A date with no year is the last such one before `newest`, the time of the latest memory."""
    query, dated = query.lower(), []
    recent, rest = list(_relative(query, now)), query
    for pattern in (_DAY_BEFORE, _TODAY, _YESTERDAY, _AGO, _WITHIN, _RECENT, _TALKING):
        rest = pattern.sub(" ", rest)
    for pattern in _CALENDAR:
        for match in pattern.finditer(query):
            with suppress(ValueError):  # 31 February names no period.
                dated.append(_calendar(match.groupdict(), moment(newest)))
        query = pattern.sub(" ", query)
    return Periods(dated, recent, rest)


def _calendar(parts: dict[str, str | None], newest: datetime) -> Period:
    name, day = parts.get("month"), parts.get("day")
    month = 1 if name is None else int(name) if name.isdigit() else _MONTHS.index(name[:3]) // 4 + 1
    year = int(parts.get("year") or newest.year - (month > newest.month))
    start = datetime(year, month, int(day or 1), tzinfo=UTC)
    if day:
        end = start + timedelta(days=1)
    else:
        end = (start + timedelta(days=31 if name else 366)).replace(day=1)
    return start.timestamp(), end.timestamp()


def _relative(query: str, now: float) -> Iterator[Period]:
    # The machine's midnight stands for the user's.
    today = datetime.combine(datetime.fromtimestamp(now), time())
    if _TODAY.search(query):
        yield today.timestamp(), now
    back = [(today.weekday() - _WEEKDAYS.index(day)) % 7 or 7 for day in _WEEKDAY.findall(query)]
    back += [2] if _DAY_BEFORE.search(query) else []
    back += [1] if _YESTERDAY.search(_DAY_BEFORE.sub(" ", query)) else []
    for start in (today - timedelta(days=days) for days in back):
        yield start.timestamp(), (start + timedelta(days=1)).timestamp()
    for count, unit in _WITHIN.findall(query):
        yield now - (_COUNTS.get(count) or int(count)) * _UNITS[unit] * DAY, now
    for count, unit in _AGO.findall(query):
        length = _UNITS[unit] * DAY
        middle = now - (_COUNTS.get(count) or int(count)) * length
        reach = length * (1.5 if "few" in count or unit == "hour" else 0.5)
        yield middle - reach, middle + reach
    for which, unit in _RECENT.findall(query):
        yield now - _UNITS[unit] * DAY * (2 if which == "last" else 1), now
