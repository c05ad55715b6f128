"""What a release costs, which attacks it stops, and which answers it keeps. `measures.py` has the whole."""
