"""The published format: its manifest, its tables, and plain values from them."""
