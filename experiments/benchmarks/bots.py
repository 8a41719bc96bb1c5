"""Four styles of Battle bot that no run trains or is tuned against.

    dmfg evaluate RUN bots:rusher bots:guard bots:skirmisher bots:pack

Each sees only its own view, and hits the weakest enemy in reach unless it has a reason to flee.
"""

import numpy as np

from dmfg_rllib.envs.grid.battle import BattleSettings
from dmfg_rllib.kernels.compiling import kernel

_SOLDIER = BattleSettings(name="battle").troops()[0]
MOVES, ATTACKS = _SOLDIER.moves, _SOLDIER.attacks
CENTRE, WALL, FRIEND, FRIEND_HEALTH, ENEMY, ENEMY_HEALTH = 6, 0, 1, 2, 3, 4
RUSHER, GUARD, SKIRMISHER, PACK = range(4)

_luck = np.random.default_rng(0)


def rusher(agent, view):
    """Marches on the enemy's side at once, and runs down the weakest enemy nearby."""
    return _act(RUSHER, agent, view)


def guard(agent, view):
    """Keeps its place in the formation, and engages only those who come within three cells."""
    return _act(GUARD, agent, view)


def skirmisher(agent, view):
    """Attacks from cells that few enemies can hit, and withdraws to heal when it is hurt."""
    return _act(SKIRMISHER, agent, view)


def pack(agent, view):
    """Advances with its friends, and gives ground wherever it is outnumbered."""
    return _act(PACK, agent, view)


def _act(style, agent, view):
    forward = 1 if agent.startswith("red") else -1
    return _choose(style, view, forward, _luck.random(len(MOVES)))


@kernel()
def _choose(style, view, forward, luck):
    friends, enemies = _offsets(view[:, :, FRIEND]), _offsets(view[:, :, ENEMY])
    fleeing = style == SKIRMISHER and view[CENTRE, CENTRE, FRIEND_HEALTH] <= 0.45
    health = np.array([view[CENTRE + y, CENTRE + x, ENEMY_HEALTH] for x, y in ATTACKS])
    if health.any() and not fleeing:
        return len(MOVES) + np.where(health > 0, health, np.inf).argmin()

    cost = 0.1 * luck  # breaks ties
    for move, (x, y) in enumerate(MOVES):
        cell = view[CENTRE + y, CENTRE + x]
        if (x or y) and cell[WALL] + cell[FRIEND] + cell[ENEMY]:
            cost[move] = np.inf
        elif len(enemies):
            cost[move] += _in_sight(style, view, friends, enemies, fleeing, x, y)
        elif style == GUARD:
            cost[move] += abs(x) + abs(y)
        else:
            # Near the far wall there is nobody left ahead, so it searches at random.
            marching = not view[CENTRE, CENTRE + 6 * forward, WALL] and luck[0] < 0.7
            cost[move] -= marching * forward * x
            if style == PACK:
                cost[move] += 0.5 * _distances(friends, x, y).mean()
    return cost.argmin()


@kernel()
def _in_sight(style, view, friends, enemies, fleeing, x, y):
    """The cost of a move to (x, y), with enemies in view."""
    distances = _distances(enemies, x, y)
    if style == RUSHER:
        health = np.array([view[CENTRE + v, CENTRE + u, ENEMY_HEALTH] for u, v in enemies])
        return (distances + 3 * health).min()
    if style == GUARD:
        return distances.min() if _distances(enemies, 0, 0).min() <= 3 else abs(x) + abs(y)
    if style == SKIRMISHER:
        exposure = max((distances < 1.5).sum() - 1, 0)
        return -distances.min() if fleeing else distances.min() + 1.5 * exposure
    direction = 1 if len(friends) >= len(enemies) else -1
    return direction * distances.min() + 0.3 * _distances(friends, x, y).mean()


@kernel()
def _offsets(present):
    y, x = np.nonzero(present)
    return np.column_stack((x, y)) - CENTRE


@kernel()
def _distances(offsets, x, y):
    return np.sqrt((offsets[:, 0] - x) ** 2 + (offsets[:, 1] - y) ** 2)
