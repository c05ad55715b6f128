"""The grey wolf optimizer, and its two packs."""
