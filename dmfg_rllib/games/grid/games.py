"""A batch of grid games, each on an engine of its own."""

import math

import numpy as np
from magent2 import gridworld

from dmfg_rllib.games.batch import Games
from dmfg_rllib.games.grid import engine
from dmfg_rllib.games.grid.rules import ID_BITS, GridSettings
from dmfg_rllib.randomness import draw_below
from dmfg_rllib.sparse import Rows, index_type


def _make_world(settings: GridSettings) -> gridworld.GridWorld:
    rules = gridworld.Config()
    size = {"map_width": settings.map_size, "map_height": settings.map_size}
    rules.set({**size, "minimap_mode": settings.minimap, "embedding_size": ID_BITS})
    groups = {}
    for troop in settings.troops():
        body = {"width": 1, "length": 1, "speed": troop.speed, **troop.traits}
        body["view_range"] = gridworld.CircleRange(troop.view)
        body["attack_range"] = gridworld.CircleRange(troop.reach)
        groups[troop.name] = rules.add_group(rules.register_agent_type(troop.name, body))
    settings.add_rewards(rules, groups)
    return gridworld.GridWorld(rules)


class GridGames(Games):
    """Beside the players' arrays, it keeps `alive` and `places` for all pieces, scenery too."""

    def __init__(self, settings: GridSettings, count: int) -> None:
        super().__init__(settings.spec, count, settings.max_steps)
        self.settings, self.troops = settings, settings.troops()
        self.worlds = [_make_world(settings) for _ in range(count)]
        self._engines = np.array([world.game.value for world in self.worlds], np.uintp)
        self.bounds = np.cumsum([0] + [troop.count for troop in self.troops])
        playing = [group for group, troop in enumerate(self.troops) if troop.plays]
        self.players = slice(self.bounds[playing[0]], self.bounds[playing[-1] + 1])
        sides = np.repeat([troop.side for troop in self.troops], np.diff(self.bounds))
        self._sides = [np.flatnonzero(sides == side) for side in np.unique(sides)]
        self._wandering = [
            (self.pieces(group), len(troop.moves))
            for group, troop in enumerate(self.troops)
            if troop.speed and not troop.plays
        ]

        self.alive = np.zeros((count, self.bounds[-1]), bool)
        self.places = np.zeros((*self.alive.shape, 2), np.float32)
        self.walls = [np.empty((0, 2), int)] * count
        self._listed = self.alive.copy()
        self.living, self.positions = self.alive[:, self.players], self.places[:, self.players]

        self._scratch = {group: self._make_scratch(group) for group in playing}
        widest = max(kind.inputs for kind in self.spec.kinds)
        self._index = np.empty(self.acting.size * widest, index_type(widest))
        self._value = np.empty(self.acting.size * widest, np.float32)

    def pieces(self, group: int) -> slice:
        return slice(self.bounds[group], self.bounds[group + 1])

    def _make_scratch(self, group: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        world, troop = self.worlds[0], self.troops[group]
        view = world.view_space[group]
        height, width, depth = self.settings.view_shape(troop)
        return (
            np.empty((troop.count, math.prod(view)), np.float32),
            np.empty((troop.count, *world.feature_space[group]), np.float32),
            np.empty((height * width if depth > view[2] else 0, depth), np.float32),
        )

    def _start(self, game: int, seed: int) -> None:
        world = self.worlds[game]
        self.walls[game], places = self.settings.layout(np.random.default_rng(seed))
        world.set_seed(seed)
        world.reset()
        world.add_walls("custom", pos=self.walls[game])
        for group, handle in enumerate(world.get_handles()):
            world.add_agents(handle, "custom", pos=places[self.pieces(group)])
        self.places[game] = places
        self.alive[game] = self._listed[game] = self.acting[game] = True

    def _advance(self, actions: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moves = np.zeros(self.alive.shape, np.int32)
        moves[:, self.players] = actions
        for pieces, choices in self._wandering:
            draws = self.age[:, None] * self.bounds[-1] + np.arange(pieces.start, pieces.stop)
            moves[:, pieces] = draw_below(choices, self.seeds[:, None], draws)
        rewards = np.zeros(self.alive.shape, np.float32)
        state = (self._listed, self.alive, self.places)
        engine.advance(self._engines, moving, self.age, self.bounds, moves, *state, rewards)
        # The engine's own verdict would end a game when one type of a side is gone.
        contested = np.all([self.alive[:, side].any(axis=1) for side in self._sides], axis=0)
        terminated = self.acting & ~(self.living & contested[:, None])
        self.acting &= ~terminated
        return rewards[:, self.players], terminated

    def _observe(self, wanted: np.ndarray) -> Rows:
        start, length = np.zeros((2, *wanted.shape), np.int64)
        used, first = 0, 0
        for group, scratch in self._scratch.items():
            seats = np.s_[:, first : first + self.troops[group].count]
            listed = self._listed[:, self.pieces(group)]
            rows = (start[seats], length[seats], self._index, self._value)
            used = engine.observe(
                self._engines, group, listed, wanted[seats], *scratch, *rows, used
            )
            first += self.troops[group].count
        return Rows(start, length, self._index[:used].copy(), self._value[:used].copy())

    def health(self, game: int) -> np.ndarray:
        """Every piece's share of its hit points, which the engine shows only in its own view."""
        health = np.zeros(self.bounds[-1])
        for group, handle in enumerate(self.worlds[game].get_handles()):
            listed = self._listed[game, self.pieces(group)]
            if listed.any():
                views, _ = self.worlds[game].get_observation(handle)
                centre = views.shape[1] // 2
                health[self.pieces(group)][listed] = views[:, centre, centre, 2]
        return health * self.alive[game]
