"""What all kernels share: compiling, random numbers, runs and adjacency rows."""
