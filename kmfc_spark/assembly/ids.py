"""The published ids. A shard of rows is a random sample of the clusters, so its nodes' ids can form a run."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.arrays.typed import Int32s
from kmfc_spark.series.ledger import NONE
from kmfc_spark.series.membership import Membership, Seats, node_people
from kmfc_spark.spark.shards import Shared, join


class Ids(NamedTuple):
    nodes: Shared
    clusters: Shared
    people: Shared  # the id of each one's node, or NONE
    bounds: Array  # by shard of rows: its first node


class _Nodes(NamedTuple):
    ids: Int32s
    people: Int32s


def _draw(bounds: Array, chance: Chance, shard: int, own: Seats) -> _Nodes:
    people = node_people(shard, own)
    return _Nodes(bounds[shard] + chance.permutation(len(people), "ids", shard), people)


def draw_ids(membership: Membership, people: int, chance: Chance) -> tuple[Ids, list[Array]]:
    """The ids; and for each shard of rows, its nodes' people."""
    share, bounds = membership.entries.engine.share, offsets_of(membership.sizes)[membership.places.bounds]
    shards = membership.entries.part(Seats).collect(partial(_draw, bounds, chance))
    nodes = share(join([own.ids for own in shards]))
    # Stand-ins write to the last place.
    by_person = np.full(people + 1, NONE, np.int32)
    for own in shards:
        by_person[own.people] = own.ids
    clusters = share(chance.permutation(len(membership.sizes), "cluster ids"))
    return Ids(nodes, clusters, share(by_person[:-1]), bounds), [own.people for own in shards]
