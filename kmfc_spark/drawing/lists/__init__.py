"""Made-up lists, from the facts alone."""
