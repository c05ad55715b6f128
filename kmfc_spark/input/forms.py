"""What a survey can find in a record or a cell, and what to tell the user where it is a problem."""

import unicodedata
from enum import IntEnum, auto

from kmfc_spark.job.settings import MAX_FIELD_LENGTH


class Form(IntEnum):
    """0 stands for a cell that needs no remark."""

    # Records.
    RECORD = auto()
    TOO_MANY_FIELDS = auto()
    TOO_FEW_FIELDS = auto()
    BAD_QUOTE = auto()
    BAD_JSON = auto()
    OTHER_HEADER = auto()
    ABOVE_HEADER = auto()
    UNDECIDED = auto()
    # Any cell.
    ABSENT = auto()
    TOO_LONG = auto()
    BAD_BYTES = auto()
    PADDED = auto()
    # Ids.
    INEXACT = auto()
    WORD = auto()
    TOTAL = auto()
    POINT_ZERO = auto()  # 7.0
    # Categories.
    UNCOMPOSED = auto()  # an accent apart from its letter, or a no-break space
    # Numbers.
    NAN = auto()
    NO_NUMBER = auto()
    TYPESET_MINUS = auto()
    WHOLE_WITH_POINT = auto()  # 12.0
    POINT = auto()  # 12.5
    POINT_OR_GROUP = auto()  # 1.234
    GROUPED_WITH_COMMAS = auto()  # 1,234.5
    COMMA = auto()  # 12,5 or 1.234,5
    COMMA_OR_GROUP = auto()  # 1,234
    # Dates.
    NO_DATE = auto()
    RESPELT_DATE = auto()  # 2020/1/31 or 31 Jan 2020
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    DAY_OR_MONTH_FIRST = auto()


def composed(text: str) -> str:
    """One spelling for texts that look the same, which must not count as two values."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


_SAY_MISSING = 'Correct them, or say what stands for a missing value, as in missing = ["n/a"].'

# What was found, to follow a count, and what to do about it.
PROBLEMS = {
    Form.TOO_MANY_FIELDS: (
        "with too many fields",
        "Put a value that holds the separator in quotes, or set `separator`.",
    ),
    Form.TOO_FEW_FIELDS: ("with too few fields", "Complete or remove them, and see that the file was not cut short."),
    Form.BAD_QUOTE: ("with an unclosed or misplaced quote", 'Inside a quoted field, write a quote as "".'),
    Form.BAD_JSON: ("not readable as JSON", "Give one object a line, with no list or object in a listed column."),
    Form.OTHER_HEADER: ("in place of a header with the job's columns", "Give every file those columns."),
    Form.ABOVE_HEADER: ("above the header", "Move the header to the top, or remove them."),
    Form.UNDECIDED: ("in which `where` needs a number and finds none", "Correct them, or set `missing` or `decimal`."),
    Form.ABSENT: ("missing", "Fill them in, or leave those rows out with `where`."),
    Form.TOO_LONG: (f"past the limit of {MAX_FIELD_LENGTH:,} characters", "Shorten them, or leave the column out."),
    Form.BAD_BYTES: ("with bytes that are not text", 'Set `encoding`, such as "cp1252" or "utf-16".'),
    Form.INEXACT: ("with a fraction, or too large to be exact", "Store ids as integers or as text."),
    Form.TOTAL: ("labelling a row of totals among numeric ids", "Remove that row."),
    Form.NO_NUMBER: ("not readable as a finite number", _SAY_MISSING),
    Form.NO_DATE: ("not readable as a date such as 2020-01-31", _SAY_MISSING),
}
