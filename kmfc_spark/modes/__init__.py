"""The ways to a release's edges, behind one interface."""

from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job
from kmfc_spark.modes.directed import DirectedMode
from kmfc_spark.modes.drawn import DrawnMode
from kmfc_spark.modes.edited import EditedMode
from kmfc_spark.modes.interface import EdgeMode
from kmfc_spark.secret import Secret


def edge_mode(graph: PackedGraph, job: Job, secret: Secret) -> EdgeMode:
    if graph.rows is None:
        return EdgeMode(graph, job, secret)
    if graph.arcs is not None:
        return DirectedMode(graph, job, secret)
    return {"resample": DrawnMode, "edit": EditedMode}[job.privacy.structure](graph, job, secret)
