"""Observation spaces as JSON, and observations as the vectors that networks take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from dmfg_rllib.errors import InputError

MASK_KEY = "action_mask"


def describe(space: spaces.Space) -> dict[str, Any]:
    """The space as plain data. A Box keeps only its widest bounds, as text: JSON has no inf."""
    match space:
        case spaces.Box():
            number = float if space.low.dtype.kind == "f" else int
            bounds = {"low": str(number(space.low.min())), "high": str(number(space.high.max()))}
            shape = [int(size) for size in space.shape]
            return {"type": "Box", "shape": shape, "dtype": str(space.dtype), **bounds}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            sizes = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", **sizes}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.array(space.n).tolist()}
        case spaces.Dict():
            return {"type": "Dict", "items": [[key, describe(sub)] for key, sub in space.items()]}
        case spaces.Tuple():
            return {"type": "Tuple", "items": [describe(part) for part in space]}
    raise InputError(
        f"The observation space {space} is not supported. "
        "Use Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
    )


def rebuild(data: dict[str, Any]) -> spaces.Space:
    match data["type"]:
        case "Box":
            dtype = np.dtype(data["dtype"])
            number = float if dtype.kind == "f" else int
            low, high = (
                np.full(data["shape"], number(data[end]), dtype) for end in ("low", "high")
            )
            return spaces.Box(low, high, dtype=dtype.type)
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Dict":
            return spaces.Dict([(key, rebuild(part)) for key, part in data["items"]])
        case "Tuple":
            return spaces.Tuple([rebuild(part) for part in data["items"]])
    raise ValueError(f"unknown space type {data['type']!r}")


def has_mask(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Dict) and MASK_KEY in space.spaces


def holds_pixels(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.max() == 255


def encode(space: spaces.Space, observations: Sequence[Any]) -> np.ndarray:
    """Observations as float32 [count, inputs]: choices become one-hot, and pixels 0 to 1."""
    match space:
        case spaces.Box():
            batch = np.asarray(observations, np.float32)
            if batch.shape[1:] != space.shape:
                raise ValueError(f"its shape is {batch.shape[1:]}, not {space.shape}")
            if holds_pixels(space):
                batch = batch / np.float32(255)
            return batch.reshape(len(batch), -1)
        case spaces.Discrete():
            chosen = np.asarray(observations).reshape(-1, 1) - space.start
            one_hot = chosen == np.arange(int(space.n))
            if not one_hot.any(axis=1).all():
                raise ValueError(f"it lies outside {space}")
            return one_hot.astype(np.float32)
        case spaces.Dict() | spaces.Tuple():
            parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
            return np.hstack([encode(sub, [o[key] for o in observations]) for key, sub in parts])
    return np.array([spaces.flatten(space, each) for each in observations], np.float32)
