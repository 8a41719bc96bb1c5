"""`envs.spaces.encode` for a batch of tensors, in operations that a tracer or compiler follows."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn.functional import one_hot

from dmfg_rllib.envs.spaces import holds_pixels


def as_tensor(batch: Any, device: torch.device) -> Tensor:
    return (batch if isinstance(batch, Tensor) else torch.tensor(np.asarray(batch))).to(device)


def encode_batch(space: spaces.Space, batch: Any, device: torch.device) -> Tensor:
    """Float32 [batch, inputs], from a Dict's or Tuple's parts that are each batched."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return torch.cat([encode_batch(part, batch[key], device) for key, part in parts], 1)
    values = as_tensor(batch, device)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        firsts, chosen = np.ravel(space.start).tolist(), values.reshape(-1, len(sizes)).long()
        blocks = [one_hot(chosen[:, at] - firsts[at], size) for at, size in enumerate(sizes)]
        return torch.cat(blocks, 1).float()
    if not torch.jit.is_tracing() and values.shape[1:] != space.shape:
        raise ValueError(f"An observation's shape is {tuple(values.shape[1:])}, not {space.shape}.")
    flat = values.float().unsqueeze(-1).flatten(1)
    return flat / 255 if holds_pixels(space) else flat
