"""The input as shards, and its communities and groups."""
