"""The weights of edited edges: KFCMSA's ranges, widened to the ends of bands."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, undirected_keys
from kmfc_spark.arrays.bands import Bands
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.rounding import Ladder
from kmfc_spark.arrays.runs import run_starts
from kmfc_spark.arrays.typed import Float64s, Int32Matrix
from kmfc_spark.counting.links.weights import weight_scale
from kmfc_spark.degrees.regions import Regions
from kmfc_spark.drawing.edges import Edges
from kmfc_spark.editing.weight_ranges import rank_ranges
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.job.settings import Privacy
from kmfc_spark.spark.shards import Shards, Shared, by_shard, join, take

# Fine enough that widening adds little to a range.
_MOST_BANDS = 200


class WeightedEdges(NamedTuple):
    ends: Int32Matrix
    weights: Float64s


class _Weighing(NamedTuple):
    regions: Regions
    sizes: Shared  # by cluster
    degrees: Shared
    group_size: int
    typical: float  # a round weight, for where nothing else is known
    chance: Chance


def _stay(region: int, ends: Array) -> Iterator[tuple[int, Int32Matrix]]:
    yield region, ends


def _send_real(regions: Regions, _: int, real: WeightedEdges) -> Iterator[tuple[int, WeightedEdges]]:
    return regions.to_both_ends(real.ends, real)


def _like_mates(clusters: Array, real: WeightedEdges, typical: float, generator: np.random.Generator) -> Array:
    """A weight for each cluster named, from its real edges, whose ends are given as clusters."""
    owners, weights = real.ends.ravel(), np.repeat(real.weights, 2)
    order = np.lexsort((weights, owners))
    starts, ends = (np.searchsorted(owners[order], clusters, side) for side in ("left", "right"))
    drawn = generator.choice(weights[order] if len(weights) else [typical], len(clusters))
    has_any = ends > starts
    drawn[has_any] = weights[order[generator.integers(starts[has_any], ends[has_any])]]
    return drawn


def _carry_over(
    weighing: _Weighing, region: int, inbox: tuple[list[Array], list[WeightedEdges]]
) -> Iterator[tuple[int, WeightedEdges]]:
    """A real edge keeps its weight, and an added one takes one of its cluster's."""
    ends, real = join(inbox[0]), join(inbox[1])
    _, kept, sources = np.intersect1d(undirected_keys(ends), undirected_keys(real.ends), True, return_indices=True)
    clusters = np.repeat(np.arange(len(weighing.sizes.value), dtype=np.int32), weighing.sizes.value)
    generator = weighing.chance.generator("added weights", region)
    weights = _like_mates(
        clusters[ends.min(axis=1)], real._replace(ends=clusters[real.ends]), weighing.typical, generator
    )
    weights[kept] = real.weights[sources]
    return weighing.regions.to_both_ends(ends, WeightedEdges(ends, weights))


def _ranges(weighing: _Weighing, region: int, parts: list[WeightedEdges]) -> Iterator[tuple[int, Edges]]:
    """Each end of the region's nodes with its range, sent to the region of its edge's lower end."""
    edges, regions = join(parts), weighing.regions
    ends, weights = np.concatenate((edges.ends, edges.ends[:, ::-1])), np.tile(edges.weights, 2)
    own = regions.of(ends[:, 0]) == region
    order = np.flatnonzero(own)[np.lexsort((weights[own], ends[own, 0]))]
    clusters, state = slice(*regions.cluster_bounds[region : region + 2]), weighing.chance.state("ranges", region)
    sizes, degrees = weighing.sizes.value[clusters], weighing.degrees.value[clusters]
    ranged = Edges(
        ends[order], *rank_ranges(weights[order], sizes, degrees, weighing.group_size, state), weights[order]
    )
    return by_shard(regions.of(ranged.ends.min(axis=1)), regions.region_count, ranged)


def _widened(bands: Bands, _: int, parts: list[Edges]) -> tuple[Edges, bool]:
    """An edge's range covers those of both its ends."""
    edges = join(parts)
    edges = take(edges, np.argsort(undirected_keys(edges.ends), kind="stable"))
    starts = run_starts(undirected_keys(edges.ends))
    lows, highs = np.minimum.reduceat(edges.weight_lows, starts), np.maximum.reduceat(edges.weight_highs, starts)
    cuts = bands.lows[~np.isnan(bands.lows)]
    widened = bands.lows[bands.of(lows)], np.append(cuts, np.nan)[np.searchsorted(cuts, highs)]
    return Edges(edges.ends[starts], *widened, edges.weights[starts]), True


def _made_up(typical: float, _: int, edges: Edges) -> Edges:
    """The middle of the range; its one end if the other is open."""
    lows, highs = np.fmin(edges.weight_lows, edges.weight_highs), np.fmax(edges.weight_lows, edges.weight_highs)
    return edges._replace(weights=np.nan_to_num(lows / 2 + highs / 2, nan=typical))


def weigh(
    edited: Shards[Array],
    real: Shards[WeightedEdges],
    rows: Shards[Rows],
    clusters: ClusterFacts,
    regions: Regions,
    privacy: Privacy,
    chance: Chance,
) -> tuple[Shards[Edges], Shards[Edges]]:
    """The edges to publish, and the same with the weights behind them. `edited` is by region."""
    scale, share, count = weight_scale(rows, privacy.k, _MOST_BANDS), edited.engine.share, regions.region_count
    if len(scale.bands.lows) > 1:
        typical = scale.bands.lows[len(scale.bands.lows) // 2]
    else:
        typical = Ladder(dates=False, whole=scale.whole).roundest(*np.array([[scale.least], [scale.greatest]]))[0]
    # The lowest weight is often the commonest, as one call or message is, and then needs no open end.
    bands = scale.bands._replace(lows=np.append(scale.least if scale.is_least_shared else np.nan, scale.bands.lows[1:]))
    weighing = _Weighing(
        regions, share(clusters.sizes), share(clusters.degrees), privacy.weight_group_size, typical, chance
    )
    weighted = edited.meet(count, _stay, real, partial(_send_real, regions)).exchange(
        count, partial(_carry_over, weighing)
    )
    witness, _ = weighted.exchange(count, partial(_ranges, weighing)).keep(partial(_widened, bands))
    return witness.map(partial(_made_up, typical)), witness
