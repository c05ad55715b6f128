"""Puts people into clusters: FCM, the k-member revision, annealing and the wolves."""
