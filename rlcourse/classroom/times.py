"""Hand-in times, and the late rule."""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from rlcourse._system.errors import UsageError
from rlcourse._system.words import counted

_DATES = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y")
_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%Y", "%d/%m/%y"), ("%m/%d/%Y", "%m/%d/%y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
_FILLER = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|,|\bat\b")


@dataclass(frozen=True)
class Lateness:
    """`days` is None where it is not known. Then nothing is deducted."""

    days: int | None = 0
    percent: float = 0
    words: str = ""


@dataclass(frozen=True)
class LateRule:
    percent_per_day: float = 0
    grace_minutes: float = 0
    max_days: float = math.inf

    def apply(self, due: datetime, handed_in: datetime) -> Lateness:
        """A day is 24 hours from the due time, and one that has begun counts."""
        over = handed_in.astimezone(UTC) - due.astimezone(UTC)
        when = f"Handed in {show_time(handed_in.astimezone(due.tzinfo))}"
        if over <= timedelta(minutes=self.grace_minutes):
            return Lateness(words=f"{when}, on time.")
        days = math.ceil(over / timedelta(days=1))
        percent = 100 if days > self.max_days else min(100, days * self.percent_per_day)
        late = f"{counted(days, 'day')} late"
        return Lateness(days, percent, f"{when}, {late}: {percent:g}% is deducted.")


def show_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M %Z}"


def in_zone(time: datetime, zone: tzinfo | None, where: str) -> datetime:
    """Where clocks go back and an hour comes twice, this takes the first."""
    if time.tzinfo is None and zone is None:
        raise UsageError(f'{where} has no time zone. Set one, such as timezone = "Europe/Paris".')
    return time if time.tzinfo else time.replace(tzinfo=zone)


def is_day_first(texts: Iterable[str]) -> bool | None:
    """Whether a file means 2 March by 02/03/2027, as far as a date such as 14/03/2027 shows."""
    dates = [(int(a), int(b)) for x in texts for a, b in re.findall(r"\b(\d\d?)/(\d\d?)/\d\d", x)]
    shown = {first > 12 for first, second in dates if max(first, second) > 12}
    return shown.pop() if len(shown) == 1 else None


def read_time(
    text: str, zone: tzinfo | None, where: str, day_first: bool | None = None
) -> datetime:
    """ISO 8601, a date in English as Moodle writes it, or one as a spreadsheet does."""
    slashed = {True: _DAY_FIRST, False: _MONTH_FIRST, None: _DAY_FIRST + _MONTH_FIRST}[day_first]
    times = _readings(text, _DATES + slashed) if ":" in text else set()
    if len(times) != 1 or not 1970 < min(times).year < 9000:
        raise UsageError(
            f"{where}: {text[:60]!r} is not a date and time that can be read in just one way. "
            "Write it as 2027-02-15 23:59."
        )
    return in_zone(times.pop(), zone, where)


def _readings(text: str, dates: tuple[str, ...]) -> set[datetime]:
    with contextlib.suppress(ValueError):
        return {datetime.fromisoformat(re.sub(r"\s*(UTC|GMT)$", "Z", text))}
    words, times = _FILLER.sub(" ", text).split(), set()
    split = next((n for n, word in enumerate(words) if ":" in word), 0)
    for day in _fitting(" ".join(words[:split]), dates):
        for clock in _fitting(" ".join(words[split:]), _CLOCKS):
            times.add(datetime.combine(day, clock.time()))
    return times


def _fitting(text: str, formats: tuple[str, ...]) -> Iterator[datetime]:
    for format in formats:
        with contextlib.suppress(ValueError):
            yield datetime.strptime(text, format)
