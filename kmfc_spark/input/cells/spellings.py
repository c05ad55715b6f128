"""Numbers, dates and categories as people write them, put into one plain spelling. No Spark."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

UNREADABLE, AMBIGUOUS = "<unreadable>", "<ambiguous>"
CONVENTIONS = {"numeric": (".", ","), "date": ("dmy", "mdy")}

_NUMBERS = {
    ".": re.compile(r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?|[1-9]\d{0,2}(,\d{3})+(\.\d+)?)", re.ASCII),
    ",": re.compile(r"[+-]?(\d+(,\d+)?([eE][+-]?\d{1,3})?|[1-9]\d{0,2}([. ]\d{3})+(,\d+)?)", re.ASCII),
}
_CLOCK = re.compile(r"[T ](\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([AP]M)|(Z|UTC|[+-]\d\d(?::?\d\d)?))?$", re.I)
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def composed(text: str) -> str:
    """One spelling for texts that look the same, which must not count as two values."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def readings(kind: str, conventions: Sequence[str], doubts_points: bool, text: str | None) -> list[str] | None:
    """The cell under each convention; and last, what to take if the rest of its column favours none."""
    if text is None or kind == "categorical":
        return None if text is None else [composed(text)]
    found = [(_date if kind == "date" else _number)(text, convention) for convention in conventions]
    # No country writes 03.04.2020 with the month first, and 1.234 is a thousand only where commas are decimal.
    is_clear = "." in text[:3] if kind == "date" else "." in text and not doubts_points
    return [*found, AMBIGUOUS if len({*found} - {UNREADABLE}) > 1 and not is_clear else found[0]]


def favoured(failures: Sequence[int]) -> int:
    """Which of the readings a column takes, given how many of its cells each convention cannot read."""
    fewest = min(failures, default=0)
    return failures.index(fewest) if failures.count(fewest) == 1 else len(failures)


def _number(text: str, mark: str) -> str:
    text = re.sub(r"\s", " ", text).replace("\u2212", "-")
    if not _NUMBERS[mark].fullmatch(text):
        return UNREADABLE
    return text.replace(",", "") if mark == "." else re.sub("[. ]", "", text).replace(",", ".")


def _date(text: str, order: str) -> str:
    clock = _CLOCK.search(text)
    day = _day(text[: clock.start()] if clock else text, order)
    if not clock or day == UNREADABLE:
        return day
    hour, rest, half, zone = clock.groups("")
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    return f"{day} {hours:02}{rest.replace(',', '.')}{zone.upper()}"


@lru_cache(2**16)
def _day(text: str, order: str) -> str:
    parts = re.sub(r"[-/., ]+", " ", text).lower().replace("sept ", "sep ")
    parts = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", parts)
    for form in _NAMED_MONTHS if parts.islower() else ("%Y %m %d", "%d %m %Y" if order == "dmy" else "%m %d %Y"):
        with suppress(ValueError):
            return datetime.strptime(parts, form).date().isoformat()
    return UNREADABLE
