"""Reproducing the two papers: their experiments, the runs, and the tables."""
