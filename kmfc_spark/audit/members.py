"""One row for each node, beside its degree and its person's true values; and one for each cluster.

A table may have thousands of columns, and Spark is slow over that many expressions. So the listed columns travel in a
few arrays, one set of arrays for numbers and dates (as doubles) and one for texts, and checks explode those.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from pyspark.sql.functions import expr

from kmfc_spark.audit.files import by_key
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.release.manifest import Promise, Role

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Part = Literal["row", "sensitive", "synthetic"]


class Listed(NamedTuple):
    role: Role
    part: Part
    # Its name in the snapshot.
    source: str


class Layout(NamedTuple):
    """The column at each position of the arrays. Quasi-identifiers come first."""

    numbers: Sequence[Listed]
    texts: Sequence[Listed]
    # In no array, as they have nothing to do with a node's cluster or its person.
    synthetic: Sequence[Listed]
    is_format_1: bool

    @classmethod
    def of(cls, promise: Promise) -> Layout:
        columns, is_format_1 = promise.columns, promise.format_version == 1
        listed = [Listed(role, "row", f"q{at}") for at, role in enumerate(columns.quasi_identifiers)]
        listed += [Listed(role, "sensitive", f"s{at}") for at, role in enumerate(columns.sensitive)]
        synthetic = [Listed(role, "synthetic", f"y{at}") for at, role in enumerate(columns.synthetic)]

        def is_number(column: Listed) -> bool:
            # Format 1 has no bands, and as texts its sensitive numbers stay exact.
            return column.role.is_range and not (is_format_1 and column.part == "sensitive")

        return cls(list(filter(is_number, listed)), [c for c in listed if not is_number(c)], synthetic, is_format_1)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def number(name: str, role: Role) -> str:
    return f"unix_date({quoted(name)})" if role.kind == "date" else quoted(name)


def converted(name: str, stored_type: str | None, wanted_type: str) -> str:
    """SQL for a column in another type. One that is not stored is null."""
    if stored_type == wanted_type:
        return quoted(name)
    is_number = {stored_type, wanted_type} == {"bigint", "double"}
    return f"try_cast({quoted(name) if is_number else 'NULL'} AS {wanted_type}) AS {quoted(name)}"


def _set(column: Listed) -> str:
    name = quoted(column.role.name)
    if column.part == "row":
        return f"array({name})" if column.role.hierarchy else name
    # Zero has one sign, and what is not finite is missing.
    value = f"IF({name} * 0 = 0, {name} + 0, NULL)" if column.role.kind == "numeric" else name
    return f"array(string({value}))"


def _array(items: Iterable[str], kind: str) -> str:
    return f"CAST(array({', '.join(items)}) AS array<{kind}>)"


def _made_up(column: Listed) -> str:
    return column.role.name if column.part == "sensitive" else column.role.synthetic_name


def _end(name: str, role: Role, stored_type: str, if_open: str) -> str:
    """An open end is infinite, and an end that was published as infinite is NaN, which every check refuses."""
    cell = number(name, role)
    return f"coalesce({f'{cell} + {cell} * 0' if stored_type == 'double' else cell}, double('{if_open}'))"


def published_cells(nodes: DataFrame, layout: Layout) -> DataFrame:
    """`id`, `cluster`, the arrays, and hashes of the node's quasi-identifiers and of its sensitive values."""
    types = dict(nodes.dtypes)
    ranges = [(role, role.row_names[0], role.row_names[1]) for role, _, _ in layout.numbers]
    of_rows = [name for role, part, _ in (*layout.numbers, *layout.texts) if part == "row" for name in role.row_names]
    # What a hash of the arrays would miss: doubles do not tell all longs apart, and xxhash64 skips a null in a set.
    longs = [quoted(name) for name in of_rows if types[name] == "bigint"]
    longs += [f"size({quoted(name)})" for name in of_rows if types[name].startswith("array")]
    longs += [f"int(isnull({quoted(name)}))" for name in of_rows if types[name] == "string"]
    made_numbers = [number(_made_up(c), c.role) for c in layout.numbers if not layout.is_format_1]
    made_texts = ["NULL" if c.part == "sensitive" or layout.is_format_1 else quoted(_made_up(c)) for c in layout.texts]
    cells = nodes.selectExpr(
        "id",
        "cluster",
        f"{_array((_end(low, role, types[low], '-inf') for role, low, _ in ranges), 'double')} AS lows",
        f"{_array((_end(high, role, types[high], 'inf') for role, _, high in ranges), 'double')} AS highs",
        f"{_array(longs, 'bigint')} AS longs",
        f"{_array(map(_set, layout.texts), 'array<string>')} AS sets",
        f"{_array(made_numbers, 'double')} AS made_numbers",
        f"{_array(made_texts, 'string')} AS made_texts",
    )
    range_count, set_count = (sum(c.part == "row" for c in family) for family in (layout.numbers, layout.texts))
    row = f"slice(lows, 1, {range_count}), slice(highs, 1, {range_count}), slice(sets, 1, {set_count}), longs"
    # Sensitive columns are dealt apart, so each is hashed alone. The shift keeps a cluster's sum from overflowing.
    values = [f"shiftright(xxhash64({at}, {cell}), 24)" for at, cell in enumerate(_sensitive_cells(layout))]
    hashes = f"xxhash64({row}) AS row_hash", f"{' + '.join(['0L', *values])} AS values_hash"
    return cells.selectExpr("*", *hashes).drop("longs")


def _sensitive_cells(layout: Layout) -> Iterator[str]:
    for at, column in enumerate(layout.numbers):
        if column.part == "sensitive":
            yield f"lows[{at}], highs[{at}], isnull(made_numbers[{at}])"
    for at, column in enumerate(layout.texts):
        if column.part == "sensitive":
            yield f"sets[{at}]"


def true_cells(people: DataFrame, numbered: Sequence[Listed], named: Sequence[Listed]) -> DataFrame:
    numbers, texts = (number(c.source, c.role) for c in numbered), (c.source for c in named)
    return people.selectExpr(
        "source_id", f"{_array(numbers, 'double')} AS true_numbers", f"{_array(texts, 'string')} AS true_texts"
    )


def with_degrees(cells: DataFrame, ends: DataFrame | None, tasks: int = 1) -> DataFrame:
    """`degree` counts all of a node's rows of edges, and `sent` those of its arcs that leave it. See `count_ends`."""
    if ends is None:
        return cells.selectExpr("*", "0L AS degree", "0L AS sent")
    joined = cells.join(by_key(ends, "id", tasks).hint("shuffle_hash"), "id", "left")
    return joined.selectExpr("*", "coalesce(ends, 0) AS degree", "coalesce(tails, 0) AS sent").drop("ends", "tails")


def with_people(cells: DataFrame, mapping: DataFrame, people: DataFrame, layout: Layout, tasks: int) -> DataFrame:
    """`person` is the hash of the source id. It is null for a node that stands for nobody of the input."""
    person = "xxhash64(source_id) AS person"
    true = true_cells(people, layout.numbers, layout.texts).selectExpr(person, "true_numbers", "true_texts")
    once = by_key(mapping.selectExpr(person, "id"), "person", tasks).dropDuplicates(["person"])
    mapped = by_key(true, "person", tasks).join(once.hint("shuffle_hash"), "person", "inner")
    return cells.join(by_key(mapped, "id", tasks).hint("shuffle_hash"), "id", "left")


def with_nobody(cells: DataFrame) -> DataFrame:
    nothing = f"{_array([], 'double')} AS true_numbers", f"{_array([], 'string')} AS true_texts"
    return cells.selectExpr("*", "bigint(NULL) AS person", *nothing)


def clusters_of(members: DataFrame) -> DataFrame:
    """By cluster. The `signature` is a hash of its size, row and sensitive values."""
    measures = {
        "size": "count(*)",
        "people": "count(person)",
        "ends": "sum(degree)",
        "degree": "max(degree)",
        "has_one_degree": "min(degree) = max(degree) AND min(sent) = max(sent)",
        "has_one_row": "min(row_hash) = max(row_hash)",
        "signature": "xxhash64(count(*), max(row_hash), sum(values_hash))",
    }
    return members.groupBy("cluster").agg(*(expr(f"{sql} AS {name}") for name, sql in measures.items()))


def name_what_differs(members: DataFrame, layout: Layout, faults: Faults) -> None:
    """For the rare case that some cluster's members differ. The differences of huge longs have no name here."""
    for family, arrays in ((layout.numbers, "arrays_zip(lows, highs)"), (layout.texts, "sets")):
        cells = members.selectExpr("cluster", f"posexplode({arrays}) AS (position, cell)").distinct()
        differing = cells.groupBy("cluster", "position").count().where("count > 1").groupBy("position").count()
        for position, count in differing.collect():
            if family[position].part == "row":
                faults.add(f"K: clusters whose members differ in {family[position].role.name!r}", count)
