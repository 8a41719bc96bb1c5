"""Batches of games as arrays, and what each agent sees of its neighbours."""
