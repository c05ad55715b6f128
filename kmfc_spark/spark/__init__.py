"""The session, and the one typed way to run a function over shards."""
