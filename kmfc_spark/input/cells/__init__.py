"""From cells as they are stored or written to checked values of a kind."""
