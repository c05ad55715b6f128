"""Core numbers, as the limit of repeated h-indexes (Lu, Zhou, Zhang and Stanley). Each step is an upper bound."""

from functools import partial

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.typed import Int32s
from kmfc_spark.evaluation.estimates import Estimate
from kmfc_spark.evaluation.sides import own_nodes, shards_of
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shared, join

# A round is a Spark job. The last percent takes dozens of them, and both sides stop alike.
MOST_ROUNDS = 6


def core_numbers(graph: PackedGraph) -> tuple[Estimate, Estimate]:
    """The largest and the mean. They are exact where one shard holds the graph, or the rounds settle."""
    rows, cores, error = shards_of(graph), graph.degrees, None
    for _ in range(MOST_ROUNDS):
        before, cores = cores, join(rows.collect(partial(_lowered, graph.engine.share(cores))))
        if rows.count == 1 or np.array_equal(before, cores):
            error = 0.0
            break
    return Estimate(int(cores.max()), error), Estimate(float(cores.mean()), error)


def _lowered(shared: Shared, _: int, rows: Rows) -> Int32s:
    cores = shared.value.copy()
    _settle(rows, cores)
    return cores[own_nodes(rows)]


@kernel
def _settle(rows: Rows, cores: Array) -> None:
    """Lower each own node to the h-index of its neighbours, once, or to the end if all nodes are own."""
    count = len(rows.offsets) - 1
    tally = np.zeros(cores.max() + 1, np.int64)
    is_due = np.ones(count, np.bool_)
    while is_due.any():
        for row in np.flatnonzero(is_due):
            is_due[row] = False
            neighbours, old = rows.neighbours[rows.offsets[row] : rows.offsets[row + 1]], cores[rows.first + row]
            tally[: old + 1] = 0
            for neighbour in neighbours:
                tally[min(cores[neighbour], old)] += 1
            new, at_least = old, tally[old]
            while at_least < new:
                new -= 1
                at_least += tally[new]
            cores[rows.first + row] = new
            if new < old and count == len(cores):
                for neighbour in neighbours:
                    is_due[neighbour] |= new < cores[neighbour] <= old
