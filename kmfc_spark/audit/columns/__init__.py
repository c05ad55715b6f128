"""The checks of ranges, sets, sensitive values and lists."""
