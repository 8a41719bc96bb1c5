"""The `scripted` player of the grid games. It uses only its local view.

It hits the weakest prey in reach; else takes the free move that ends nearest to visible prey;
else moves at random. Prey is the enemy, the food or the deer. Ties are broken at random.
"""

import numpy as np

from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.envs.grid.rules import GridRules
from dmfg_rllib.kernels.compiling import kernel

# What a channel of the view shows.
_NOTHING, _OBSTACLE, _PREY_HEALTH = 0, 1, 2


class Scripted:
    def __init__(self, settings: GridRules) -> None:
        troops, (channels, each) = settings.troops(), settings.channels()
        self._kind_of = np.array(settings.spec.kind_of)
        self._kinds = []
        for group, troop in enumerate(troops):
            if not troop.plays:
                continue
            width, _, depth = settings.view_shape(troop)
            meaning = np.full(depth, _NOTHING)
            meaning[0] = meaning[1:channels:each] = _OBSTACLE
            # A view lists the troops starting with its own.
            for place, other in enumerate(troops[group:] + troops[:group]):
                if other.name in troop.prey:
                    meaning[2 + each * place] = _PREY_HEALTH
            self._kinds.append((width, meaning, troop.moves, troop.attacks))

    def act(self, step: Step, seats: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        actions = np.zeros(seats.shape, np.int32)
        for kind, body in enumerate(self._kinds):
            chosen = seats & (self._kind_of == kind)
            rows = step.observations[chosen]
            luck = rng.random(len(rows.start))
            actions[chosen] = _choose(rows.start, rows.length, rows.index, rows.value, luck, *body)
        return actions


@kernel(nogil=True)
def _choose(
    start: np.ndarray,
    length: np.ndarray,
    index: np.ndarray,
    value: np.ndarray,
    luck: np.ndarray,
    width: int,
    meaning: np.ndarray,
    moves: np.ndarray,
    attacks: np.ndarray,
) -> np.ndarray:
    actions = np.empty(len(start), np.int32)
    centre = width // 2
    prey = np.empty((width * width, 2), np.int64)
    for row in range(len(start)):
        blocked, health, seen = np.zeros((width, width), np.bool_), np.zeros((width, width)), 0
        for entry in range(start[row], start[row] + length[row]):
            cell, channel = divmod(np.int64(index[entry]), len(meaning))
            y, x = divmod(cell, width)
            if meaning[channel] == _OBSTACLE and (x != centre or y != centre):
                blocked[y, x] = True
            elif meaning[channel] == _PREY_HEALTH:
                health[y, x] = value[entry]
                prey[seen, 0], prey[seen, 1] = x - centre, y - centre
                seen += 1

        # Any hit costs less than any move. With no prey in view, all moves cost the same.
        cost = np.full(len(moves) + len(attacks), np.inf)
        for move, (x, y) in enumerate(moves):
            if seen == 0:
                cost[move] = 0
            elif not blocked[centre + y, centre + x]:
                for prey_x, prey_y in prey[:seen]:
                    cost[move] = min(cost[move], (prey_x - x) ** 2 + (prey_y - y) ** 2)
        for attack, (x, y) in enumerate(attacks):
            if health[centre + y, centre + x] > 0:
                cost[len(moves) + attack] = health[centre + y, centre + x] - 2
        best = np.flatnonzero(cost == cost.min())
        actions[row] = best[int(luck[row] * len(best))]
    return actions
