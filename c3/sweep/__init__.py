"""Grids of runs, and the state of each run."""
