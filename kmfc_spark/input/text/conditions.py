"""Fits a job's `where` to a table whose every column is text.

Left to itself, Spark reads `age > 30` by casting to an integer: 3.5 cuts 30.5 to 30 and drops `n/a` without a word,
and 4.x fails with the value in its logs. So a column that is compared with a number is converted here.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kmfc_spark.input.source import quoted, without_missing
from kmfc_spark.job.names import matching
from kmfc_spark.job.settings import Table

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`((?:[^`]|``)+)`|(?<![\w.])([^\W\d]\w*)\b(?!\s*\()""")
_NUMBER_FOLLOWS = re.compile(
    r"\s*([<>=!]+|(not\s+)?(between\s|in\s*\())\s*[-+]?\.?\d|\s*(?!--|/\*)[-+*/%]", re.IGNORECASE
)
_NUMBER_PRECEDES = re.compile(r"(\b\d+\s*[<>=!]+|[-+*/%])\s*$")


class Condition(NamedTuple):
    # The positions of the columns that it reads, by the names that `sql` has for them.
    columns: dict[str, int]
    sql: str
    # True for a row on which `sql` is null because a cell is no number.
    undecided: str


def condition_for(table: Table, columns: Sequence[str]) -> Condition:
    where = table.where or "true"
    found: dict[str, int] = {}
    failures: dict[str, None] = {}

    def converted(token: re.Match[str]) -> str:
        name = token[2] or (token[1] or "").replace("``", "`")
        places = matching([name], columns)[0] if name else []
        if len(places) != 1:
            return token[0]
        found[name.lower()] = places[0]
        if not (_NUMBER_FOLLOWS.match(where, token.end()) or _NUMBER_PRECEDES.search(where, 0, token.start())):
            return token[0]
        cell = without_missing(quoted(name), table)
        plain = f"translate({cell}, '.,', '?.')" if table.decimal == "," else cell
        # Unlike a double, this tells long ids apart.
        number = f"try_cast({plain} as decimal(38, 12))"
        failures[f"({cell} is not null and {number} is null)"] = None
        return number

    # The line break ends a comment.
    sql = f"({_TOKEN.sub(converted, where)}\n)"
    return Condition(found, sql, f"{sql} is null and ({' or '.join(failures) or 'false'})")
