"""The facts about edges, counted on the executors."""

from kmfc_spark.counting.links.count import count_links

__all__ = ["count_links"]
