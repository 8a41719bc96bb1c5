"""Comparisons over algorithms, seeds and settings, and the reports on them."""
