"""Decentralized Mean Field Games on Ray RLlib."""
