"""Matches between players, and replays of them."""
