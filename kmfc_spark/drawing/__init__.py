"""Synthetic values, edges and weights, from the facts alone."""
