"""Generalization hierarchies in ARX's format: on each line a value, then ever wider labels for it."""

import csv
from collections import Counter
from collections.abc import Mapping

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame, SparkSession

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells.spellings import composed
from kmfc_spark.input.snapshot import Column
from kmfc_spark.input.text.records import decode_lines
from kmfc_spark.spark.failures import is_passing
from kmfc_spark.storage import files

Hierarchy = Mapping[str, tuple[str, ...]]

_ROOT = "*"


def read_hierarchy(spark: SparkSession, path: str) -> Hierarchy:
    parent, _, name = path.rpartition("/")
    try:
        content = files.folder(spark, parent or "/").read(name)
    except (OSError, Py4JJavaError) as error:
        if is_passing(error):
            raise
        raise JobError(f"The hierarchy file {path} does not exist or cannot be read.") from None
    return parse_hierarchy(content, path)


def parse_hierarchy(content: bytes, label: str) -> Hierarchy:
    lines = [composed(line) for line in decode_lines([content + b"\n"], None)]
    if any("\0" in line for line in lines):
        raise JobError(f"The hierarchy file {label} is not UTF-8: save it as UTF-8.")
    # ARX writes semicolons, and its labels for intervals hold commas.
    filled = [line for line in lines if line.strip()]
    separator = next((mark for mark in ";\t,|" if all(mark in line for line in filled)), ";")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, tuple(field.strip() for field in fields)) for fields in reader]
    except csv.Error:
        raise JobError(f"The hierarchy file {label} has an unclosed or misplaced quote.") from None
    # A line for the empty value says nothing: a missing value has no place in a hierarchy.
    rows = [(line, labels) for line, labels in rows if labels and labels[0]]
    if not rows:
        raise JobError(f"The hierarchy file {label} is empty.")

    depths = [len(labels) - next(i for i, text in enumerate(reversed(labels)) if text) for _, labels in rows]
    depth = Counter(depths).most_common(1)[0][0]
    hierarchy: dict[str, tuple[str, ...]] = {}
    for (line, labels), own_depth in zip(rows, depths, strict=True):
        if own_depth != depth or not all(labels[:depth]):
            raise JobError(f"The hierarchy file {label} needs {depth} labels on line {line:,}, as on its other lines.")
        if hierarchy.setdefault(labels[0], labels[:depth]) != labels[:depth]:
            raise JobError(f"The hierarchy file {label} gives other labels on line {line:,} for a value that it has.")
    if len({labels[-1] for labels in hierarchy.values()}) > 1:
        return {value: (*labels, _ROOT) for value, labels in hierarchy.items()}
    return hierarchy


def check_coverage(nodes: DataFrame, quasi_identifiers: tuple[Column, ...], paths: Mapping[str, str]) -> None:
    """Raise a JobError if a hierarchy lacks some node's value."""
    columns = {slot: column for slot, column in enumerate(quasi_identifiers) if column.hierarchy}
    if not columns:
        return
    pairs = nodes.selectExpr(f"explode(map({', '.join(f'{slot}, q{slot}' for slot in columns)})) as (slot, value)")
    # Past this many distinct values some are surely not covered, and the driver need not see the rest.
    most = sum(len(column.hierarchy or ()) for column in columns.values()) + 10_000
    counted = pairs.where("value is not null").groupBy("slot", "value").count().limit(most).collect()
    values: Counter[int] = Counter()
    people: Counter[int] = Counter()
    for slot, value, count in counted:
        if value not in (columns[slot].hierarchy or ()):
            values[slot] += 1
            people[slot] += count
    at_least = "at least " * (len(counted) == most)
    problems = [
        f"The hierarchy file {paths[columns[slot].name]} lacks {at_least}{values[slot]:,} of the values of "
        f"`{columns[slot].name}`, held by {people[slot]:,} of the nodes: add a line for each."
        for slot in sorted(values)
    ]
    if problems:
        raise JobError("\n".join(problems))
