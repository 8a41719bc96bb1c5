"""A finite game as played by N agents, whose own states make up the mean field."""

from collections.abc import Callable, Mapping, Sequence
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from dmfg_rllib.equilibrium import flow
from dmfg_rllib.equilibrium.assessment import PerType, assess_flow
from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.tables import Axis, Floats, Kernel
from dmfg_rllib.errors import InputError

Ints = NDArray[np.int64]
PolicyRule = Callable[[int, Floats], PerType]

MAX_SEATS = 50_000_000
"""The most agents over all copies, and the most entries in their mean fields."""
LAST_WEIGHT = 0.01
"""By default an endless game is cut off once the discount has fallen to this."""


class CrowdStep(NamedTuple):
    """What one step of B copies with N agents each gives back."""

    rewards: Floats  # [B, N]
    states: Ints  # [B, N], after the step
    terminated: NDArray[np.bool_]  # [B]: the horizon is reached, and the return ends
    truncated: NDArray[np.bool_]  # [B]: play is cut off, but the return would go on


class FiniteCrowd:
    """B independent copies of a game of N agents, one for each seed.

    The agents are numbered type by type, in proportion to the types' shares. A copy's course
    depends only on its seed and its actions. `max_steps` cuts play off; by default it is the
    horizon, or for an endless game the time at which the discount has fallen to 1%.
    """

    def __init__(
        self, game: FiniteGame, agents: int, seeds: Sequence[int], max_steps: int | None = None
    ) -> None:
        copies, kinds = len(seeds), len(game.type_names)
        if not isinstance(agents, int | np.integer) or agents < kinds:
            raise InputError(f"This game needs {kinds} or more agents, not {agents!r}.")
        if copies == 0:
            raise InputError("Give a seed for each copy of the game, and at least one.")
        if copies * max(agents, kinds * game.num_states) > MAX_SEATS:
            raise InputError(
                f"{copies:,} copies of {agents:,} agents in {game.num_states:,} states are too "
                f"many: the limit is {MAX_SEATS:,} agents, and as many states, over all copies."
            )
        if max_steps is not None and max_steps < 1:
            raise InputError(f"max_steps must be 1 or more, not {max_steps!r}.")
        self.game = game
        self.max_steps = max_steps or game.steps_until(LAST_WEIGHT)
        self.counts = _apportion(agents, game.shares)
        """[K]: the number of agents of each type."""
        self.types = np.repeat(np.arange(kinds), self.counts)
        """[N]: each agent's type, as an index into `game.type_names`."""
        self.num_actions = np.array(game.num_actions)[self.types]
        """[N]."""
        self.states = np.zeros((copies, agents), dtype=np.int64)
        """[B, N]."""
        self.time = np.zeros(copies, dtype=np.int64)
        """[B]: the steps taken since each copy's reset."""

        ends = self.counts.cumsum()
        self._seats = [
            slice(end - count, end) for end, count in zip(ends, self.counts, strict=True)
        ]
        self._first_states = _Sampler(game.initial)
        self._fixed_moves = {
            kind: _Sampler(game.transitions(kind, 0, game.initial))
            for kind in range(kinds)
            if game.has_fixed_transitions(kind)
        }
        self._generators: dict[int, np.random.Generator] = {}
        for copy, seed in enumerate(seeds):
            self.reset(copy, seed)

    def reset(self, copy: int, seed: int) -> Ints:
        """Start one copy afresh, and return its states [N]."""
        generator = self._generators[range(len(self.time))[copy]] = np.random.default_rng(seed)
        self.states[copy] = self._first_states.draw(self.types, generator.random(len(self.types)))
        self.time[copy] = 0
        return self.states[copy].copy()

    def mean_field(self) -> Floats:
        """[B, K, S]: the part of each type's agents that is in each state."""
        shape = (len(self.time), len(self.counts), self.game.num_states)
        cells = (np.arange(shape[0])[:, None] * shape[1] + self.types) * shape[2] + self.states
        heads = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)
        return heads / self.counts[:, None]

    def step(self, actions: ArrayLike) -> CrowdStep:
        """Play `actions` [B, N]. A copy that has ended must be reset first."""
        chosen = self._checked(actions)
        luck = np.stack([each.random(len(self.types)) for each in self._generators.values()])
        situations = list(zip(self.time.tolist(), self.mean_field(), strict=True))
        rewards, states = np.empty(chosen.shape), np.empty_like(self.states)
        for kind, seats in enumerate(self._seats):
            rows = self.states[:, seats] * self.game.num_actions[kind] + chosen[:, seats]
            if kind in self._fixed_moves:
                states[:, seats] = self._fixed_moves[kind].draw(rows, luck[:, seats])
            # The rules are the user's functions of one mean field, so copies take turns.
            for copy, situation in enumerate(situations):
                rewards[copy, seats] = self.game.rewards(kind, *situation).take(rows[copy])
                if kind not in self._fixed_moves:
                    moves = _Sampler(self.game.transitions(kind, *situation))
                    states[copy, seats] = moves.draw(rows[copy], luck[copy, seats])
        self.states, self.time = states, self.time + 1
        return CrowdStep(rewards, states.copy(), *self._ended())

    def _ended(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        terminated = self.time >= (self.game.horizon or np.inf)
        return terminated, (self.time >= self.max_steps) & ~terminated

    def _checked(self, actions: ArrayLike) -> Ints:
        ended = np.logical_or(*self._ended())
        if ended.any():
            raise InputError(f"Copy {ended.argmax()} has ended. Reset it before the next step.")
        chosen = np.asarray(actions)
        if chosen.shape != self.states.shape or chosen.dtype.kind not in "iu":
            raise InputError(
                f"Actions must be integers of shape {self.states.shape} [copies, agents], "
                f"not {chosen.dtype} of shape {chosen.shape}."
            )
        wrong = (chosen < 0) | (chosen >= self.num_actions)
        if wrong.any():
            copy, agent = np.argwhere(wrong)[0]
            raise InputError(
                f"Agent {agent} of copy {copy} has the actions 0 to {self.num_actions[agent] - 1}, "
                f"not {chosen[copy, agent]}."
            )
        return chosen.astype(np.int64, copy=False)


def population_exploitability(game: FiniteGame, policies: PerType | PolicyRule) -> float:
    """The mean, over agents, of what an exact best response to the population's flow would gain.

    `policies` holds one policy per agent: [n, T, S, A] for the n agents of each type. It may
    instead be a function `(time, mean_field)` that returns [n, S, A] for each type. That is called
    once for each time step, in order, with the mean field in the shape that the game's rules take.

    The flow is the mean of the agents' exact distributions of states, so nothing is sampled.
    """
    steps = game.steps_until()
    game.check_size(steps)
    crowd = _Crowd(game, policies if callable(policies) else _as_rule(game, policies))
    values = assess_flow(game, crowd.mean_policy, game.initial, steps).values
    return float(np.average([each.gain for each in values], weights=crowd.counts))


class _Crowd:
    """Agents with their own policies, seen as one policy per type.

    An agent's gain is linear in how often it takes each action in each state. So the mean gain is
    that of the mean policy, with each agent weighted by its chance of being in the state.
    """

    def __init__(self, game: FiniteGame, rule: PolicyRule) -> None:
        self._game, self._rule = game, rule
        self._presence: list[Floats] = list(game.initial)  # [S] per type at first, then [n, S]
        self._policies: list[Any] = []
        self.counts: list[int] = []

    def mean_policy(self, time: int, kind: int, _: Floats, transitions: Kernel) -> Floats:
        if kind == 0:
            self._ask(time)
        agents = Axis("agent", range(self.counts[kind]))
        policy = self._game.check_policy(kind, self._policies[kind], agents)
        presence = self._presence[kind]
        if transitions is not None:
            self._presence[kind] = flow.advance(presence, policy, transitions)
        # The tiny weight gives a valid policy to states that nobody is in.
        choices = ((presence[..., None] + 1e-200) * policy).sum(axis=0)
        return choices / choices.sum(axis=-1, keepdims=True)

    def _ask(self, time: int) -> None:
        mean_field = np.stack([np.atleast_2d(each).mean(axis=0) for each in self._presence])
        given = self._rule(time, self._game.as_seen(mean_field))
        self._policies = self._game.per_type(given, "The agents' policies")
        self.counts = self.counts or [_count_agents(each) for each in self._policies]


def _as_rule(game: FiniteGame, policies: PerType) -> PolicyRule:
    tables = [
        game.check_policy(kind, each, Axis("agent", range(_count_agents(each))), game.time_axis)
        for kind, each in enumerate(game.per_type(policies, "The agents' policies"))
    ]

    def rule(time: int, _: Floats) -> Mapping[str, Floats]:
        now = (table[:, time % game.policy_steps] for table in tables)
        return dict(zip(game.type_names, now, strict=True))

    return rule


def _count_agents(policies: Any) -> int:
    """At least 1, so that the check of the shape is what refuses an empty or scalar table."""
    return max(length_hint(policies) if np.iterable(policies) else 0, 1)


class _Sampler:
    """Draws from many rows of a matrix of probabilities at once, by inverting one running sum."""

    def __init__(self, matrix: Kernel) -> None:
        if sparse.issparse(matrix):
            self._starts, self._columns, chances = matrix.indptr, matrix.indices, matrix.data
        else:
            rows, self._columns = matrix.nonzero()
            self._starts = rows.searchsorted(np.arange(len(matrix) + 1))
            chances = matrix[rows, self._columns]
        self._running_sum = np.concatenate([[0], chances.cumsum()])

    def draw(self, rows: Ints, luck: Floats) -> Ints:
        """A column for each of `rows`, picked by as many uniform numbers in [0, 1)."""
        first, end = self._starts[rows], self._starts[rows + 1]
        low, high = self._running_sum[first], self._running_sum[end]
        entries = self._running_sum.searchsorted(low + luck * (high - low), side="right") - 1
        return self._columns[np.minimum(entries, end - 1)]


def _apportion(agents: int, shares: Floats) -> Ints:
    """Whole numbers of agents near the shares, with at least one of each type."""
    counts = np.maximum((shares * agents).astype(np.int64), 1)
    while counts.sum() < agents:
        counts[np.argmax(shares * agents - counts)] += 1
    while counts.sum() > agents:
        counts[np.argmax(counts)] -= 1
    return counts
