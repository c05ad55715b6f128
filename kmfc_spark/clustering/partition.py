"""FCM as map-reduce: executors return partial centroid sums, and the driver updates the centroids.

It splits the people into parts until each fits a task. All parts of a level share the same Spark jobs, and after each
level a part has shards of its own, so that no shard reports on more than its own part's centres.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import runs_by_label
from kmfc_spark.arrays.typed import Float32Matrix
from kmfc_spark.clustering.blocks import SAMPLE_PER_CENTRE, STUCK_SHARE, child_count, first_centres
from kmfc_spark.clustering.fuzzy.c_means import KEPT_MEMBERSHIPS, PartialSums, nearest_centres, sums_of, updated_centres
from kmfc_spark.clustering.fuzzy.points import points_of
from kmfc_spark.clustering.mixing import Census, merge_lopsided, take_census, whole_census
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.traits import Traits
from kmfc_spark.spark.shards import Shards, join, take

# The passes end when one lowers Eq. 1 by less than this share, or after so many. More left the final loss as it was.
CONVERGED, MOST_PASSES = 0.02, 3
# One level then serves about ten million people, and a pass still takes less than reading them.
_MOST_CHILDREN = 256


class Part(NamedTuple):
    shards: range
    size: int
    can_split: bool


class Partition(NamedTuple):
    tasks: Shards[Traits]
    objectives: list[float]  # Eq. 1 at each pass of the first level


class Pass(NamedTuple):
    """What one shard reports on its part's centres."""

    sums: PartialSums
    census: Census


class _Route(NamedTuple):
    """Where one shard's people go: by nearest centre, to `counts` shards from `firsts`. No centres: all alike."""

    centres: Array | None
    firsts: Array
    counts: Array


def _sample(
    sizes: dict[int, int], plan: Plan, chance: Chance, shard: int, traits: Traits
) -> tuple[Traits, Float32Matrix]:
    rows = chance.generator("sample", shard).permutation(len(traits.people))[: sizes.get(shard, 0)]
    return traits, points_of(take(traits, rows), plan, local=False)


def _pass(centres: dict[int, Array], plan: Plan, shard: int, traits: Traits) -> list[Pass]:
    if shard not in centres:
        return []
    points, count = points_of(traits, plan, local=False), len(centres[shard])
    nearest = nearest_centres(points, centres[shard], KEPT_MEMBERSHIPS)
    census = take_census(nearest.centres[:, 0].copy(), count, points, traits.sensitive, plan.mixture)
    return [Pass(sums_of(points, nearest, count, plan.fuzziness), census)]


def converge(
    people: Shards[Traits], centres: dict[Part, Array], plan: Plan
) -> tuple[dict[Part, Array], dict[Part, Census], list[float]]:
    """FCM within each part: the last centres, the census of the people nearest to each, and Eq. 1 by pass."""
    objectives: list[float] = []
    while True:
        by_shard = {shard: own for part, own in centres.items() for shard in part.shards}
        reports = people.collect(partial(_pass, by_shard, plan))
        passes = {part: [reports[shard][0] for shard in part.shards] for part in centres}
        objectives.append(sum(report.sums.objective for own in passes.values() for report in own))
        has_converged = len(objectives) > 1 and objectives[-1] >= (1 - CONVERGED) * objectives[-2]
        if has_converged or len(objectives) == MOST_PASSES:
            break
        centres = {part: updated_centres(centres[part], [p.sums for p in own]) for part, own in passes.items()}
    return centres, {part: whole_census([report.census for report in own]) for part, own in passes.items()}, objectives


def _send(routes: list[_Route], plan: Plan, shard: int, traits: Traits) -> Iterator[tuple[int, Traits]]:
    route, targets = routes[shard], np.zeros(len(traits.people), np.int32)
    if route.centres is not None:
        targets = nearest_centres(points_of(traits, plan, local=False), route.centres, 1).centres[:, 0]
    targets = route.firsts[targets] + traits.people % route.counts[targets]
    first, end = int(route.firsts.min()), int((route.firsts + route.counts).max())
    for target, rows in enumerate(runs_by_label(targets - first, end - first), first):
        yield target, take(traits, rows)


def _next_level(
    parts: list[Part], centres: dict[Part, Array], censuses: dict[Part, Census], plan: Plan
) -> tuple[list[Part], list[_Route]]:
    """The new parts, and each old shard's route."""
    children: list[Part] = []
    routes = []

    def add(size: int, shard_count: int, can_split: bool) -> range:
        first = children[-1].shards.stop if children else 0
        children.append(Part(range(first, first + shard_count), size, can_split))
        return children[-1].shards

    for part in parts:
        if part not in centres:
            shards = add(part.size, len(part.shards), False)
            routes += [_Route(None, np.array([shard]), np.ones(1, np.int64)) for shard in shards]
            continue
        labels = merge_lopsided(censuses[part], plan.mixture)
        sizes = np.bincount(labels, censuses[part].sizes).astype(np.int64).tolist()
        # A child that cannot be split is dealt out, and each of its shards becomes a task.
        ranges = [add(size, -(-size // (2 * plan.task_size)), size < STUCK_SHARE * part.size) for size in sizes]
        firsts, counts = np.array([shards.start for shards in ranges]), np.array([len(shards) for shards in ranges])
        routes += [_Route(centres[part], firsts[labels], counts[labels])] * len(part.shards)
    return children, routes


def _to_one_task(_: int, traits: Traits) -> Iterator[tuple[int, Traits]]:
    yield 0, traits


def partition(people: Shards[Traits], plan: Plan, chance: Chance, caches: ExitStack) -> Partition:
    """Tasks of similar people. What it caches on the way is freed with `caches`."""
    parts, curves = [Part(range(people.count), plan.people, True)], []
    if plan.people <= 2 * plan.task_size:
        tasks = people if people.count == 1 else people.exchange(1, _to_one_task).map(lambda _, mail: join(mail))
        return Partition(tasks, [])
    while large := [part for part in parts if part.can_split and part.size > 2 * plan.task_size]:
        chance = chance.given("level")
        # An even number of tasks keeps an even number of cores busy.
        counts = {part: min((child_count(part.size, plan.task_size) + 1) // 2 * 2, _MOST_CHILDREN) for part in large}
        sizes = {s: -(-SAMPLE_PER_CENTRE * counts[part] // len(part.shards)) for part in large for s in part.shards}
        people, samples = people.keep(partial(_sample, sizes, plan, chance))
        caches.callback(people.free)
        generator, starts = chance.generator("centres"), {}
        for part in large:
            sample = np.concatenate(samples[part.shards.start : part.shards.stop])
            starts[part] = first_centres(sample, counts[part], plan.fuzziness, generator)
        centres, censuses, objectives = converge(people, starts, plan)
        curves.append(objectives)
        parts, routes = _next_level(parts, centres, censuses, plan)
        people = people.exchange(parts[-1].shards.stop, partial(_send, routes, plan)).map(lambda _, m: join(m))
    return Partition(people, curves[0])
