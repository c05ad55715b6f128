"""How the names in a job find a table's columns, and what those columns are called in a release."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal

Kind = Literal["numeric", "date", "categorical"]
# What is published only as made-up values may also be a list of items.
SyntheticKind = Literal["numeric", "date", "categorical", "list"]


def fold(name: str) -> str:
    """What `First Name `, `first_name` and `firstName` have in common."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\ufeff-]+", "", plain) or plain.strip()


def matching(names: Iterable[str], columns: Iterable[str]) -> list[list[int]]:
    """For each name, the positions of the columns that it means: those spelt the same, or else nearly so."""
    exact, folded = defaultdict(list), defaultdict(list)
    for position, column in enumerate(columns):
        exact[column].append(position)
        folded[fold(column)].append(position)
    return [exact.get(name) or folded.get(fold(name), []) for name in names]


def by_position(pick: int) -> str:
    """The name that a column has by its place alone. It counts from 1, and `pick` from 0."""
    return f"column{pick + 1}"


def position_of(name: str) -> int | None:
    """The place, from 0, that `column3` or a bare `3` stands for."""
    found = re.fullmatch(r"(?:column)?([1-9][0-9]{0,5})", name)
    return int(found[1]) - 1 if found else None


def words_of(name: str) -> set[str]:
    """The words in `homeTown` or `home_town`, and the whole."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)} | {fold(name)}


def sounds_like_id(name: str) -> bool:
    is_key = bool(words_of(name) & {"id", "uid", "uuid", "guid", "userid", "nodeid", "key"})
    return is_key or fold(name) in {"node", "user", "person", "member", "vertex"}


def is_glob(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def glob_matches(glob: str, name: str) -> bool:
    return fnmatchcase(name.strip().casefold(), glob.casefold())


def natural_order(name: str) -> list[str]:
    """A sort key that puts f2 before f10."""
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, if `name` looks like a misspelling."""
    spellings = {fold(option): option for option in known}
    closest = difflib.get_close_matches(fold(name), spellings, n=1)
    return f" Did you mean `{spellings[closest[0]]}`?" if closest else ""


def some(names: Iterable[str], shown: int = 8) -> str:
    """The first few names, quoted, and how many more there are."""
    quoted = [f"`{name}`" for name in names]
    return ", ".join(quoted[:shown]) + (f" and {len(quoted) - shown:,} more" if len(quoted) > shown else "")


def release_clashes(
    quasi_identifiers: Mapping[str, str], sensitive: Mapping[str, str], synthetic: Iterable[str]
) -> list[str]:
    """A problem for each column name that the release would hold twice. Spark ignores letter case."""
    owners = defaultdict(list, {own: [f"its own `{own}`"] for own in ("id", "cluster")})
    ends = ("_min", "_max")
    for name, kind in quasi_identifiers.items():
        for suffix in ("", "_synthetic") if kind == "categorical" else (*ends, "_synthetic"):
            owners[(name + suffix).lower()].append(f"the quasi-identifier `{name}`")
    for name, kind in sensitive.items():
        for suffix in ("",) if kind == "categorical" else ("", *ends):
            owners[(name + suffix).lower()].append(f"the sensitive column `{name}`")
    for name in synthetic:
        owners[f"{name}_synthetic".lower()].append(f"the synthetic column `{name}`")
    return [
        f"The release would have two columns named `{name}`, from {' and '.join(sources)}: "
        "rename one in the input, or leave it out."
        for name, sources in owners.items()
        if len(sources) > 1
    ]


def list_clashes(lists: Iterable[str], columns: Iterable[str]) -> list[str]:
    """A problem for each table of a list whose name, or whose column in the release, is taken."""
    taken, problems = {name.lower() for name in columns}, []
    for name in lists:
        if {name.lower(), f"{name}_synthetic".lower()} & taken:
            problems.append(f"[lists.{name}] has the name of a listed column or of another list: give it another.")
        taken.add(name.lower())
    return problems
