"""Smaller steps for agents whose reward depends steeply on how many others do as they do.

Such a crowd overshoots: all learn at once that a road is empty, and all take it. Each policy
measures its *crowding* k from its own steps: the least-squares slope of its reward r against the
share m of its neighbours that act alike, among steps with the same action.

    k = max(-slope / std(r) - two standard errors, 0)

Its step sizes are divided by 1 + k^2 / `crowd_tolerance`, and it replays only the newest
1 / (1 + k)^2 of its capacity, because older rewards tell of a crowd that has moved on. In most
games k is near 0. Among 200 drivers on congested roads it is about 20.
"""

from collections.abc import Sequence

import numpy as np

from dmfg_rllib.agents.assignment import Group
from dmfg_rllib.agents.fragment import Columns
from dmfg_rllib.agents.policy_spec import PolicySpec
from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.kernels.compiling import kernel

_SUMS = 6  # of 1, m, m^2, r, r^2 and m r


def crowding_sums(group: Group, course: Columns, results: Sequence[Step]) -> np.ndarray:
    """Sums [policies, actions, 6] over a course [time + 1, games, agents], given the steps that
    its actions led to."""
    sums = np.zeros((len(group.policies), group.spec.kind.actions, _SUMS))
    outcomes = np.stack([step.signals for step in results]), course.reward[1:]
    _add(sums, group.seats, course.acts, course.action, *outcomes, course.mean_field[1:])
    return sums


@kernel(nogil=True)
def _add(
    sums: np.ndarray,
    seats: np.ndarray,
    acts: np.ndarray,
    actions: np.ndarray,
    signals: np.ndarray,
    rewards: np.ndarray,
    mean_fields: np.ndarray,
) -> None:
    for time, game in np.ndindex(*signals.shape[:2]):
        for policy in range(len(seats)):
            for seat in seats[policy]:
                if acts[time, game, seat]:
                    m = np.float64(mean_fields[time, game, seat, signals[time, game, seat]])
                    r = np.float64(rewards[time, game, seat])
                    for at, term in enumerate((1.0, m, m * m, r, r * r, m * r)):
                        sums[policy, actions[time, game, seat], at] += term


class Crowding:
    def __init__(self, spec: PolicySpec, policies: int) -> None:
        self.sums, self._k = np.zeros((policies, spec.kind.actions, _SUMS)), np.zeros(policies)
        self._tolerated = spec.rule.crowd_tolerance

    def estimate(self) -> None:
        steps, m, m_m, r, r_r, m_r = np.moveaxis(self.sums, -1, 0)
        mean, total = m / steps.clip(min=1), steps.sum(axis=1).clip(min=1)
        spread = (m_m - mean * m).sum(axis=1).clip(min=1e-6)
        slope = (m_r - mean * r).sum(axis=1) / spread
        square = r_r.sum(axis=1) / total
        variance = (square - (r.sum(axis=1) / total) ** 2).clip(min=1e-10 * square + 1e-300)
        self._k = (-slope / np.sqrt(variance) - 2 / np.sqrt(spread)).clip(min=0)

    def step_scale(self, members: np.ndarray) -> np.ndarray:
        return 1 / (1 + self._k[members] ** 2 / self._tolerated)

    def fresh_share(self) -> np.ndarray:
        return 1 / (1 + self._k) ** 2
