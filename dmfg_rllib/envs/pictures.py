"""What a game's settings offer if the game can be drawn."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL.Image import Image

from dmfg_rllib.envs.array_game import Step

PLAYERS = ("#d62728", "#1f6fd0", "#e08a00", "#8e44ad", "#009e9e", "#d4479b", "#6b7a00", "#555555")
PAPER, INK = "#fafaf7", "#161616"
FRAMES_PER_SECOND = 8

Paint = Callable[[Step, np.ndarray], Image]  # from a step, and the actions [agents] that answer it


@runtime_checkable
class Painted(Protocol):
    def painter(self, games: Any, names: list[str], seating: np.ndarray) -> Paint:
        """For the first of `games`. `seating` [agents] says which of `names` has each seat."""
