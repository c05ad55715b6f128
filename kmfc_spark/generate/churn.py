"""A graph's next snapshot. What happens to a person or an edge follows from its ids and a salt alone."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

_LEAVE, _JOIN, _NEW_ID, _CHANGE, _COLUMN, _DONOR, _REWIRE = range(7)


class Rates(NamedTuple):
    """Shares of the people, and of the edges, in one step."""

    leaving: float = 0.02
    joining: float = 0.02
    changing: float = 0.01
    rewired: float = 0.05


USUAL = Rates()


def next_people(people: pa.Table, donors: pa.Table, salt: int, rates: Rates = USUAL) -> pa.Table:
    """`people` is any part of the nodes, with the id first. A changed cell takes its value from a row of `donors`.

    A newcomer takes after someone: the same attributes, and the same friends.
    """
    ids = people[0].to_numpy()
    changes = _happens(ids, salt, _CHANGE, rates.changing)
    changed_column = _draw(ids, salt, _COLUMN) % (people.num_columns - 1) + 1
    donated = donors.take(_draw(ids, salt, _DONOR) % len(donors))
    cells = [
        pc.if_else(changes & (changed_column == place), donated[place], people[place])
        for place in range(people.num_columns)
    ]
    stayers = pa.table(cells, schema=people.schema).filter(~_happens(ids, salt, _LEAVE, rates.leaving))
    newcomers = people.set_column(0, people.field(0), pa.array(_draw(ids, salt, _NEW_ID)))
    return pa.concat_tables([stayers, newcomers.filter(_happens(ids, salt, _JOIN, rates.joining))])


def next_edges(edges: np.ndarray, salt: int, rates: Rates = USUAL) -> np.ndarray:
    """`edges`, shape (m, 2), holds all or none of the edges with a given second end. The result may repeat an edge.

    A changed edge moves on to a friend of that end, so that the graph keeps its communities.
    """
    lots = _draw(_draw(edges[:, 0], salt, _REWIRE) ^ edges[:, 1], salt, _REWIRE)
    order = np.lexsort((lots, edges[:, 1]))
    edges, lots = edges[order], lots[order]
    following = np.roll(edges, -1, axis=0)
    moves = (lots < rates.rewired * 2**63) & (following[:, 1] == edges[:, 1]) & (following[:, 0] != edges[:, 0])
    edges[moves, 1] = following[moves, 0]

    stays, is_model = ~_happens(edges, salt, _LEAVE, rates.leaving), _happens(edges, salt, _JOIN, rates.joining)
    parts = [edges[stays.all(axis=1)]]
    for end in range(2):
        copies = edges[is_model[:, end] & stays[:, 1 - end]]
        copies[:, end] = _draw(copies[:, end], salt, _NEW_ID)
        parts.append(copies)
    return np.sort(np.concatenate(parts), axis=1)


def _draw(ids: np.ndarray, salt: int, purpose: int) -> np.ndarray:
    """A number below 2^63 for each id."""
    mixed = hash_array(hash_array(ids.ravel()) ^ hash_array(np.array([salt * 8 + purpose])))
    return (mixed >> np.uint64(1)).astype(np.int64).reshape(ids.shape)


def _happens(ids: np.ndarray, salt: int, purpose: int, chance: float) -> np.ndarray:
    return _draw(ids, salt, purpose) < chance * 2**63
