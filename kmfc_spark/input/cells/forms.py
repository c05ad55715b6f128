"""What a survey can find in a line or a cell, and what to tell the user where it is a problem."""

from enum import IntEnum, auto

from kmfc_spark.job.settings import MAX_FIELD_LENGTH


class Form(IntEnum):
    """0 stands for a cell that needs no remark."""

    # Lines.
    RECORD = auto()
    HEADER = auto()
    COMMENT = auto()
    BLANK = auto()
    OUTSIDE_WHERE = auto()
    TOO_MANY_FIELDS = auto()
    TOO_FEW_FIELDS = auto()
    BAD_QUOTE = auto()
    BAD_JSON = auto()
    OTHER_HEADER = auto()
    ABOVE_HEADER = auto()
    FAILS_WHERE = auto()
    # Cells.
    ABSENT = auto()
    TOO_LONG = auto()
    BAD_BYTES = auto()
    INEXACT = auto()
    WORD = auto()
    TOTAL = auto()
    POINT_ZERO = auto()  # the id 7.0
    UNCOMPOSED = auto()  # an accent apart from its letter, or a no-break space
    NAN = auto()
    FRACTION = auto()
    NO_NUMBER = auto()
    NO_DATE = auto()
    NO_TRUTH = auto()
    TWO_NUMBERS = auto()
    TWO_DATES = auto()


_SAY_MISSING = 'Correct them, or say what stands for a missing value, as in missing = ["n/a"].'

# What was found, to follow a count, and what to do about it.
PROBLEMS = {
    Form.TOO_MANY_FIELDS: ("with too many fields", "Quote a value that holds the separator, or set `separator`."),
    Form.TOO_FEW_FIELDS: ("with too few fields", "Complete them, or set `skip` for lines above the table."),
    Form.BAD_QUOTE: ("with an unclosed or misplaced quote", "If a quote is written \\\", set escape = '\\'."),
    Form.BAD_JSON: ("not readable as JSON", "Give one object a line, with no list or object in a listed column."),
    Form.OTHER_HEADER: ("in place of a header with the job's columns", "Give every file those columns."),
    Form.ABOVE_HEADER: ("above the header", "Move the header to the top, or set `skip`."),
    Form.FAILS_WHERE: ("on which `where` fails", "Use a function that cannot fail, such as try_cast or try_divide."),
    Form.ABSENT: ("missing", "Fill them in, or leave those rows out with `where`."),
    Form.TOO_LONG: (f"past the limit of {MAX_FIELD_LENGTH:,} characters", "Shorten them, or leave the column out."),
    Form.BAD_BYTES: ("with bytes that are not text", 'Set `encoding`, such as "cp1252" or "utf-16".'),
    Form.INEXACT: ("with a fraction, or too large to be exact", "Export ids as integers or text, never as floats."),
    Form.TOTAL: ("labelling a row of totals among numeric ids", "Remove that row."),
    Form.NO_NUMBER: ("not readable as a finite number", _SAY_MISSING),
    Form.NO_DATE: ("not readable as a date such as 2020-01-31", f"{_SAY_MISSING} For numbers, set `epoch`."),
    Form.NO_TRUTH: ("not readable as true or false", _SAY_MISSING),
    Form.TWO_NUMBERS: ("whose mark could be decimal or for thousands", 'Set decimal = "." or ",".'),
    Form.TWO_DATES: ("that could have the day or the month first", 'Set date_order = "dmy" or "mdy".'),
}
