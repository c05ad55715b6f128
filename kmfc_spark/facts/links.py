"""All that the drawing may know of the edges. Every count is noisy, and rests on at least k people."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array

# Where an edge lies: in one group, between two groups of one community, or between two communities.
INSIDE, NEAR, FAR = LEVELS = range(3)
# No pair of groups is drawn with more than this share of its pairs of nodes linked.
LINK_LIMIT = 0.75


class PairCounts(NamedTuple):
    pairs: Array  # (pairs, 2), the lower first
    counts: Array  # edges


class GroupLinks(NamedTuple):
    """The edges between groups. Those of pairs that may not be counted alone are pooled, at three levels."""

    communities: Array  # by group
    between_groups: PairCounts
    ends: Array  # (groups, levels): the edge ends that `between_groups` leaves over
    between_communities: PairCounts  # of the FAR ends
    pools: Array  # by community: the connected part in which its remaining FAR ends are pooled, or -1
    pool_counts: Array  # by pool: edges


class Mixing(NamedTuple):
    """Edge ends by their own cell of a column and the other end's. The last cell is for a missing value."""

    ends: Array  # (cells, cells), NaN where pooled
    pooled_same: float  # the sum of the pooled entries on the diagonal
    pooled_other: float


class Triangles(NamedTuple):
    transitivity: float  # the share of all pairs of a person's neighbours that are linked
    by_degree: Array  # by degree band: the share of its people's pairs of neighbours that are linked
    by_community: Array  # the mean clustering coefficient, with 0 below degree 2
    embedded: Array  # by community: the share of its edges that are in any triangle


class WeightFacts(NamedTuple):
    lows: Array  # by band; NaN is an open end
    highs: Array
    means: Array
    whole: bool
    column: int  # the one whose cells tell most about a weight, or -1
    shares: Array  # (levels, 2, bands): of the edges whose ends differ in that column, and of those that agree


class LinkFacts(NamedTuple):
    groups: GroupLinks
    degree_bands: Array  # the lowest degree of each
    levels: Array  # (degree bands, levels): edge ends
    mixing: tuple[Mixing, ...]  # by column, and last by degree band
    assortativity: float  # of degrees
    triangles: Triangles
    weights: WeightFacts | None


def degree_band_of(degrees: Array, degree_bands: Array) -> Array:
    return (np.searchsorted(degree_bands, degrees, side="right") - 1).astype(np.int16)


def levels_of(ones: Array, others: Array, communities: Array) -> Array:
    """Where the edges between these groups lie."""
    return (ones != others).astype(np.int32) + (communities[ones] != communities[others])
