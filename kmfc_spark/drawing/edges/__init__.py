"""The release's edges, drawn from the facts about clusters and links alone."""

from kmfc_spark.drawing.edges.draw import DrawnEdges, draw_edges
from kmfc_spark.drawing.edges.weights import Edges

__all__ = ["DrawnEdges", "Edges", "draw_edges"]
