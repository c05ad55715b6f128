"""The `kmfc` command: arguments, messages and summaries."""
