"""Values in units of each policy's own, so that the scale of its rewards does not matter.

A network holds v = (V - offset) / unit in place of the value V. The same V then solves the Bellman
equation of the rewards r' = (r - (1 - d) offset) / unit, where d is the step's discount, or 0 at
the end of a return. So the offset changes no policy's worth, also in a game that can end early.

    offset = mean(r) / (1 - mean(d)), the best guess at V that ignores the observation
    unit   = max(std(r), std(r + d offset) / 4)

The second term serves a game whose rewards hardly vary, and in which it matters how long one lives.
Arrays are [policies, 1].
"""

from typing import NamedTuple

import numpy as np

_ENDING_WEIGHT = 0.25
# Differences below this share of a value are rounding errors.
_RESOLUTION = 1e-5


class RewardUnits(NamedTuple):
    value_offset: np.ndarray
    value_unit: np.ndarray

    @staticmethod
    def scaling_by(scale: float, *policies: int) -> "RewardUnits":
        return RewardUnits(np.zeros((*policies, 1)), np.full((*policies, 1), 1 / scale))

    def convert(self, members: np.ndarray, reward: np.ndarray, discount: np.ndarray) -> np.ndarray:
        """r' [members, samples]."""
        centred = reward - (1 - discount) * self.value_offset[members]
        return (centred / self.value_unit[members]).astype(np.float32)


class RewardMoments:
    """Over a policy's steps, the sums of 1, r, r^2, e and r e, where e is 1 if a return ended."""

    def __init__(self, policies: int, gamma: float) -> None:
        self._sums, self._gamma = np.zeros((policies, 5)), gamma
        self.state = {"rewards.sums": self._sums}

    def add(self, policy: np.ndarray, reward: np.ndarray, ended: np.ndarray) -> None:
        """Arrays are [steps]."""
        reward = reward.astype(float)
        for column, term in enumerate((None, reward, reward**2, ended, reward * ended)):
            self._sums[:, column] += np.bincount(policy, term, len(self._sums))

    def write_to(self, units: RewardUnits) -> None:
        steps = self._sums[:, 0].clip(min=1)
        reward, square, ended, last_reward = self._sums[:, 1:].T / steps
        offset = reward / (1 - self._gamma * (1 - ended)).clip(min=1 / steps)
        of_rewards, lost = square - reward**2, self._gamma * offset
        of_targets = of_rewards + lost**2 * ended * (1 - ended)
        of_targets -= 2 * lost * (last_reward - reward * ended)
        variance = np.max(
            [of_rewards, _ENDING_WEIGHT**2 * of_targets, (_RESOLUTION * offset) ** 2], axis=0
        )
        units.value_offset[:, 0] = offset
        units.value_unit[:, 0] = np.where(variance > 0, np.sqrt(variance), 1)
