"""Experience on its way from a rollout to a policy's replay buffer."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dmfg_rllib.agents.assignment import Group
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.kernels.sparse import Rows, take_rows


class Columns(NamedTuple):
    """A row is what an agent had at step t, and what it then did. If it acted, the next row is the
    result, so each observation is stored once.

    If an agent waits between actions, the next row is where it acts again, and `reward` is the
    discounted sum on the way. The last two columns then tell of the action before.
    """

    acts: np.ndarray  # false in the last row of a life, a game or a fragment
    action: np.ndarray
    probability: np.ndarray  # of that action
    reward: np.ndarray  # earned on the way here
    terminal: np.ndarray  # whether the return ended here
    mean_field: np.ndarray  # m[t-1]
    forbidden: np.ndarray | None = None  # the action mask, if the game has masks
    waited: np.ndarray | None = None  # the steps that passed, beyond one
    answer: np.ndarray | None = None  # the mean field of that action's own step, if it differs

    def present(self) -> Arrays:
        return {name: column for name, column in self._asdict().items() if column is not None}


@dataclass(frozen=True, slots=True)
class Fragment:
    """The rows of one stack's policies: policy by policy, game by game, then in time order."""

    sizes: np.ndarray  # rows for each policy
    observations: Rows
    columns: Arrays  # those of `Columns` that the policies use
    crowding: np.ndarray | None = None  # `crowding_sums`, if the policies use them
    return_lengths: np.ndarray | None = None  # likewise; [policies, agents that share each]

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.columns["acts"]))

    def packed(self) -> "Fragment":
        """Without other stacks' observations, for sending to another process."""
        return replace(self, observations=self.observations.packed())


def rows_by_agent(acts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a course [time, games, agents]: the flat numbers of the rows that hold an action or its
    result, agent by agent, and how many each agent has."""
    kept = acts.copy()
    kept[1:] |= acts[:-1]
    return np.arange(kept.size).reshape(kept.shape).T[kept.T], kept.sum(axis=(0, 1))


def cut(
    group: Group, observations: Rows, columns: Arrays, numbers: np.ndarray, sizes: np.ndarray
) -> Fragment:
    """A group's part of all agents' rows, which `numbers` lists with `sizes` [agents]."""
    rows, own = numbers[_spans(sizes, group.seats.ravel())], {}
    for name, column in columns.items():
        if name == "forbidden":
            own[name] = take_rows(column, rows)[:, : group.spec.kind.actions]
        elif name not in ("mean_field", "answer"):
            own[name] = column.take(rows)
        elif group.spec.estimator.size:
            own[name] = take_rows(column, rows)
    return Fragment(sizes[group.seats].sum(axis=1), observations.take(rows), own)


def _spans(sizes: np.ndarray, seats: np.ndarray) -> np.ndarray | slice:
    """Among rows that go agent by agent, with `sizes` for each, those of `seats`."""
    stops, lengths = sizes.cumsum()[seats], sizes[seats]
    if (np.diff(seats) == 1).all():
        return np.s_[stops[0] - lengths[0] : stops[-1]]
    return np.repeat(stops - lengths.cumsum(), lengths) + np.arange(lengths.sum())
