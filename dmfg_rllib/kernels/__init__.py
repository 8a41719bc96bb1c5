"""Numba kernels, each beside a plain form that the tests hold it to."""
