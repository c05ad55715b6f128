"""How many shards some data takes. That follows from the data, never from the cluster that runs the job."""

import math

# A task with this many edge ends, or cells, runs for about a second and needs a few hundred MB.
SHARD_ENDS, SHARD_CELLS = 2_200_000, 3_000_000
# An exchange sends count x count packets, so beyond some hundred shards they grow with the root of the ends.
SHARD_GROWTH = 20_000


def shard_count(ends: int, cells: int = 0) -> int:
    """1, or an even number, which keeps an even number of cores busy."""
    count = max(ends / max(SHARD_ENDS, math.sqrt(SHARD_GROWTH * ends)), cells / SHARD_CELLS)
    return 1 if count <= 1 else 2 * math.ceil(count / 2)
