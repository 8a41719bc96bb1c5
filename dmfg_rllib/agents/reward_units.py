"""Values in units of each policy's own, so that the scale of its rewards does not matter.

A policy learns from the rewards r' = (r - c - (1 - d) b) / unit, where d is the step's discount, or
0 at the end of a return. Neither offset changes which of two policies is the better.

If each of its returns has lasted a whole game, and all games equally long, every policy collects
the same number of offsets:

    c = mean(r),  b = 0,  unit = std(r)

Otherwise it may matter how long one lives. The offset b then lowers every value by just b:

    c = 0,  b = mean(r) / (1 - mean(d)),  unit = max(std(r), std(r + d b) / 4)

That b is the best guess at the value that ignores the observation, and the second term of the unit
serves a game whose rewards hardly vary. Arrays are [policies, 1].
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmfg_rllib.envs.array_game import Step

_ENDING_WEIGHT = 0.25
# Differences below this share of a value are rounding errors.
_RESOLUTION = 1e-5
# In place of the one length that all of an agent's returns have had.
_NONE_YET, _VARIOUS = 0, -1


class RewardUnits(NamedTuple):
    reward_offset: np.ndarray  # c
    value_offset: np.ndarray  # b
    value_unit: np.ndarray

    @staticmethod
    def scaling_by(scale: float, *policies: int) -> "RewardUnits":
        shape = (*policies, 1)
        return RewardUnits(np.zeros(shape), np.zeros(shape), np.full(shape, 1 / scale))


def return_lengths(results: Sequence[Step], running: np.ndarray, lengths: list[int]) -> np.ndarray:
    """For each agent, the one length of its returns in some steps. `running` [time, games] says
    which games took each step, and `lengths` has those of the games that ended."""
    acted, terminated, ended = (
        np.stack([getattr(step, name) for step in results])
        for name in ("acted", "terminated", "ended")
    )
    whole = ((acted == running[..., None]) & (terminated == ended[..., None])).all(axis=(0, 1))
    return np.where(whole & (len(set(lengths)) < 2), max(lengths, default=_NONE_YET), _VARIOUS)


class RewardMoments:
    """Over a policy's steps, the sums of 1, r, r^2, e and r e, where e is 1 if a return ended."""

    def __init__(self, policies: int, gamma: float) -> None:
        self._sums, self._gamma = np.zeros((policies, 5)), gamma
        self._length = np.full(policies, _NONE_YET)
        self.state = {"rewards.sums": self._sums, "rewards.return_length": self._length}

    def add(self, policy: np.ndarray, reward: np.ndarray, ended: np.ndarray) -> None:
        """Arrays are [steps]."""
        reward = reward.astype(float)
        for column, term in enumerate((None, reward, reward**2, ended, reward * ended)):
            self._sums[:, column] += np.bincount(policy, term, len(self._sums))

    def add_lengths(self, lengths: np.ndarray) -> None:
        """`return_lengths` as [policies, agents that share each]."""
        seen = np.column_stack([self._length, lengths])
        longest = seen.max(axis=1, keepdims=True)
        agree = ((seen == longest) | (seen == _NONE_YET)).all(axis=1)
        self._length[:] = np.where(agree, longest[:, 0], _VARIOUS)

    def write_to(self, units: RewardUnits) -> None:
        steps, is_fixed = self._sums[:, 0].clip(min=1), self._length > 0
        reward, square, ended, last_reward = self._sums[:, 1:].T / steps
        offset = ~is_fixed * reward / (1 - self._gamma * (1 - ended)).clip(min=1 / steps)
        of_rewards, lost = square - reward**2, self._gamma * offset
        of_targets = of_rewards + lost**2 * ended * (1 - ended)
        of_targets -= 2 * lost * (last_reward - reward * ended)
        rounding = _RESOLUTION**2 * np.maximum(offset**2, square)
        variance = np.max([of_rewards, _ENDING_WEIGHT**2 * of_targets, rounding], axis=0)
        units.reward_offset[:, 0], units.value_offset[:, 0] = is_fixed * reward, offset
        units.value_unit[:, 0] = np.where(variance > 0, np.sqrt(variance), 1)
