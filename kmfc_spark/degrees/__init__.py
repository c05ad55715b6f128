"""Gives every node exactly its cluster's degree."""
