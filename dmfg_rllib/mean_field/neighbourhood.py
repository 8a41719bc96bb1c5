"""The observed mean field: what each agent's neighbours just did.

A row has one block for each kind of agent, starting with the observer's own kind, or a single
block if the kinds are pooled.
"""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.envs.spec import AgentName, GameSpec
from dmfg_rllib.errors import InputError
from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.mean_field import nearby
from dmfg_rllib.mean_field.shares import write_shares
from dmfg_rllib.settings_model import Code, SettingsModel, load_code


class MeanFieldSettings(SettingsModel):
    """Set one neighbourhood at most. The default is the game's radius, or else everyone."""

    radius: float | None = Field(None, gt=0)
    """Neighbours are the living players at a Manhattan distance below this."""
    nearest: int | None = Field(None, ge=1, le=1024)
    """Neighbours are this many nearest living players."""
    everyone: bool = False
    """Neighbours are all other living players."""
    graph: dict[AgentName, list[AgentName]] | None = None
    """For each agent, the agents that it sees while they live."""
    function: Code | None = None
    """`function(positions [agents, 2], living [agents])` returns who sees whom [agents, agents]."""
    pooled: bool = False
    """One mean over all neighbours, as in the paper, and not one for each kind."""

    @model_validator(mode="after")
    def _one_neighbourhood(self) -> Self:
        chosen = [name for name, value in self if value and name != "pooled"]
        if len(chosen) > 1:
            raise ValueError(f"choose one neighbourhood, not {' and '.join(chosen)}")
        return self


class Layout:
    """Where a neighbour's signal is counted in an observer's row."""

    def __init__(self, spec: GameSpec, pooled: bool) -> None:
        self._sizes, self._pooled = [kind.signals for kind in spec.kinds], pooled
        self.width = max(self._sizes) if pooled else sum(self._sizes)
        firsts = np.cumsum([0, *self._sizes[:-1]]) * (not pooled)
        self.first = firsts[list(spec.kind_of)]  # [agents]

    def blocks(self, kind: int) -> tuple[int, ...]:
        """The sizes of the blocks in the row of an observer of this kind."""
        return (self.width,) if self._pooled else (*self._sizes[kind:], *self._sizes[:kind])

    def column(self, observer: int, neighbour: int, signal: int) -> int:
        return (self.first[neighbour] - self.first[observer] + signal) % self.width


class Neighbourhood:
    def __init__(self, spec: GameSpec, settings: MeanFieldSettings) -> None:
        self.layout = Layout(spec, settings.pooled)
        if (settings.radius or settings.nearest) and not spec.spatial:
            raise InputError(
                "mean_field.radius and mean_field.nearest need positions, which this game does "
                "not give. A PettingZoo game gives them as infos[agent]['position']."
            )
        blocks = [self.layout.blocks(kind) for kind in spec.kind_of]
        self._seats_by_blocks = [
            (np.array(each), np.array([own == each for own in blocks])) for each in set(blocks)
        ]
        self._nearest = settings.nearest or 0
        self._radius = 0.0 if self._nearest else float(settings.radius or spec.radius or 0)
        self._pairs = np.empty((1, 3), np.int32)
        self._find = self._find_nearby if self._radius or self._nearest else None
        if settings.everyone:
            self._find = None
        elif settings.graph is not None:
            edges = {
                (spec.seat(agent), spec.seat(other))
                for agent, others in settings.graph.items()
                for other in others
            }
            self._edges = np.array(sorted(edges), np.int32).reshape(-1, 2)
            self._find = self._find_in_graph
        elif settings.function is not None:
            self._function = load_code(settings.function)
            self._find = self._find_by_function

    def observe(self, step: Step, out: np.ndarray | None = None) -> np.ndarray:
        """Float32 [games, agents, width] for those who acted or will; zero for everyone else."""
        counts, present = self.count(step), step.observers | step.acting
        out = np.empty(counts.shape, np.float32) if out is None else out
        out.fill(0)
        counts, shares = (each.reshape(-1, self.layout.width) for each in (counts, out))
        for blocks, seats in self._seats_by_blocks:
            write_shares(counts, np.flatnonzero(present & seats), blocks, shares)
        return out

    def count(self, step: Step) -> np.ndarray:
        """How many neighbours show each signal."""
        observers, visible = step.observers, step.acted & step.living
        counts = np.zeros((*visible.shape, self.layout.width), np.uint16)
        if self._find is None:
            _count_everyone(observers, visible, step.signals, self.layout.first, counts)
        else:
            pairs = self._find(step, visible)
            _count_pairs(pairs, observers, visible, step.signals, self.layout.first, counts)
        return counts

    def _find_nearby(self, step: Step, visible: np.ndarray) -> np.ndarray:
        query = (step.positions, step.observers, visible, self._radius, self._nearest)
        while (found := nearby.search(*query, self._pairs)) >= len(self._pairs):
            self._pairs = np.empty((2 * found, 3), np.int32)
        return self._pairs[:found]

    def _find_in_graph(self, step: Step, visible: np.ndarray) -> np.ndarray:
        games = np.repeat(np.arange(len(visible), dtype=np.int32), len(self._edges))
        return np.column_stack([games, np.tile(self._edges, (len(visible), 1))])

    def _find_by_function(self, step: Step, visible: np.ndarray) -> np.ndarray:
        games, agents = visible.shape
        sees = np.zeros((games, agents, agents), bool)
        for game in np.flatnonzero(step.acted.any(axis=1)):
            answer = np.asarray(self._function(step.positions[game], step.living[game]))
            if answer.shape != (agents, agents):
                raise InputError(
                    f"mean_field.function returned the shape {answer.shape}, "
                    f"not [agents, agents] = {(agents, agents)}."
                )
            sees[game] = answer
        return np.ascontiguousarray(np.argwhere(sees), np.int32)


@kernel(nogil=True)
def _count_pairs(
    pairs: np.ndarray,
    observers: np.ndarray,
    visible: np.ndarray,
    signals: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
) -> None:
    for pair in range(len(pairs)):
        game, agent, other = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
        if observers[game, agent] and visible[game, other] and agent != other:
            # A negative column wraps around, as in `Layout.column`.
            counts[game, agent, first[other] - first[agent] + signals[game, other]] += 1


@kernel(nogil=True)
def _count_everyone(
    observers: np.ndarray,
    visible: np.ndarray,
    signals: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
) -> None:
    games, agents, width = counts.shape
    for game in range(games):
        total = np.zeros(width, np.uint16)
        for agent in range(agents):
            total[first[agent] + signals[game, agent]] += visible[game, agent]
        for agent in range(agents):
            if observers[game, agent]:
                for column in range(width):
                    counts[game, agent, column - first[agent]] = total[column]
                counts[game, agent, signals[game, agent]] -= visible[game, agent]
