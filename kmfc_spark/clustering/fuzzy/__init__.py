"""K-member fuzzy clustering: people as points, fuzzy c-means, and the revision that fills short clusters."""
