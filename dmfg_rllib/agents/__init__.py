"""Stacked networks and their update rules. Tensors are [policies, samples, ...]."""
