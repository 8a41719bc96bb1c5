"""Turns a street network and trip files into a city folder."""
