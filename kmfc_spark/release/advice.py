"""What makes a release less useful than its owner may expect, and what to do about it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from kmfc_spark.job.names import some
from kmfc_spark.release.manifest import Manifest

if TYPE_CHECKING:
    from kmfc_spark.audit.verdict import Loss

# Clusters hold k to 2k - 1 people unless l, t or gain make them grow, and a few times that is still ordinary.
LARGE_CLUSTER = 5
# Six people picked at random span 5/7 of a column, so ranges this wide say no more than chance would.
LOST_COLUMN = 0.7
# With "edit", one real link in ten is then added or dropped just to make degrees equal. Drawn edges keep the
# distribution of degrees whatever each person's change, which is 15-20% on most real graphs.
LARGE_DEGREE_CHANGE = {"edit": 0.1, "resample": 0.3}


class Advice(NamedTuple):
    problem: str
    remedy: str


def advise_on(manifest: Manifest, loss: "Loss") -> Iterator[Advice]:
    """For a release, with the loss that its gate measured."""
    asked, largest = manifest.asked, manifest.reached["largest_cluster"]
    return advise(asked.k, largest, loss.get("columns", {}), loss.get("degree"), asked.structure)


def advise(
    k: int, largest_cluster: int, column_losses: Mapping[str, float], degree_change: float | None, structure: str
) -> Iterator[Advice]:
    """From `reached.largest_cluster`, `loss.columns` and `loss.degree`, or from forecasts of them."""
    if largest_cluster > LARGE_CLUSTER * k:
        yield Advice(
            f"The largest cluster holds {largest_cluster:,} people, where k asks for {k:,}.",
            "Clusters grow to mix the sensitive values. Lower l, raise t or max_gain, or list fewer sensitive columns.",
        )
    lost = sorted((name for name, loss in column_losses.items() if loss >= LOST_COLUMN), key=column_losses.__getitem__)
    if lost:
        yield Advice(
            f"The ranges or sets of {some(reversed(lost))} say almost nothing about their people.",
            "Move such a column to [nodes.synthetic], where it costs the others nothing, or favour it with "
            "search.column_weights. Fewer quasi-identifiers, or a lower k, help too.",
        )
    if degree_change is not None and degree_change >= LARGE_DEGREE_CHANGE[structure]:
        yield Advice(
            f"Making the number of links equal within clusters changes {degree_change:.0%} of all links' ends.",
            "Raise search.graph_weight, list fewer quasi-identifiers, or lower k. A lone hub always loses links.",
        )
