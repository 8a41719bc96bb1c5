"""Many copies of one game, stepped together. Arrays are [games, agents] unless marked."""

import logging
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from dmfg_rllib.envs.checks import require_below, require_finite, require_sound, shaped
from dmfg_rllib.envs.observations import dense_rows, dense_views
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.errors import InputError
from dmfg_rllib.kernels.sparse import Rows

logger = logging.getLogger(__name__)

# Some engines take their seed as a 32-bit signed integer.
SEED_LIMIT = 2**31 - 1
# After this many steps, a game that states no step limit is taken to be endless.
LONGEST_GAME = 20_000
# Sparse rows are the fast path, so a game that gives them is checked in full for so many steps.
_CHECKED_STEPS = 100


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
    """`count` copies of a game. A subclass has a `Settings` class, `start`, `advance` and
    `observe`. A copy that ends shows its final observation, and is idle until it starts again."""

    Settings: ClassVar[Any]
    # Whether a game's seed and actions decide its whole course, so that resuming can replay it.
    repeatable: ClassVar[bool] = False
    truncated: np.ndarray | None = None  # see `Step`

    def __init_subclass__(cls) -> None:
        """Each game gets a settings class of its own that builds it, and pickles by name."""
        if isinstance(base := getattr(cls, "Settings", None), type):
            names = {"__module__": cls.__module__, "__qualname__": f"{cls.__qualname__}.Settings"}
            cls.Settings = type("Settings", (base,), names | {"__doc__": base.__doc__})
            cls.Settings.game_class = cls

    def __init__(self, settings: Any, count: int) -> None:
        spec: GameSpec = settings.spec
        self.settings, self.spec, self.count = settings, spec, count
        self.max_steps: int | None = getattr(settings, "max_steps", None)
        # If a game might never end: the steps after which it seems so.
        self.longest = None if self.max_steps else LONGEST_GAME
        shape = (count, len(spec.agents))
        self.seeds, self.age = np.zeros((2, count), np.int64)
        self.returns = np.zeros(shape)
        self.acting, self.living = np.zeros((2, *shape), bool)
        self.positions, self._nowhere = np.zeros((2, *shape, 2), np.float32)
        self.states = np.zeros(shape, np.int32) if spec.kinds[0].states else None
        self._most_actions = max(kind.actions for kind in spec.kinds)
        self.forbidden = np.zeros((*shape, self._most_actions), bool) if spec.masked else None
        self._kind_of = np.array(spec.kind_of)
        self._action_counts = spec.action_counts().astype(np.uint32)
        self._signal_counts = np.array([k.signals for k in spec.kinds], np.uint32)[self._kind_of]
        self._recent_actions: deque[np.ndarray] = deque()
        self._steps_to_check = _CHECKED_STEPS
        self._dense: list[np.ndarray] | None = None  # the latest observations of each kind

    @abstractmethod
    def start(self, game: int, seed: int) -> None:
        """Begin one game. All its agents are `acting` and `living`, unless this changes that."""

    @abstractmethod
    def advance(self, actions: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Step the `moving` [games]. Returns rewards, and which agents or games are terminated."""

    @abstractmethod
    def observe(self, wanted: np.ndarray) -> np.ndarray | dict[str, np.ndarray] | Rows:
        """Observations [games, agents, ...], or such an array for each kind. Only those that are
        `wanted` are used. Sparse rows must be empty for the others."""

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
        require_below(actions, self._action_counts, self.spec, "action")
        signals = actions
        if self.spec.kinds[0].states:
            signals = shaped(self.states, np.int32, acted.shape, "states") * acted
            require_below(signals, self._signal_counts, self.spec, "state")
        rewards, terminated = self._outcome(self.advance(actions.copy(), moving.copy()), acted)
        self.returns += rewards
        self.age += moving
        if self.max_steps is not None:
            self.acting[self.age >= self.max_steps] = False
        running = self.running
        ended = moving & ~running
        for game, seed in zip(starting, seeds, strict=True):
            self.seeds[game], self.age[game], self.returns[game] = seed, 0, 0
            self.acting[game] = self.living[game] = True
            self.start(int(game), int(seed))
        if self.repeatable:
            self._remember(actions, oldest=self.age[running].max(initial=0))
        looking_on = acted & ~terminated if self.truncated is None else self.truncated
        self._rows = self._as_rows(self.acting | looking_on)
        positions = self._nowhere
        if self.spec.spatial:
            positions = shaped(self.positions, np.float32, positions.shape, "positions")
        if self._steps_to_check:
            require_finite(rewards, self.spec, "rewards")
            require_finite(positions, self.spec, "positions")
        return Step(
            observations=self._rows,
            forbidden=self._mask() if self.spec.masked else None,
            acting=self.acting.copy(),
            acted=acted,
            living=shaped(self.living, bool, acted.shape, "`living` flags"),
            rewards=rewards,
            terminated=terminated,
            signals=signals,
            positions=positions,
            ended=ended,
            truncated=self.truncated,
        )

    def _outcome(self, result: Any, acted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(result, tuple) or len(result) != 2:
            raise InputError("The game's advance() must return (rewards, terminated).")
        rewards, terminated = result
        if self.truncated is not None:  # agents who wait are paid too, and their game tracks them
            return rewards, terminated
        rewards = np.where(acted, shaped(rewards, np.float32, acted.shape, "rewards"), 0)
        shape = acted.shape[:1] if np.ndim(terminated) == 1 else acted.shape
        terminated = acted & shaped(terminated, bool, shape, "terminations").reshape(self.count, -1)
        self.acting &= ~terminated
        return rewards, terminated

    def _mask(self) -> np.ndarray:
        forbidden = shaped(self.forbidden, bool, (*self.acting.shape, self._most_actions), "masks")
        if (forbidden.all(axis=2) & self.acting).any():
            raise InputError("The game forbids all the actions of an agent that must act.")
        return forbidden

    def _as_rows(self, wanted: np.ndarray) -> Rows:
        seen, self._dense = self.observe(wanted), None
        if not isinstance(seen, Rows):
            self._dense = dense = dense_views(self.spec, self._kind_of, self.count, seen)
            return dense_rows(self.spec, self._kind_of, wanted, lambda n, s: dense[n][wanted[:, s]])
        if self._steps_to_check:
            self._steps_to_check -= 1
            require_sound(seen, wanted.shape, self.spec)
        return seen

    def _remember(self, actions: np.ndarray, oldest: int) -> None:
        self._recent_actions.append(actions.astype(np.min_scalar_type(self._most_actions)))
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
            "checksum": np.array([len(games) and self._checksum(games)]),
        }

    def _checksum(self, games: np.ndarray) -> int:
        rows = self._rows[games].packed()
        parts = (self.acting[games], self.returns[games], rows.index, rows.value)
        return zlib.crc32(b"".join(part.tobytes() for part in parts))

    def set_state(self, state: dict[str, np.ndarray]) -> Step:
        """Play the saved games again, each started so late that all arrive together."""
        games, seeds, age = state["games"], state["seeds"], state["age"]
        if state["actions"].shape[1] != self.count or not len(games) or not self.repeatable:
            return self.begin()
        self.acting[:] = False
        steps = [np.zeros(self.acting.shape, np.int32), *state["actions"]]
        for steps_left, actions in zip(reversed(range(len(steps))), steps, strict=True):
            step = self._step(actions, games[age == steps_left], seeds[age == steps_left])
        if "checksum" in state and state["checksum"][0] != self._checksum(games):
            logger.warning("The game claims to be repeatable, and is not. Its games start anew.")
            return self.begin()
        return step

    def observation(self, step: Step, game: int, seat: int) -> Any:
        """One agent's latest observation, as an element of its observation space."""
        kind, number = self.spec.kind(seat), self._kind_of[seat]
        if self._dense is not None:
            place = np.count_nonzero(self._kind_of[:seat] == number)
            return self._dense[number][game, place].astype(kind.observation_space.dtype)
        return step.observations[game, [seat]].dense(kind.inputs).reshape(kind.input_shape)

    def close(self) -> None:  # noqa: B027 (most games hold nothing to release)
        pass
