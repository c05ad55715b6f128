"""Arcs from a drawn simple graph: turn its edges, then make every node's out-degree and in-degree its cluster's."""
