"""A directed graph: its simple graph, which all other steps work on, and which way each edge points."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, row_nodes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Float64s, Int8s
from kmfc_spark.facts.arcs import IN, WAYS
from kmfc_spark.spark.shards import Shards


class Pointed(NamedTuple):
    """In an undirected graph the last two are empty. In a directed one, `rows` has no weights."""

    rows: Rows
    ways: Int8s  # by entry, as its row's person sees it
    weights: Float64s  # of the arcs that leave the rows


class Arcs(NamedTuple):
    rows: Shards[Pointed]
    ways: Array  # (people, WAYS): their numbers of edges
    weighted: bool


def count_ways(own: Pointed) -> Array:
    people, rows = len(own.rows.offsets) - 1, own.rows
    cells = (row_nodes(rows) - rows.first) * len(WAYS) + own.ways
    return np.bincount(cells, minlength=people * len(WAYS)).reshape(people, len(WAYS))


def leaving(own: Pointed) -> Rows:
    """Each person's row of the arcs that they send."""
    is_sent = own.ways != IN
    return Rows(own.rows.first, offsets_of(is_sent)[own.rows.offsets], own.rows.neighbours[is_sent], own.weights)
