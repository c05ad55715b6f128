"""Folders, locks, the private folder and publishing."""
