"""A sample of blocks that stands for everyone.

Most of the loss lies in the few blocks of unusual people, so a block's chance grows with its spread, and its weight
makes up for that.
"""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.clustering.blocks import blocks_of
from kmfc_spark.clustering.fuzzy.points import points_of
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.traits import Traits
from kmfc_spark.spark.shards import Shards

# A block of like people still loses something to the rules.
_LEAST_SPREAD = 0.01
# Tasks offer this many times their share of the sample, since some tasks deserve more than their share.
_OFFERED = 2


class SampledBlock(NamedTuple):
    traits: Traits
    weight: float  # how many people each of its own stands for
    spread: float  # the root mean square of their distances from their centre


def _sampled(traits: Traits, weight: float, plan: Plan) -> SampledBlock:
    variance = points_of(traits, plan, local=True).var(axis=0, dtype=np.float64).sum()
    return SampledBlock(traits, weight, float(np.sqrt(variance)) + _LEAST_SPREAD)


def _thinned(blocks: list[SampledBlock], people: float, generator: np.random.Generator) -> list[SampledBlock]:
    """A systematic sample of at least one block, and of about so many people."""
    sizes = np.array([len(block.traits.people) for block in blocks])
    if sizes.sum() <= people:
        return blocks
    masses = sizes * np.array([block.weight * block.spread for block in blocks])
    shares = masses / masses.sum()
    hits = shares * max(people / (shares * sizes).sum(), 1)
    marks = np.diff(np.floor(np.append(0, np.cumsum(hits)) + generator.random()))
    picked = np.flatnonzero(marks) if marks.any() else [np.argmax(hits)]
    return [blocks[at]._replace(weight=blocks[at].weight / min(hits[at], 1)) for at in picked]


def _offer(
    people: float, size: int, plan: Plan, chance: Chance, task: int, blocks: list[Traits]
) -> tuple[list[Traits], list[SampledBlock]]:
    """Picks some of a task's blocks, cuts them down to `size`, and picks some of the pieces."""
    generator = chance.generator("sampled blocks", task)
    own_share = _OFFERED * people * sum(len(block.people) for block in blocks) / plan.people
    whole = _thinned([_sampled(block, 1.0, plan) for block in blocks], own_share * plan.block_size / size, generator)
    pieces = [
        _sampled(p, block.weight, plan) for block in whole for p in blocks_of(block.traits, size, plan, generator)
    ]
    return blocks, _thinned(pieces, own_share, generator)


def sample_blocks(
    tasks: Shards[list[Traits]], people: float, size: int, plan: Plan, chance: Chance, caches: ExitStack
) -> tuple[Shards[list[Traits]], list[SampledBlock]]:
    """The same tasks, now cached, and a sample of about so many people in blocks of under `size`."""
    tasks, offers = tasks.keep(partial(_offer, people, size, plan, chance))
    caches.callback(tasks.free)
    return tasks, _thinned([block for offer in offers for block in offer], people, chance.generator("sample"))
