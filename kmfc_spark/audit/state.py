"""The state that a run leaves for the series' next release must say what this release is, and forget nobody."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from pyspark.sql.functions import expr

from kmfc_spark.audit.batches import totals
from kmfc_spark.audit.files import Table, open_table
from kmfc_spark.audit.series import NO_ROW, Earlier
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.storage.files import Folder

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_NEEDED = {"person", "cluster", "present", "waiting", "values", "degree", "group", "community", "node_group"}


def check_copy(nodes: Table, state: Folder, faults: Faults) -> None:
    """The state's nodes are the release's, byte for byte."""
    if copy := open_table(state / "nodes", None, faults):
        ours, theirs = (
            table.contents().selectExpr("xxhash64(content)", side) for table, side in ((nodes, "1"), (copy, "-1"))
        )
        balances: Counter[int] = Counter()
        for content, side in ours.union(theirs).collect():
            balances[content] += side
        faults.add("State: files of nodes that differ from the release's", sum(map(abs, balances.values())))


def open_people(state: Folder, faults: Faults) -> DataFrame | None:
    table = open_table(state / "people", None, faults)
    if table is None or not _NEEDED.issubset(table.frame.columns):
        faults.add("State: tables of people that lack a column")
        return None
    return table.frame


def listings(stored: DataFrame) -> DataFrame:
    """What the state says of each person, for `follow_people`."""
    return stored.where("isnotnull(person)").selectExpr(
        "person",
        "1 AS listings",
        f"coalesce(cluster, {NO_ROW}) AS stated",
        "present IS TRUE AS present",
        "waiting IS NOT TRUE AS had_a_row",
    )


def check_nodes(stored: DataFrame, clusters: DataFrame, faults: Faults) -> None:
    # A directed release shows the sum of these two.
    arcs = "out_degree + in_degree" if "out_degree" in stored.columns else "NULL"
    nodes = stored.where(f"cluster != {NO_ROW}").selectExpr(
        "cluster", f"greatest(coalesce({arcs}, degree), 0) AS stated"
    )
    pairs = nodes.groupBy("cluster", "stated").count().join(clusters.hint("shuffle_hash"), "cluster", "full")
    by_cluster = pairs.groupBy("cluster").agg(
        expr("NOT sum(`count`) <=> max(size) AS has_another_size"),
        expr("sum(IF(stated <=> degree, 0, `count`)) AS of_another_degree"),
    )
    sizes, degrees = totals(by_cluster, "count_if(has_another_size)", "sum(of_another_degree)")
    faults.add("State: clusters whose size is not the release's", sizes)
    faults.add("State: nodes whose degree is not the release's", degrees)


def check_people(people: DataFrame, clusters: DataFrame, earlier: Earlier | None, faults: Faults) -> None:
    """`people` is as `follow_people` gives it, with the `listings` and any earlier people."""
    was_in_a_row = "isnotnull(now)" if earlier is None else "isnotnull(coalesce(now, before))"
    rules = {
        "who are listed twice": "listings > 1",
        "who are wrongly present or absent": "(present IS TRUE) != (in_snapshot IS TRUE)",
        "whose cluster is not the mapping's": f"present AND stated != coalesce(now, {NO_ROW})",
        "of whom it is forgotten, or made up, that they had a row": f"(had_a_row IS TRUE) != {was_in_a_row}",
    }
    for what, count in zip(rules, totals(people, *(f"count_if({broken})" for broken in rules.values())), strict=True):
        faults.add(f"State: people {what}", count)

    if earlier is not None and earlier.signatures is not None:
        # The absent too are in their earlier cluster or in none.
        kept = people.where(f"isnotnull(before) AND stated != {NO_ROW}").groupBy("before", "stated").count()
        kept = kept.join(earlier.signatures, "before", "left")
        kept = kept.join(clusters.selectExpr("cluster AS stated", "signature"), "stated", "left")
        (moved,) = totals(kept, "sum(IF(old_signature <=> signature, 0, `count`))")
        faults.add("State: people who are moved to another cluster", moved)
