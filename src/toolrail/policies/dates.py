"""Turns a few English and Chinese phrases into dates, and never guesses between two."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from toolrail.core.clock import Clock
from toolrail.core.context import Context
from toolrail.core.errors import ToolError
from toolrail.policies.resolvers import Ambiguous, fold

_LONGEST_PHRASE = 40
_UTC_OFFSETS = (-12, 0, 14)
"""Between them, these are on every date that it is anywhere."""
_DAYS_AWAY = {
    phrase: days
    for days, phrases in {
        -3: ("大前天",),
        -2: ("day before yesterday", "前天"),
        -1: ("yesterday", "昨天", "昨日"),
        0: ("today", "今天", "今日"),
        1: ("tomorrow", "明天", "明日"),
        2: ("day after tomorrow", "后天", "後天"),
        3: ("大后天", "大後天"),
    }.items()
    for phrase in phrases
}
_COUNTED = {
    r"in (\d{1,4}) days?|(\d{1,4}) ?天[后後]": 1,
    r"(\d{1,4}) days? ago|(\d{1,4}) ?天前": -1,
    r"in (\d{1,3}) weeks?|(\d{1,3}) ?[周週][后後]": 7,
    r"(\d{1,3}) weeks? ago|(\d{1,3}) ?[周週]前": -7,
}
_WEEKS_AWAY = {"上": -1, "本": 0, "这": 0, "這": 0, "下": 1}
_CHINESE_WEEKDAY = r"(?:([上本这這下])[个個]?)?(?:周|週|星期|礼拜|禮拜)([一二三四五六日天])"


def _numbered(names: str, start: int) -> dict[str, int]:
    """Each name and its first three letters. Those of `calendar` follow the locale."""
    return {form: n for n, name in enumerate(names.split(), start) for form in (name, name[:3])}


_WEEKDAYS = _numbered("monday tuesday wednesday thursday friday saturday sunday", 0)
_MONTHS = _numbered(
    "january february march april may june july august september october november december", 1
)


def resolve_date(clock: Clock, text: str, ctx: Context) -> str | None:
    """The ISO date that `text` stands for, or None if it is not a phrase known here."""
    if len(text) > _LONGEST_PHRASE:
        return None
    phrase = fold(text).removeprefix("on ").removeprefix("the ")
    readings = _written_out(phrase)
    if not readings:
        zone = ctx.caller and ctx.caller.timezone
        now = datetime.fromtimestamp(clock.now(), UTC)
        anywhere = {
            day
            for hours in _UTC_OFFSETS
            for day in _relative(phrase, (now + timedelta(hours=hours)).date())
        }
        if not anywhere:
            return None
        if not zone:
            days = " or ".join(map(date.isoformat, sorted(anywhere)))
            raise ToolError(f"the user's time zone is not known, and it could be {days}")
        readings = _relative(phrase, now.astimezone(ZoneInfo(zone)).date())
    if len(readings) > 1:
        raise Ambiguous(*map(date.isoformat, sorted(readings)))
    return readings.pop().isoformat()


def _written_out(phrase: str) -> set[date]:
    """The readings of a date that has its day, month and year."""
    orders: list[tuple[str | int, ...]] = []
    if match := re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)[日号號]?", phrase):
        orders = [match.groups()]
    elif match := re.fullmatch(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", phrase):
        orders = [match.group(3, 1, 2), match.group(3, 2, 1)]
    elif match := re.fullmatch(r"([a-z]+) (\d\d?)(?:st|nd|rd|th)?,? (\d{4})", phrase):
        orders = [(match[3], _MONTHS.get(match[1], 0), match[2])]
    elif match := re.fullmatch(r"(\d\d?)(?:st|nd|rd|th)? ([a-z]+),? (\d{4})", phrase):
        orders = [(match[3], _MONTHS.get(match[2], 0), match[1])]
    readings = set()
    for order in orders:
        with suppress(ValueError):  # there is no such day
            readings.add(date(*map(int, order)))
    return readings


def _relative(phrase: str, today: date) -> set[date]:
    return {today + timedelta(days) for days in _days_away(phrase, today.weekday())}


def _days_away(phrase: str, today: int) -> list[int]:
    if phrase in _DAYS_AWAY:
        return [_DAYS_AWAY[phrase]]
    for pattern, days in _COUNTED.items():
        if match := re.fullmatch(pattern, phrase):
            return [days * int(match[1] or match[2])]
    if match := re.fullmatch(_CHINESE_WEEKDAY, phrase):
        within_week = "一二三四五六日".index(match[2].replace("天", "日")) - today
        if match[1]:  # These name a calendar week, which starts on Monday.
            return [within_week + 7 * _WEEKS_AWAY[match[1]]]
        return _weekday("", within_week)
    qualifier, _, name = phrase.rpartition(" ")
    return _weekday(qualifier, _WEEKDAYS[name] - today) if name in _WEEKDAYS else []


def _weekday(qualifier: str, within_week: int) -> list[int]:
    coming, latest = within_week % 7 or 7, -(-within_week % 7 or 7)
    return {
        "": [coming] if within_week else [0, 7],
        "this": [within_week] if within_week >= 0 else [within_week, coming],
        "next": [coming, coming + 7],
        "last": [latest, latest - 7],
    }.get(qualifier, [])
