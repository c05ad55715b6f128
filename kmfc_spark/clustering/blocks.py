"""Cuts one task's people into blocks of similar ones, by recursive FCM."""

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import renumber, runs_by_label
from kmfc_spark.clustering.fuzzy.c_means import fuzzy_c_means, nearest_centres, spread_centres
from kmfc_spark.clustering.fuzzy.points import points_of
from kmfc_spark.clustering.mixing import merge_lopsided, take_census
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.traits import Traits
from kmfc_spark.spark.shards import take

# A centre that rests on this many points is off by a seventh of its part's radius.
SAMPLE_PER_CENTRE = 48
# A split that leaves more than this share in one child has met identical rows, or rules that undo it.
STUCK_SHARE = 0.9
# Beyond this, two levels are quicker than one.
_MOST_CHILDREN = 64
# A sample is cheap to iterate on, and its centres then barely move.
_SAMPLE_ITERATIONS = 8


def child_count(size: int, limit: int) -> int:
    """Children of about two thirds of the limit, so that most need no further split."""
    return -(-3 * size // (2 * limit))


def first_centres(sample: Array, count: int, fuzziness: float, generator: np.random.Generator) -> Array:
    return fuzzy_c_means(sample, spread_centres(sample, count, generator), fuzziness, _SAMPLE_ITERATIONS)[0]


def _split(points: Array, limit: int, fuzziness: float, generator: np.random.Generator) -> Array:
    """Labels of parts of at most `limit` points."""
    labels = np.zeros(len(points), np.int32)
    pending, done = [np.arange(len(points))], 0
    while pending:
        members = pending.pop()
        if len(members) <= limit:
            labels[members], done = done, done + 1
            continue
        count, own = min(child_count(len(members), limit), _MOST_CHILDREN), points[members]
        sample = own[generator.integers(0, len(own), 2 * SAMPLE_PER_CENTRE * count)]
        centres, _ = fuzzy_c_means(own, first_centres(sample, count, fuzziness, generator), fuzziness, 1)
        children = nearest_centres(own, centres, 1).centres[:, 0]
        largest = children == np.argmax(np.bincount(children))
        if largest.mean() > STUCK_SHARE:
            children = np.where(largest, count + np.arange(len(children)) % count, children)
        pending.extend(members[run] for run in runs_by_label(children, children.max() + 1) if len(run))
    return renumber(labels)


def blocks_of(traits: Traits, size: int, plan: Plan, generator: np.random.Generator) -> list[Traits]:
    """Most blocks have under `size` people, and none over twice that."""
    if len(traits.people) <= size:
        return [traits]
    points = points_of(traits, plan, local=True)
    labels = _split(points, size, plan.fuzziness, generator)
    census = take_census(labels, int(labels.max()) + 1, points, traits.sensitive, plan.mixture)
    labels = merge_lopsided(census, plan.mixture)[labels]
    blocks = []
    for rows in runs_by_label(labels, int(labels.max()) + 1):
        parts = -(-len(rows) // (2 * size))
        if parts > 1:  # dealt in order of sensitive value, so that each part gets its share of the rare ones
            rows = rows[np.lexsort((traits.degrees[rows], *traits.sensitive[rows].T))]
        blocks += [take(traits, rows[part::parts]) for part in range(parts)]
    return blocks


def task_blocks(plan: Plan, chance: Chance, task: int, traits: Traits) -> list[Traits]:
    """Blocks are cut at the fixed prices, so that the wolves try theirs on the very blocks that will use them."""
    # Degrees alone are grouped exactly and in linear time, so blocks could only do harm.
    return (
        [traits]
        if plan.is_degrees_alone
        else blocks_of(traits, plan.block_size, plan, chance.generator("blocks", task))
    )
