"""Simulated annealing of one block's clusters."""
