"""Algorithm 1 of the paper: apply the operator H until (Q, mean field) stops changing."""

from collections.abc import Iterator

import numpy as np

from dmfg_rllib.equilibrium.assessment import assess
from dmfg_rllib.equilibrium.flow import advance, back_up
from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.rows import best, greedy
from dmfg_rllib.equilibrium.solution import Iterate
from dmfg_rllib.equilibrium.tables import Floats

UNCHANGED = 1e-11  # a change this small, relative to the size of Q, counts as none


def apply_operator(
    game: FiniteGame, q: list[Floats], mean_field: Floats
) -> tuple[list[Floats], Floats]:
    """H, on each type's Q [T, S, A] and the mean field [T, K, S]. Both parts read the old pair.

        H1(Q, mu)(s, a) = r(s, a, mu) + discount * sum over s' of p(s' | s, a, mu) max Q(s', .)
        H2(Q, mu)(s')   = sum over s of p(s' | s, argmax Q(s, .), mu) mu(s)

    With a horizon, time is part of the state: s' lies at the next step, nothing follows the last
    one, and the mean field at time 0 is the initial distribution.
    """
    new_q = [np.empty_like(table) for table in q]
    new_mean_field = np.empty_like(mean_field)
    new_mean_field[0] = game.initial
    for time, now in enumerate(mean_field):
        after = time + 1 if game.horizon else 0
        for kind, table in enumerate(q):
            rewards = game.rewards(kind, time, now)
            if after == game.horizon:
                new_q[kind][time] = rewards
                continue
            moves = game.transitions(kind, time, now)
            new_q[kind][time] = back_up(rewards, moves, best(table[after]), game.discount)
            new_mean_field[after, kind] = advance(now[kind], greedy(table[time]), moves)
    # Rows that sum to 1 only within rounding would otherwise leak mass for ever.
    return new_q, new_mean_field / new_mean_field.sum(axis=-1, keepdims=True)


def iterates(game: FiniteGame, q: list[Floats], estimate: Floats) -> Iterator[Iterate]:
    """(Q, mu), H(Q, mu), H(H(Q, mu)) and so on, each with its greedy policy."""
    mean_field = np.tile(estimate, (game.policy_steps, 1, 1))
    while True:
        policies = [greedy(table) for table in q]
        yield Iterate(q, mean_field, policies, assess(game, policies, mean_field[0]))
        q, mean_field = apply_operator(game, q, mean_field)


class RepeatFinder:
    """Brent's cycle detection: keep one earlier iterate, and replace it at doubling intervals."""

    def __init__(self, first: Iterate) -> None:
        self._kept, self._age, self._lifetime = first, 0, 1

    def period(self, iterate: Iterate, residual: float) -> int | None:
        """The length of the cycle that `iterate` closes, if any. A fixed point has period 1."""
        if residual <= UNCHANGED * max(1, *(np.abs(table).max() for table in iterate.q)):
            return 1
        self._age += 1
        # Relative to the step, so that a dying oscillation is not taken for a cycle.
        if iterate.distance(self._kept) <= 1e-9 * residual:
            return self._age
        if self._age == self._lifetime:
            self._kept, self._age, self._lifetime = iterate, 0, 2 * self._lifetime
        return None
