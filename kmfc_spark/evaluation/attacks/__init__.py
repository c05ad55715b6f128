"""Attempts to single people out, to link them and to infer things about them, each beside a control."""
