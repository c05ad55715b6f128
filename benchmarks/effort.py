"""What more effort gains on a large graph. The highest would take days, so it runs on a sample of the default's blocks.

    python -m benchmarks.effort JOB --efforts 1 10 1000 --blocks 2 --set privacy.structure=edit

The real stages run in this process, up to the search.
"""

import argparse
import time
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.cases import load_case
from benchmarks.in_memory import Case, release
from kmfc_spark.clustering import cluster
from kmfc_spark.clustering.cluster_block import BlockNodes, ClusteredBlock, cluster_block
from kmfc_spark.clustering.plan import Plan


def sampled_blocks(case: Case, count: int) -> tuple[list[BlockNodes], Plan]:
    blocks, plans = [], []

    def note(nodes: BlockNodes, plan: Plan, _: object) -> ClusteredBlock:
        blocks.append(nodes)
        plans.append(plan)
        one = np.ones(1, np.int64)
        return ClusteredBlock(np.arange(len(nodes.degrees)), one * len(nodes.degrees), one, nodes.sensitive, True, {})

    with (
        patch.object(cluster, "cluster_block", note),
        patch.object(cluster, "Clustering", side_effect=InterruptedError),
        suppress(InterruptedError),
    ):
        release(case)
    return [blocks[at] for at in np.random.default_rng(0).choice(len(blocks), count, replace=False)], plans[0]


def summed_ncp(nodes: BlockNodes, found: ClusteredBlock, plan: Plan) -> float:
    labels = np.repeat(np.arange(len(found.sizes)), found.sizes)
    numbers = pd.DataFrame(nodes.encoded.numbers[found.order]).groupby(labels)
    sets = pd.DataFrame(nodes.encoded.categories[found.order]).groupby(labels).nunique()
    losses = np.hstack(((numbers.max() - numbers.min()).fillna(0), (sets - 1) * plan.encoder.category_losses))
    return float(losses.mean(axis=1) @ found.sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job")
    parser.add_argument("--efforts", type=float, nargs="+", default=[1, 10, 100])
    parser.add_argument("--blocks", type=int, default=10)
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    arguments = parser.parse_args()
    blocks, plan = sampled_blocks(load_case(arguments.job, arguments.overrides), arguments.blocks)
    count = sum(len(block.degrees) for block in blocks)
    for effort in arguments.efforts:
        harder, generator, start = replace(plan, steps=int(effort * plan.steps)), np.random.default_rng(0), time.time()
        total = sum(summed_ncp(block, cluster_block(block, harder, generator), plan) for block in blocks)
        print(
            f"effort {effort:g}: NCP {total / count:.4f} on {count:,} nodes, in {time.time() - start:.0f} s", flush=True
        )


if __name__ == "__main__":
    main()
