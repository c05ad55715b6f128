"""L, T and gain: what a cluster's sensitive values must meet."""
