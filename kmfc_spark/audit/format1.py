"""What only format 1 promises of its edges: no two clusters are too densely linked, and weights are closed ranges."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kmfc_spark.audit.verdict import TOLERANCE, Faults
from kmfc_spark.release.manifest import Promise, Reached

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_LINK_LIMIT = 0.75
# No graph that is denser than this could keep the limit.
_WAIVER_DENSITY = 0.5


def check_edges(edges: DataFrame, members: DataFrame, promise: Promise, reached: Reached, faults: Faults) -> None:
    """Adds `link_density` and `link_limit` to what is reached."""
    is_resampled = promise.asked.structure == "resample"
    if promise.columns.weights:
        is_range = "coalesce(weight_min <= weight_max AND weight_min * 0 + weight_max * 0 = 0, false)"
        unsound, wide = edges.selectExpr(f"count_if(NOT {is_range})", "count_if(weight_min < weight_max)").collect()[0]
        faults.add("Format: edges whose weight is not a range", unsound)
        faults.add("Weights: resampled edges with a range of weights", is_resampled * wide)

    sized = members.selectExpr("id", "struct(cluster, count(*) OVER (PARTITION BY cluster) AS size) AS own")
    for end in ("src", "dst"):
        edges = edges.join(sized.selectExpr(f"id AS {end}", f"own AS {end}_cluster"), end, "inner")
    pairs = edges.selectExpr("least(src_cluster, dst_cluster) AS a", "greatest(src_cluster, dst_cluster) AS b")
    density = "try_divide(count, IF(a = b, a.size * (a.size - 1) / 2, a.size * b.size))"
    densities = pairs.groupBy("a", "b").count().selectExpr(f"{density} AS density")
    densest, dense = densities.selectExpr("max(density)", f"count_if(density > {_LINK_LIMIT + TOLERANCE})").collect()[0]
    reached["link_density"] = densest or 0.0
    if not is_resampled:
        reached["link_limit"] = "not promised"
    elif reached["density"] > _WAIVER_DENSITY:
        reached["link_limit"] = "waived"
    else:
        reached["link_limit"] = "applies"
        faults.add(f"Links: pairs of clusters, or insides of one, that are over {_LINK_LIMIT:.0%} linked", dense)
