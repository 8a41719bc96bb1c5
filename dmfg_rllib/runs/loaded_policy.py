"""One trained agent, acting alone on observations as its game gives them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.envs.spaces import MASK_KEY, encode, has_mask
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.errors import InputError
from dmfg_rllib.kernels.sparse import Rows
from dmfg_rllib.kernels.stacked_rows import StackedRows
from dmfg_rllib.mean_field.neighbourhood import Layout
from dmfg_rllib.mean_field.shares import shares_of
from dmfg_rllib.policies.experience import Timestep

_ONE_ROW = np.ones(1, np.int64)
_WHOLE = (int, np.integer)


class LoadedPolicy:
    def __init__(
        self, stack: Stack, spec: GameSpec, layout: Layout, rng: np.random.Generator
    ) -> None:
        self._spec, self._layout, self._rng = spec, layout, rng
        self._seat, self._policy_spec = int(stack.group.seats[0, 0]), stack.spec
        self._stack = stack
        self._columns: dict[Any, tuple[dict[int, int], int]] = {}
        self.observation_space = stack.spec.kind.observation_space
        self._has_mask = has_mask(self.observation_space)
        self.action_space = stack.spec.kind.action_space

    def act(
        self,
        observation: Any,
        neighbours: Mapping[Any, int] | None = None,
        *,
        explore: bool = False,
        action_mask: Any = None,
    ) -> int:
        """An action, as in `dmfg evaluate`, or as in training with `explore=True`.

        `neighbours` maps each neighbour to its last action (or its state, in a game whose mean
        field is over states). A mask inside the observation is used by itself.
        """
        action, _ = self._distribution(observation, neighbours, explore, action_mask).sample(
            self._rng
        )
        return action.item() + self._policy_spec.kind.first_action

    def probabilities(
        self,
        observation: Any,
        neighbours: Mapping[Any, int] | None = None,
        *,
        explore: bool = False,
        action_mask: Any = None,
    ) -> np.ndarray:
        """The distribution that `act` draws from."""
        return (
            self._distribution(observation, neighbours, explore, action_mask)
            .probabilities()
            .numpy()[0]
        )

    def _distribution(
        self, observation: Any, neighbours: Mapping[Any, int] | None, explore: bool, allowed: Any
    ) -> Any:
        if torch.jit.is_tracing():
            raise InputError(
                "A loaded policy computes outside torch, so a trace would ignore the observation. "
                "Trace the agent's module instead: algo.get_module(agent)."
            )
        try:
            inputs = encode(self.observation_space, [observation])
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise InputError(f"The observation does not fit this agent: {error}.") from None
        if np.count_nonzero(np.isfinite(inputs)) < inputs.size:
            raise InputError("The observation holds NaN or infinity.")
        if allowed is None and self._has_mask:
            allowed = observation[MASK_KEY]
        forbidden = None
        if allowed is not None:
            if np.shape(allowed) != (self._policy_spec.kind.actions,) or not np.any(allowed):
                raise InputError(
                    f"The action mask must allow one of {self._policy_spec.kind.actions}."
                )
            forbidden = torch.from_numpy(np.equal(allowed, 0))
        rows = StackedRows(Rows.from_dense(inputs), inputs.size, _ONE_ROW)
        mean_field = shares_of(self._count(neighbours or {}), self._policy_spec.blocks)
        step = Timestep(rows, torch.from_numpy(mean_field), forbidden)
        return self._stack.distribution(step, _ONE_ROW, explore)

    def _count(self, neighbours: Mapping[Any, int]) -> np.ndarray:
        counts = [0] * self._layout.width
        for agent, shown in neighbours.items():
            columns, weight = self._columns.get(agent) or self._look_up(agent)
            # Through `item`, since a user may pass an array or a tensor that holds one number.
            column = columns.get(shown if isinstance(shown, _WHOLE) else np.asarray(shown).item())
            if column is None:
                what = "state" if self._policy_spec.kind.states else "action"
                raise InputError(f"'{agent}' has no {what} {shown}.")
            counts[column] += weight
        return np.array([counts], np.uint16)

    def _look_up(self, agent: Any) -> tuple[dict[int, int], int]:
        """Where each of a neighbour's signals is counted, and how often: itself, never."""
        seat = self._spec.seat(agent)
        kind = self._spec.kind(seat)
        first, columns = 0 if kind.states else kind.first_action, {}
        for signal in range(kind.signals):
            columns[first + signal] = int(self._layout.column(self._seat, seat, signal))
        self._columns[agent] = columns, int(seat != self._seat)
        return self._columns[agent]
