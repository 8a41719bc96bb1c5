"""Many copies of one game, stepped together. Arrays are [games, agents] unless marked."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.errors import InputError
from dmfg_rllib.kernels.sparse import Rows

# The engine takes its seed as a 32-bit signed integer.
SEED_LIMIT = 2**31 - 1
# After this many steps, a game that states no step limit is taken to be endless.
LONGEST_GAME = 20_000


@dataclass(frozen=True, slots=True)
class Step:
    """What the last actions led to. Later steps do not change it."""

    observations: Rows  # empty for agents who are gone
    forbidden: np.ndarray | None  # [games, agents, actions]
    acting: np.ndarray  # who must act next
    acted: np.ndarray  # who acted to get here
    living: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray  # whose return ends here; a step limit ends none
    signals: np.ndarray  # what those who acted showed their neighbours: an action or a state
    positions: np.ndarray  # [games, agents, 2]; the fallen stay where they fell
    ended: np.ndarray  # [games]
    # Only in games whose agents can wait. There anyone may be paid or terminated at any step, and
    # a return that is not taken up again is estimated from the step that marks it here, or ends.
    truncated: np.ndarray | None = None

    @property
    def observers(self) -> np.ndarray:
        """Who sees what its neighbours just did."""
        return self.acted if self.truncated is None else self.acted | self.acting | self.truncated


class Player(Protocol):
    def act(self, step: Step, seats: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Actions [games, agents], numbered from 0. They are used where `seats` is true."""


class ArrayGame(ABC):
    """A game that ends shows its final observation and is then idle until it gets a new seed."""

    # Whether a game's seed and actions decide its whole course.
    repeatable: ClassVar[bool] = True
    truncated: np.ndarray | None = None  # see `Step`
    longest: int | None = None  # if a game might never end: the steps after which it seems so

    def __init__(self, spec: GameSpec, count: int, max_steps: int | None) -> None:
        self.spec, self.count, self.max_steps = spec, count, max_steps
        shape = (count, len(spec.agents))
        self.seeds = np.zeros(count, np.int64)
        self.age = np.zeros(count, np.int64)
        self.returns = np.zeros(shape)
        self.acting = np.zeros(shape, bool)
        self.living = np.zeros(shape, bool)
        self.positions = np.zeros((*shape, 2), np.float32)
        self.states = np.zeros(shape, np.int32) if spec.kinds[0].states else None
        most_actions = max(kind.actions for kind in spec.kinds)
        self.forbidden = np.zeros((*shape, most_actions), bool) if spec.masked else None
        self._action_counts = spec.action_counts().astype(np.uint32)
        self._action_type = np.min_scalar_type(most_actions)
        self._recent_actions: deque[np.ndarray] = deque()

    @abstractmethod
    def _start(self, game: int, seed: int) -> None:
        """Begin one game, and set its `acting`, `living` and whatever else it has."""

    @abstractmethod
    def _advance(self, actions: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Step the `moving` games, update those arrays, and return rewards and terminations."""

    @abstractmethod
    def _observe(self, wanted: np.ndarray) -> Rows: ...

    @property
    def running(self) -> np.ndarray:
        return np.logical_or.reduce(self.acting, axis=1)

    @property
    def survivors(self) -> np.ndarray:
        return self.living

    def require_end(self) -> None:
        """For whoever waits for the games to end."""
        if self.longest and (self.age[self.running] >= self.longest).any():
            raise InputError(
                f"A game has not ended after {self.longest:,} steps, and may never end. Set "
                "game.max_steps: to where it should stop, or to more than its length."
            )

    def begin(self, seeds: Sequence[int] | np.ndarray = ()) -> Step:
        """The first step: one game for each seed, and the rest idle."""
        self.acting[:] = False
        return self.step(np.zeros(self.acting.shape, np.int32), seeds)

    def step(self, actions: np.ndarray, seeds: Sequence[int] | np.ndarray = ()) -> Step:
        """Step the running games, and start one idle game for each seed."""
        idle = np.flatnonzero(~self.running)[: len(seeds)] if len(seeds) else ()
        return self._step(actions, idle, seeds)

    def _step(
        self,
        actions: np.ndarray,
        starting: Sequence[int] | np.ndarray,
        seeds: Sequence[int] | np.ndarray,
    ) -> Step:
        acted, moving = self.acting.copy(), self.running
        actions = actions.astype(np.int32) * acted
        if (actions.view(np.uint32) >= self._action_counts).any():  # the negative ones too
            raise ValueError("An action lies outside its agent's action space.")
        signals = actions if self.states is None else self.states.copy()
        rewards, terminated = self._advance(actions, moving)
        self.returns += rewards
        self.age += moving
        if self.max_steps is not None:
            self.acting[self.age >= self.max_steps] = False
        running = self.running
        ended = moving & ~running
        for game, seed in zip(starting, seeds, strict=True):
            self.seeds[game], self.age[game], self.returns[game] = seed, 0, 0
            self._start(int(game), int(seed))
        if self.repeatable:
            self._remember(actions, oldest=self.age[running].max(initial=0))
        looking_on = acted & ~terminated if self.truncated is None else self.truncated
        return Step(
            observations=self._observe(self.acting | looking_on),
            forbidden=None if self.forbidden is None else self.forbidden.copy(),
            acting=self.acting.copy(),
            acted=acted,
            living=self.living.copy(),
            rewards=rewards,
            terminated=terminated,
            signals=signals,
            positions=self.positions.copy(),
            ended=ended,
            truncated=self.truncated,
        )

    def _remember(self, actions: np.ndarray, oldest: int) -> None:
        self._recent_actions.append(actions.astype(self._action_type))
        while len(self._recent_actions) > oldest:
            self._recent_actions.popleft()

    def get_state(self) -> dict[str, np.ndarray]:
        """The games in progress, as seeds and actions: an engine cannot be serialised."""
        games = np.flatnonzero(self.running & self.repeatable)
        actions = np.array(self._recent_actions).reshape(-1, *self.acting.shape)
        return {
            "games": games,
            "seeds": self.seeds[games],
            "age": self.age[games],
            "actions": actions,
        }

    def set_state(self, state: dict[str, np.ndarray]) -> Step:
        """Play the saved games again, each started so late that all arrive together."""
        games, seeds, age = state["games"], state["seeds"], state["age"]
        if state["actions"].shape[1] != self.count or not len(games):
            return self.begin()
        self.acting[:] = False
        steps = [np.zeros(self.acting.shape, np.int32), *state["actions"]]
        for steps_left, actions in zip(reversed(range(len(steps))), steps, strict=True):
            step = self._step(actions, games[age == steps_left], seeds[age == steps_left])
        return step

    def observation(self, step: Step, game: int, seat: int) -> Any:
        """One agent's latest observation, as an element of its observation space."""
        kind = self.spec.kind(seat)
        return step.observations[game, [seat]].dense(kind.inputs).reshape(kind.input_shape)

    def close(self) -> None:  # noqa: B027 (most games hold nothing to release)
        pass
