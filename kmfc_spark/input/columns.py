"""Finds the columns that a job lists among those that a table has."""

from collections.abc import Mapping, Sequence
from itertools import chain

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells import Role
from kmfc_spark.input.source import Source
from kmfc_spark.input.survey import Wanted
from kmfc_spark.job.names import glob_matches, is_glob, matching, natural_order, release_clashes, some, suggestion
from kmfc_spark.job.settings import MAX_COLUMNS, Edges, Job, Kind, Nodes


def header_names(table: Nodes | Edges) -> list[str]:
    """The names by which a text file's header is known."""
    if isinstance(table, Edges):
        return [table.source, table.target, *([table.weight] if table.weight else [])]
    return [table.id, *(name for name in table.listed if not is_glob(name))]


def find_columns(source: Source, names: Sequence[str]) -> list[int]:
    problems: list[str] = []
    picks = _find(source, names, problems)
    if problems:
        raise JobError("\n".join(problems))
    return [picks[name] for name in names]


def edge_columns(source: Source, edges: Edges) -> list[Wanted]:
    names = header_names(edges)
    roles: tuple[Role, ...] = ("edge end", "edge end", "weight")
    return list(map(Wanted, find_columns(source, names), names, roles, ("src", "dst", "weight")))


def node_columns(source: Source, nodes: Nodes, job: Job) -> list[Wanted]:
    """The id, then the quasi-identifiers, the sensitive and the synthetic columns. A glob takes what nothing names."""
    problems: list[str] = []
    listed = nodes.listed
    places = matching(listed, source.columns)
    globs = {name for name, found in zip(listed, places, strict=True) if is_glob(name) and not found}
    picks = _find(source, [nodes.id, *(name for name in listed if name not in globs)], problems)
    named = set(picks.values())
    claimed: dict[int, tuple[str, str, Kind]] = {}

    def resolve(kinds: Mapping[str, Kind], prefix: str) -> list[Wanted]:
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
                problems.append(f"{source.label} has no column left that `{name}` matches.{source.header_hint}")
            for match in sorted(matches, key=lambda match: natural_order(match[1])):
                glob, *use = claimed.setdefault(match[0], (name, prefix, kind))
                if glob == name and use == [prefix, kind]:
                    found.append(match)
                elif use != [prefix, kind]:
                    problems.append(f"`{glob}` and `{name}` both match `{match[1]}`: list that column by its name.")
        return [Wanted(*column, f"{prefix}{slot}") for slot, column in enumerate(found)]

    roles = [resolve(nodes.quasi_identifiers, "q"), resolve(nodes.sensitive, "s"), resolve(nodes.synthetic, "y")]
    if (count := sum(map(len, roles))) > MAX_COLUMNS:
        raise JobError(f"The job lists {count:,} columns of {source.label}, and the limit is {MAX_COLUMNS:,}.")
    if globs and not problems:
        problems += _glob_problems(source, roles, nodes, job)
    if problems:
        raise JobError("\n".join(problems))
    return [Wanted(picks[nodes.id], nodes.id, "node id", "source_id"), *chain.from_iterable(roles)]


def unlisted(source: Source, wanted: Sequence[Wanted]) -> list[str]:
    used = {column.pick for column in wanted}
    return [name or f"column {pick + 1}" for pick, name in enumerate(source.columns) if pick not in used]


def _find(source: Source, names: Sequence[str], problems: list[str]) -> dict[str, int]:
    picks: dict[str, int] = {}
    owners: dict[int, str] = {}
    found = matching(names, source.columns)
    taken = {place for places in found for place in places}
    for name, places in zip(names, found, strict=True):
        if not places:
            # Only a near miss is shown: in a file without a header, the "columns" are somebody's values.
            free = (column for pick, column in enumerate(source.columns) if pick not in taken)
            hint = source.header_hint or (len(problems) < 20 and suggestion(name, free))
            problems.append(f"{source.label} has no column `{name}`.{hint or ' `kmfc init` lists its columns.'}")
        elif len(places) > 1:
            problems.append(f"{source.label} has {len(places)} columns that `{name}` could mean: rename all but one.")
        elif places[0] in owners:
            problems.append(f"`{owners[places[0]]}` and `{name}` are the same column of {source.label}: list it once.")
        else:
            picks[name], owners[places[0]] = places[0], name
    return picks


def _glob_problems(source: Source, roles: Sequence[Sequence[Wanted]], nodes: Nodes, job: Job) -> list[str]:
    """What the job file's own checks could not see before the globs were resolved."""
    kinds: list[dict] = [{column.name: column.role for column in role} for role in roles]
    quasi_identifiers, sensitive, _ = kinds
    problems = release_clashes(*kinds)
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
