"""The sensitive columns: how well they can be guessed, and how they are distributed before and after."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from kmfc_spark.arrays.adjacency import find_hashes, pair_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import runs_by_label
from kmfc_spark.columns.profile import Values
from kmfc_spark.evaluation.alignment import Aligned, numbered
from kmfc_spark.evaluation.estimates import Estimate, right_guesses, side_by_side
from kmfc_spark.input.snapshot import Column
from kmfc_spark.input.source import quoted

MOST_VALUES_SHOWN = 15
QUANTILES = np.linspace(0, 1, 51)[1:-1]


def measure_sensitive(aligned: Aligned, published_nodes: DataFrame) -> tuple[dict[str, Any], dict[str, Any]]:
    """The attribute attack, and each column's distributions."""
    graph, ids = aligned.source.graph, aligned.release.graph.hashes
    columns, count, bounds = graph.profile.sensitive, graph.tables.count, graph.bounds
    # People whom the attacker cannot tell apart.
    source_groups, release_groups = (
        numbered(pair_keys(side.looks, side.graph.degrees)) for side in (aligned.source, aligned.release)
    )

    def by_group(groups: Array, table: pa.Table) -> Iterator[tuple[int, Array]]:
        """Rows of a group and the codes of the table's last columns, for the shard that owns the group."""
        cells = zip(columns, table.columns[-len(columns) :], strict=True)
        coded = np.column_stack([groups, *(_codes(values, column) for (_, values), column in cells)]).astype(np.int32)
        return enumerate(coded[run] for run in runs_by_label(groups % count, count))

    def true_values_by(groups: Array) -> Any:
        return graph.tables, lambda shard, table: by_group(groups[bounds[shard] : bounds[shard + 1]], table)

    def tally(_: int, inbox: list[list[Array]]) -> list[tuple[float, float, Array]]:
        before, after, published = map(np.concatenate, inbox)
        return [
            (
                right_guesses(before[:, [0, place]], before[:, [0, place]], len(values.known)),
                right_guesses(published[:, [0, place]], after[:, [0, place]], len(values.known)),
                np.bincount(published[:, place], minlength=len(values.counts)),
            )
            for place, (_, values) in enumerate(columns, 1)
        ]

    names = (f"{quoted(column.name)} AS s{place}" for place, (column, _) in enumerate(columns))
    published = graph.tables.engine.scatter(
        published_nodes.selectExpr("id", *names),
        count,
        lambda table: by_group(release_groups[find_hashes(ids, table[0].to_numpy())], table),
    )
    stay = published, lambda shard, parts: [(shard, part) for part in parts]
    met = graph.tables.engine.meet(
        count, true_values_by(source_groups), true_values_by(aligned.by_person(release_groups)), stay
    )
    tallies = met.collect(tally)

    guesses, distributions = {}, {}
    for (column, values), shards in zip(columns, zip(*tallies, strict=True), strict=True):
        before, after, published_counts = (np.sum(part, axis=0) for part in zip(*shards, strict=True))
        if known := int(values.counts[:-1].sum()):
            blind = int(values.counts[:-1].max())
            guesses[column.name] = {
                "source": float(before / known),
                "release": float(after / known),
                "blind": blind / known,
            }
            distributions[column.name] = _distributions(column, values, published_counts)
    return _attack(guesses), distributions


def _codes(values: Values, cells: Any) -> Array:
    """A stale value that nobody has any longer can never be a right guess, and counts as missing."""
    return values.codes(pc.if_else(pc.is_in(cells, values.known), cells.cast(values.known.type, safe=False), None))


def _attack(guesses: dict[str, dict[str, float]]) -> dict[str, Any]:
    if not guesses:
        return {}
    mean = {key: float(np.mean([guess[key] for guess in guesses.values()])) for key in ("source", "release", "blind")}
    method = f"Exact. Guessing the commonest value for everyone succeeds for {mean['blind']:.1%}."
    attack = side_by_side(Estimate(mean["source"]), Estimate(mean["release"]), method=method)
    return {"attribute": attack | {"by_column": guesses}}


def _distributions(column: Column, values: Values, published_counts: Array) -> dict[str, Any]:
    sides = {"source": values.counts, "release": published_counts}
    if column.kind != "categorical":
        quantiles = {side: _quantiles(values.known, counts[:-1]) for side, counts in sides.items()}
        return {"kind": column.kind, "shares": QUANTILES.round(2).tolist()} | quantiles
    commonest, others = np.split(np.argsort(-values.counts[:-1], kind="stable"), [MOST_VALUES_SHOWN])
    bars = [(values.known[code].as_py(), [code]) for code in commonest.tolist()]
    bars += [(f"({len(others):,} others)", others.tolist())] if len(others) else []
    bars += [("(missing)", [-1])] if values.counts[-1] or published_counts[-1] else []
    heights = {side: [int(counts[codes].sum()) for _, codes in bars] for side, counts in sides.items()}
    return {"kind": column.kind, "values": [label for label, _ in bars]} | heights


def _quantiles(known: pa.Array, counts: Array) -> Sequence[Any]:
    found = known.take(np.searchsorted(np.cumsum(counts), QUANTILES * counts.sum()))
    return (found.cast(pa.string()) if pa.types.is_date(found.type) else found).to_pylist()
