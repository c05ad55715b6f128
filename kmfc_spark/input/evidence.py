"""What the values of columns say about their use: an edge's ends share their values, and match the nodes' ids."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from kmfc_spark.errors import JobError
from kmfc_spark.input.source import Source

# Enough rows of edges to tell columns apart, even where they are sorted by one end.
_EDGE_ROWS = 1_000_000
# A table of edges has few columns, and a table of nodes has its id near the front.
_MOST_COLUMNS = 30
# Fewer shared values than this may be chance.
_FEWEST_SHARED = 10
_ID_TYPES = (T.StringType, T.NumericType, T.BinaryType)


class Place(NamedTuple):
    is_node: bool
    pick: int


class Overlaps:
    """How many distinct values each column has, and each pair of columns has in common."""

    def __init__(self, edges: Source, nodes: Source | None = None, picks: Sequence[Place] = ()) -> None:
        """The columns at `picks` are looked at wherever they stand."""
        sources = {False: edges} | ({True: nodes} if nodes else {})
        places = sorted({*picks, *(Place(n, pick) for n, source in sources.items() for pick in _candidates(source))})
        cells = [_values(source, is_node, places) for is_node, source in sources.items()]
        holders = (
            reduce(DataFrame.union, cells).groupBy("value").agg(F.sort_array(F.collect_set("slot")).alias("slots"))
        )
        self._shared: Counter[Hashable] = Counter()
        for slots, count in holders.groupBy("slots").count().collect():
            self._shared.update({(places[a], places[b]): count for a in slots for b in slots})
        self.ends = [place for place in places if not place.is_node]
        self.ids = [place for place in places if place.is_node]

    def shared(self, first: Place, second: Place) -> int:
        return self._shared[first, second]

    def known_share(self, end: Place, ids: Place) -> float:
        return self.shared(end, ids) / max(1, self.shared(end, end))

    def kinship(self, first: Place, second: Place) -> float:
        """The number of shared values, by their share of all: two columns of a few classes share few, a time many."""
        shared = self.shared(first, second)
        return shared**2 / max(1, self.shared(first, first) + self.shared(second, second) - shared)

    def fit(self, pair: tuple[Place, Place], ids: Place | None) -> float:
        matched = min(self.shared(end, ids) * self.known_share(end, ids) for end in pair) if ids else 0
        return self.kinship(*pair) + matched

    def likeliest_ends(self, ids: Place | None = None) -> tuple[Place, Place] | None:
        """None where no two columns share enough to tell."""
        best = max(combinations(self.ends, 2), key=lambda pair: self.fit(pair, ids), default=None)
        return best if best and self.fit(best, ids) >= 1 else None


def confirm_first_two_are_ends(edges: Source) -> None:
    """For an edge list with more columns than two, of which the job names none."""
    overlaps = Overlaps(edges)
    best = overlaps.likeliest_ends()
    if not best or overlaps.shared(*best) < _FEWEST_SHARED:
        return
    if overlaps.kinship(*best) > 2 * overlaps.kinship(Place(False, 0), Place(False, 1)):
        first, second = (end.pick + 1 for end in best)
        raise JobError(
            f"The ends of the edges in {edges.label} seem to be its columns {first} and {second}, and not the "
            f"first two. Say which they are, as in source = {first} and target = {second}."
        )


def refuse_wrong_columns(edges: Source, ends: Mapping[str, int], nodes: Source, id_name: str, id_pick: int) -> None:
    """Dropping the edges to unknown nodes would hide that an end or the id is the wrong column."""
    ids, places = Place(True, id_pick), {name: Place(False, pick) for name, pick in ends.items()}
    overlaps = Overlaps(edges, nodes, [ids, *places.values()])
    for name, end in places.items():
        share, finding = overlaps.known_share(end, ids), None
        if share > 0.5 or not overlaps.shared(end, end):
            continue
        # Twice as good, both by count and by share, is no matter of a few strangers.
        least = max(2 * overlaps.shared(end, ids), _FEWEST_SHARED)
        for other in overlaps.ends:
            if (
                other not in places.values()
                and overlaps.shared(other, ids) >= least
                and overlaps.known_share(other, ids) > 2 * share
            ):
                finding = f"its column {other.pick + 1} matches them far better"
        for other in overlaps.ids:
            if overlaps.shared(end, other) >= least:
                finding = f"they match column {other.pick + 1} of {nodes.label} far better"
        if finding or not share:
            raise JobError(
                f"{edges.label}, column `{name}`: {share:.0%} of its values are in `{id_name}` of {nodes.label}"
                f"{f', and {finding}' if finding else ''}. See that `source`, `target` and `id` name the right "
                "columns, and that both tables spell the ids alike."
            )


def _candidates(source: Source) -> list[int]:
    return [pick for pick, stored in enumerate(source.types) if isinstance(stored, _ID_TYPES)][:_MOST_COLUMNS]


def _values(source: Source, is_node: bool, places: Sequence[Place]) -> DataFrame:
    slots = {slot: place.pick for slot, place in enumerate(places) if place.is_node == is_node}
    rows = source.rows(list(slots.values())).where("fault = 0")
    cells = []
    for index, (slot, pick) in enumerate(slots.items()):
        is_float = isinstance(source.types[pick], T.FloatType | T.DoubleType)
        text = f"hex(c{index})" if source.types[pick] == T.BinaryType() else f"string(c{index})"
        cells.append(f"{slot}, {f'string(try_cast(c{index} as long))' if is_float else text}")
    pairs = (rows if is_node else rows.limit(_EDGE_ROWS)).selectExpr(
        f"explode(map({', '.join(cells)})) as (slot, value)"
    )
    return pairs.where("value is not null")
