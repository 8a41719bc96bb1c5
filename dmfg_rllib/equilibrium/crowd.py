"""A finite game as played by N agents, whose own states make up the mean field."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import sparse

from dmfg_rllib.envs.array_game import ArrayGame
from dmfg_rllib.envs.pictures import INK, PAPER, PLAYERS
from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.tables import Floats, Kernel
from dmfg_rllib.errors import InputError
from dmfg_rllib.kernels.sparse import Rows, index_type

# The most agents over all copies, and the most entries in their mean fields.
MAX_SEATS = 50_000_000
# By default an endless game is cut off once the discount has fallen to this.
LAST_WEIGHT = 0.01
_WIDTH, _BARS, _LINE = 640, 160, 24  # of the chart, in pixels


def observations(game: FiniteGame, states: np.ndarray, time: np.ndarray | int) -> Rows:
    """An agent sees its state and, under a horizon, the time: each as one-hot."""
    clock = game.num_states + np.minimum(time, game.policy_steps - 1)
    index = np.stack(np.broadcast_arrays(states, clock), axis=-1).ravel()
    narrow = index.astype(index_type(game.num_states + game.policy_steps))
    return Rows.in_order(np.full(states.shape, 2), narrow, np.ones(len(index), np.float32))


class FiniteGames(ArrayGame):
    repeatable = True
    states: np.ndarray

    def __init__(self, settings: Any, count: int) -> None:
        game: FiniteGame = settings.game
        if count * max(settings.agents, game.initial.size) > MAX_SEATS:
            raise InputError(
                f"{count:,} copies of {settings.agents:,} agents in {game.num_states:,} states are "
                f"too many: the limit is {MAX_SEATS:,} agents, and as many states, over all copies."
            )
        super().__init__(settings, count)
        self.max_steps, self.longest = self.max_steps or game.steps_until(LAST_WEIGHT), None
        self._game, self._types = game, np.array(self.spec.kind_of)
        self._counts = np.bincount(self._types)
        self._seats = [slice(seats[0], seats[-1] + 1) for seats in self.spec.teams.values()]
        self._first_states = _Sampler(game.initial)
        self._fixed_moves = {
            kind: _Sampler(game.transitions(kind, 0, game.initial))
            for kind in filter(game.has_fixed_transitions, range(len(self._seats)))
        }
        self._rngs = [np.random.default_rng(0)] * count

    def start(self, game: int, seed: int) -> None:
        self._rngs[game] = rng = np.random.default_rng(seed)
        self.states[game] = self._first_states.draw(self._types, rng.random(len(self._types)))

    def mean_field(self) -> Floats:
        """[games, K, S]: the part of each type's agents that is in each state."""
        shape = (self.count, *self._game.initial.shape)
        cells = (np.arange(shape[0])[:, None] * shape[1] + self._types) * shape[2] + self.states
        heads = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)
        return heads / self._counts[:, None]

    def advance(self, actions: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        game, rewards = self._game, np.zeros(actions.shape)
        luck = np.stack([rng.random(len(self._types)) for rng in self._rngs])
        situations = list(zip(self.age.tolist(), self.mean_field(), strict=True))
        for kind, seats in enumerate(self._seats):
            states = self.states[:, seats]
            rows = states * np.int64(game.num_actions[kind]) + actions[:, seats]
            if kind in self._fixed_moves:
                states[:] = self._fixed_moves[kind].draw(rows, luck[:, seats])
            # The rules are the user's functions of one mean field, so copies take turns.
            for copy in np.flatnonzero(moving).tolist():
                rewards[copy, seats] = game.rewards(kind, *situations[copy]).take(rows[copy])
                if kind not in self._fixed_moves:
                    moves = _Sampler(game.transitions(kind, *situations[copy]))
                    states[copy] = moves.draw(rows[copy], luck[copy, seats])
        return rewards, self.age + 1 >= (game.horizon or np.inf)

    def observe(self, wanted: np.ndarray) -> Rows:
        rows = observations(self._game, self.states, self.age[:, None])
        return Rows(rows.start, rows.length * wanted, rows.index, rows.value)

    def chart(self) -> Image.Image:
        """A bar for each state, in a chart for each kind. A full bar holds all of its agents."""
        kinds, kind_of = self.spec.kinds, self._types
        image = Image.new("RGB", (_WIDTH, (_LINE + _BARS) * len(kinds)), PAPER)
        draw, font = ImageDraw.Draw(image), ImageFont.load_default(15)
        for number, kind in enumerate(kinds):
            top, states = (_LINE + _BARS) * number, self.states[0, kind_of == number]
            draw.text((8, top + 4), f"{kind.name}: agents by state, step {self.age[0]}", INK, font)
            width, floor = _WIDTH / kind.signals, top + _LINE + _BARS - 1
            for state, count in zip(*np.unique(states, return_counts=True), strict=True):
                left, height = state * width, count / len(states) * (_BARS - 1)
                bar = (left, floor - height, left + 0.9 * width, floor)
                draw.rectangle(bar, PLAYERS[number % len(PLAYERS)])
        return image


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

    def draw(self, rows: np.ndarray, luck: Floats) -> np.ndarray:
        """A column for each of `rows`, picked by as many uniform numbers in [0, 1)."""
        first, end = self._starts[rows], self._starts[rows + 1]
        low, high = self._running_sum[first], self._running_sum[end]
        entries = self._running_sum.searchsorted(low + luck * (high - low), side="right") - 1
        return self._columns[np.minimum(entries, end - 1)]
