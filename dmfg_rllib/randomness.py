"""Random streams that are named, not stored, so a resumed or restarted run never repeats one."""

import zlib

import numpy as np


def stream(seed: int, *names: int | str) -> np.random.Generator:
    """The generator that belongs to `names` under `seed`, independent of all others."""
    key = [zlib.crc32(name.encode()) if isinstance(name, str) else name for name in names]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def draw_below(limits: np.ndarray | int, keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    """Integers in [0, limit): number `counter` of the SplitMix64 stream that starts at `key`.

    The arguments broadcast, so one call draws from the private streams of many agents or games.
    """
    bits = keys.astype(np.uint64) + (counters.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return ((bits ^ (bits >> 31)) >> 1).astype(np.int64) % limits
