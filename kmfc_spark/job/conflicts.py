"""What can be wrong with a job whose keys are each right."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import combinations

from kmfc_spark.job.locations import is_local
from kmfc_spark.job.names import glob_matches, is_glob, list_clashes, release_clashes, suggestion
from kmfc_spark.job.settings import MAX_COLUMNS, ROW_COUNT, Edges, Job, Nodes, Table


def conflicts(job: Job, refused: Collection[str]) -> Iterator[str]:
    """`refused` has the keys that hold their default only because their value was bad: nothing follows from those."""
    for section, table in job.tables.items():
        yield from (f"[{section}] {problem}" for problem in _table_conflicts(table))
    if job.edges:
        yield from _edge_conflicts(job.edges)
        if job.nodes and job.nodes.id is False:
            yield "[nodes] needs an `id`, as the edges refer to it."
    if job.is_directed and job.privacy.structure == "edit":
        yield (
            '[edges] direction = "directed" cannot go with [privacy] structure = "edit", which edits undirected graphs '
            'only. Remove `structure`, so that arcs are drawn afresh, or set direction = "either".'
        )
    yield from _list_conflicts(job)
    if not {"nodes.quasi_identifiers", "nodes.sensitive", "nodes.synthetic"} & set(refused):
        if job.nodes:
            yield from _column_conflicts(job.nodes)
        yield from _idle_settings(job)
    if "privacy.k" not in refused and job.privacy.weight_group_size > job.privacy.k:
        yield f"[privacy] weight_l must be at most k, which is {job.privacy.k}."
    yield from _overlaps(job)


def _table_conflicts(table: Table) -> Iterator[str]:
    if table.path and table.table:
        yield "takes a `path` or a `table`, not both."
    if table.version is not None and table.as_of:
        yield "takes a `version` or `as_of`, not both."
    if (table.version is not None or table.as_of) and table.format not in (None, "delta", "iceberg"):
        yield "`version` and `as_of` are for Delta and Iceberg tables."
    is_text = not table.table and table.format in (None, "csv", "edgelist")
    if (table.separator or table.encoding or table.escape) and not is_text:
        yield "`separator`, `encoding` and `escape` are for CSV files and edge lists."
    if (table.skip or table.columns or table.header is not None) and not is_text and table.format != "excel":
        yield "`skip`, `header` and `columns` are for CSV files, edge lists and workbooks."
    if isinstance(table, Nodes) and table.format == "edgelist":
        yield 'cannot be an "edgelist": that format is for [edges].'


def _edge_conflicts(edges: Edges) -> Iterator[str]:
    columns = [name for name in (edges.source, edges.target, edges.weight) if name]
    if len({name.casefold() for name in columns}) < len(columns):
        yield "[edges] source, target and weight must be different columns."
    if edges.weight == ROW_COUNT and edges.combine != "sum":
        yield f'[edges] weight = "{ROW_COUNT}" adds up the rows: remove `combine`.'


def _list_conflicts(job: Job) -> Iterator[str]:
    nodes = job.nodes or Nodes()
    for name, table in job.lists.items():
        if table.person.casefold() == table.item.casefold():
            yield f"[lists.{name}] person and item must be different columns."
    if job.lists and nodes.id is False:
        yield "[nodes] needs an `id`, as the lists refer to it."
    yield from list_clashes(job.lists, nodes.listed)
    if nodes.item_separator and "list" not in nodes.synthetic.values():
        yield '[nodes] `item_separator` is for a "list" under [nodes.synthetic].'


def _column_conflicts(nodes: Nodes) -> Iterator[str]:
    listed = nodes.listed
    if len(listed) > MAX_COLUMNS:
        yield f"[nodes] lists {len(listed):,} columns, and the limit is {MAX_COLUMNS:,}."
    if nodes.id in listed:
        yield f"[nodes] `{nodes.id}` is the id, which is never published: remove it from the listed columns."
    roles = {"a quasi-identifier": nodes.quasi_identifiers, "sensitive": nodes.sensitive, "synthetic": nodes.synthetic}
    reported = {nodes.id}
    for (role, names), (other_role, other_names) in combinations(roles.items(), 2):
        both = [name for name in names if name in other_names]
        reported.update(both)
        yield from (f"[nodes] `{name}` is both {role} and {other_role}: choose one." for name in both)
    yield from release_clashes(
        *({name: kind for name, kind in kinds.items() if name not in reported} for kinds in roles.values())
    )
    categories = [name for name, kind in nodes.quasi_identifiers.items() if kind == "categorical"]
    for name in nodes.hierarchies:
        if not _is_among(name, categories):
            hint = "" if name in listed else suggestion(name, categories)
            yield f'[nodes.hierarchies] `{name}` must be a "categorical" quasi-identifier.{hint}'


def _idle_settings(job: Job) -> Iterator[str]:
    if job.nodes and not job.edges and not job.lists and not job.nodes.listed:
        yield "The job would publish nothing: list columns under [nodes.quasi_identifiers], or add [edges]."
    sensitive = job.nodes.sensitive if job.nodes else {}
    for name in job.privacy.t if isinstance(job.privacy.t, Mapping) else ():
        if not _is_among(name, sensitive):
            yield f"[privacy] t names `{name}`, which is not a sensitive column.{suggestion(name, sensitive)}"
    quasi_identifiers = job.nodes.quasi_identifiers if job.nodes else {}
    for name in job.search.column_weights:
        if not _is_among(name, quasi_identifiers):
            hint = suggestion(name, quasi_identifiers)
            yield f"[search] column_weights names `{name}`, which is not a quasi-identifier.{hint}"


def _is_among(name: str, listed: Collection[str]) -> bool:
    return name in listed or any(is_glob(glob) and glob_matches(glob, name) for glob in listed)


def _overlaps(job: Job) -> Iterator[str]:
    written = {"[output] path": job.output.path, "[output] private": job.output.private}
    read = {f"[{section}] path": table.path for section, table in job.tables.items()}
    if job.nodes:
        read |= {f"[nodes.hierarchies] {name}": file for name, file in job.nodes.hierarchies.items()}
    places = [(name, _steps(location)) for name, location in (written | read).items() if location]
    for (name, steps), (other_name, other_steps) in combinations(places, 2):
        # An input's steps may be globs.
        pairs = zip(steps, other_steps, strict=False)
        if name in written and all(step == other or fnmatchcase(step, other) for step, other in pairs):
            yield f"{name} and {other_name} overlap: neither may be the other or lie inside it."


def _steps(location: str) -> list[str]:
    if is_local(location):
        return [step for step in os.path.realpath(location).split("/") if step]
    scheme, _, rest = location.partition(":")
    return [re.sub(r"^s3[an]$", "s3", scheme.lower()) + ":", *os.path.normpath("/" + rest.lstrip("/")).split("/")[1:]]
