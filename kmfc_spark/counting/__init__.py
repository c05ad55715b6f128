"""Counts the facts from the input, adds their noise, and pools the small ones."""
