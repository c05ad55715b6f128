"""Turns what was drawn into a draft: the release's tables, the mapping and the series' next state."""
