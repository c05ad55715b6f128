"""Finds the columns that a job lists among those that a table has."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells.fields import Role
from kmfc_spark.input.evidence import confirm_first_two_are_ends
from kmfc_spark.input.source import Source
from kmfc_spark.input.text.layout import named_ends
from kmfc_spark.job.names import (
    SyntheticKind,
    by_position,
    glob_matches,
    is_glob,
    list_clashes,
    matching,
    natural_order,
    position_of,
    release_clashes,
    some,
    sounds_like_id,
    suggestion,
)
from kmfc_spark.job.settings import MAX_COLUMNS, ROW_COUNT, Edges, Job, ListTable, Nodes

_NO_HEADER = " It has no header: give a position, as in source = 1, or name the columns with `columns`."


class Wanted(NamedTuple):
    """A source's column, what the job calls it, and what the snapshot does."""

    pick: int
    name: str
    role: Role
    alias: str


def header_names(table: Nodes | Edges | ListTable) -> list[str]:
    """The names by which a text file's header is known."""
    if isinstance(table, ListTable):
        return [table.person, table.item]
    if isinstance(table, Edges):
        return [table.source, table.target, *([table.weight] if table.weight and table.weight != ROW_COUNT else [])]
    return [name for name in (table.id, *table.listed) if name and not is_glob(name)]


def find_columns(source: Source, names: Sequence[str]) -> list[int]:
    problems: list[str] = []
    picks = _find(source, names, problems)
    if problems:
        raise JobError("\n".join(problems))
    return [picks[name] for name in names]


def edge_columns(source: Source, edges: Edges) -> list[Wanted]:
    names = header_names(edges)
    roles: tuple[Role, ...] = ("edge end", "edge end", "weight")
    _refuse_unclear(source)
    found = _in_edge_list(source, names) if source.format == "edgelist" else names
    return list(map(Wanted, find_columns(source, found), names, roles, ("src", "dst", "weight")))


def list_columns(source: Source, table: ListTable) -> list[Wanted]:
    names = header_names(table)
    roles: tuple[Role, ...] = ("edge end", "categorical")
    _refuse_unclear(source)
    return list(map(Wanted, find_columns(source, names), names, roles, ("source_id", "item")))


def _in_edge_list(source: Source, names: Sequence[str]) -> list[str]:
    """Unless the job names columns that it has, an edge list has two ends and then a weight."""
    if len(source.columns) < len(names):
        raise JobError(
            f"{source.label} has {len(source.columns)} of the {len(names)} fields that the job needs on a line: "
            "set `separator`, `skip` or `encoding`."
        )
    ends, weight = list(names[:2]), list(names[2:])
    is_named = any(source.places(name) or position_of(name) is not None for name in ends)
    if not is_named:
        ends = [by_position(pick) for pick in named_ends(source.columns) or (0, 1)]
        if len(source.columns) > 2 and not named_ends(source.columns):
            confirm_first_two_are_ends(source)
    if weight and not source.places(weight[0]) and (len(source.columns) == 3 or not is_named):
        weight = [by_position(2)]
    return ends + weight


def _refuse_unclear(source: Source) -> None:
    if source.is_header_unclear:
        raise JobError(f"The first row of {source.label} could be a header or a record: set header = true or false.")
    table = source.table
    for key, by_column in (("missing", table.missing), ("epoch", table.epoch)):
        for name in by_column if isinstance(by_column, Mapping) else ():
            if not (source.places(name) or (is_glob(name) and any(glob_matches(name, c) for c in source.columns))):
                raise JobError(f"`{key}` names `{name}`, but {source.label} has no such column.")


def _id_name(source: Source, nodes: Nodes, job: Job) -> list[str]:
    """None is needed without edges. But a column like `user_id` may show that several rows are one person."""
    if nodes.id != "id" or job.edges or job.lists or source.places("id"):
        return [nodes.id] if nodes.id else []
    listed = set(chain.from_iterable(matching(nodes.listed, source.columns)))
    if ids := [name for pick, name in enumerate(source.columns) if sounds_like_id(name) and pick not in listed]:
        raise JobError(
            f'{source.label} has no column `id`: set id = "{ids[0]}", or id = false if each row is another person.'
        )
    return []


def node_columns(source: Source, nodes: Nodes, job: Job) -> list[Wanted]:
    """Any id, then the quasi-identifiers, the sensitive and the synthetic columns. A glob takes what nothing names."""
    problems: list[str] = []
    listed = nodes.listed
    places = matching(listed, source.columns)
    globs = {name for name, found in zip(listed, places, strict=True) if is_glob(name) and not found}
    _refuse_unclear(source)
    id_name = _id_name(source, nodes, job)
    picks = _find(source, [*id_name, *(name for name in listed if name not in globs)], problems)
    named = set(picks.values())
    claimed: dict[int, tuple[str, str, SyntheticKind]] = {}

    def resolve(kinds: Mapping[str, SyntheticKind], prefix: str) -> list[Wanted]:
        found = []
        for name, kind in kinds.items():
            if name not in globs:
                found += [(picks[name], name, kind)] if name in picks else []
                continue
            matches = [
                (pick, column.strip(), kind)
                for pick, column in enumerate(source.columns)
                if column.strip() and pick not in named and glob_matches(name, column)
            ]
            if not matches:
                problems.append(f"{source.label} has no column left that `{name}` matches.")
            for match in sorted(matches, key=lambda match: natural_order(match[1])):
                glob, *use = claimed.setdefault(match[0], (name, prefix, kind))
                if glob == name and use == [prefix, kind]:
                    found.append(match)
                elif use != [prefix, kind]:
                    problems.append(f"`{glob}` and `{name}` both match `{match[1]}`: list that column by its name.")
        plain, lists = ([column for column in found if (column[-1] == "list") == is_list] for is_list in (False, True))
        return [
            Wanted(*column, f"{mark}{slot}")
            for mark, own in ((prefix, plain), ("l", lists))
            for slot, column in enumerate(own)
        ]

    roles = [resolve(nodes.quasi_identifiers, "q"), resolve(nodes.sensitive, "s"), resolve(nodes.synthetic, "y")]
    if (count := sum(map(len, roles))) > MAX_COLUMNS:
        raise JobError(f"The job lists {count:,} columns of {source.label}, and the limit is {MAX_COLUMNS:,}.")
    if globs and not problems:
        problems += _glob_problems(source, roles, nodes, job)
    if problems:
        raise JobError("\n".join(problems))
    return [*(Wanted(picks[name], name, "node id", "source_id") for name in id_name), *chain.from_iterable(roles)]


def unlisted(source: Source, wanted: Sequence[Wanted]) -> list[str]:
    used = {column.pick for column in wanted}
    return [name or f"column {pick + 1}" for pick, name in enumerate(source.columns) if pick not in used]


def _find(source: Source, names: Sequence[str], problems: list[str]) -> dict[str, int]:
    picks: dict[str, int] = {}
    owners: dict[int, str] = {}
    found = [places or source.places(name) for name, places in zip(names, matching(names, source.columns), strict=True)]
    taken = {place for places in found for place in places}
    for name, places in zip(names, found, strict=True):
        if not places:
            # Only a near miss is shown: in a file without a header, the "columns" are somebody's values.
            free = (column for pick, column in enumerate(source.columns) if pick not in taken)
            hint = len(problems) < 20 and suggestion(name, free) if source.has_header else _NO_HEADER
            problems.append(f"{source.label} has no column `{name}`.{hint or ' `kmfc init` lists its columns.'}")
        elif len(places) > 1:
            problems.append(f"{source.label} has {len(places)} columns that `{name}` could mean: give its position.")
        elif places[0] in owners:
            problems.append(f"`{owners[places[0]]}` and `{name}` are the same column of {source.label}: list it once.")
        else:
            picks[name], owners[places[0]] = places[0], name
    return picks


def _glob_problems(source: Source, roles: Sequence[Sequence[Wanted]], nodes: Nodes, job: Job) -> list[str]:
    """What the job file's own checks could not see before the globs were resolved."""
    kinds: list[dict] = [{column.name: column.role for column in role} for role in roles]
    quasi_identifiers, sensitive, _ = kinds
    problems = release_clashes(*kinds) + list_clashes(job.lists, chain(*kinds))
    if sum(map(len, kinds)) < sum(map(len, roles)):
        problems.append(f"{source.label} has two columns of one name among those that a glob matches: rename one.")
    limits = job.privacy.t if isinstance(job.privacy.t, Mapping) else {}
    if unknown := [name for name in limits if name not in sensitive]:
        problems.append(f"[privacy] t names {some(unknown)}, but no sensitive column is spelt so.")
    if unknown := [name for name in job.search.column_weights if name not in quasi_identifiers]:
        problems.append(f"[search] column_weights names {some(unknown)}, but no quasi-identifier is spelt so.")
    if unknown := [name for name in nodes.hierarchies if quasi_identifiers.get(name) != "categorical"]:
        problems.append(f"[nodes.hierarchies] names {some(unknown)}, but no categorical quasi-identifier is spelt so.")
    return problems
