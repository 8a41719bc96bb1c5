"""Follow a population through time, and value its choices against the mean field it makes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.rows import best, expected
from dmfg_rllib.equilibrium.tables import Floats, Kernel

Chooser = Callable[[int, int, Floats, Kernel], Floats]
"""`(time, type, rewards, transitions) -> policy [S, A]`, asked in order of time and then of type.
At the last step the transitions are None."""


class Path(NamedTuple):
    """What one type of agent does and faces at each time step."""

    policy: list[Floats]  # [S, A]
    rewards: list[Floats]  # [S, A]
    transitions: list[Kernel]  # none for the last step


class Values(NamedTuple):
    """One type's action values [T, S, A] against a given mean field."""

    q_policy: Floats  # if it goes on as its policy says
    q_best: Floats  # if it goes on with a best response
    gain: float  # what the best response adds to the expected return


def roll_out(
    game: FiniteGame, choose: Chooser, start: Floats, steps: int
) -> tuple[Floats, list[Path]]:
    """The mean field [T, K, S] and each type's path, from the distributions `start` [K, S].

    mu[t + 1](s') = sum over s, a of mu[t](s) pi[t](a | s) p(s' | s, a, mu[t])
    """
    mean_field = np.empty((steps, *start.shape))
    mean_field[0] = start
    paths = [Path([], [], []) for _ in game.type_names]
    for time in range(steps):
        now = mean_field[time]
        for kind, path in enumerate(paths):
            rewards = game.rewards(kind, time, now)
            transitions = game.transitions(kind, time, now) if time + 1 < steps else None
            policy = choose(time, kind, rewards, transitions)
            path.policy.append(policy)
            path.rewards.append(rewards)
            if transitions is not None:
                path.transitions.append(transitions)
                mean_field[time + 1, kind] = advance(now[kind], policy, transitions)
    return mean_field, paths


def advance(presence: Floats, policy: Floats, transitions: Kernel) -> Floats:
    """The distributions of states [..., S] one step on, under the policies [..., S, A]."""
    return (
        np.einsum("...s,...sa->...sa", presence, policy).reshape(*policy.shape[:-2], -1)
        @ transitions
    )


def back_up(rewards: Floats, transitions: Kernel, next_value: Floats, discount: float) -> Floats:
    """Q(s, a) = r(s, a) + discount * sum over s' of p(s' | s, a) V(s'), as [S, A]."""
    return rewards + (transitions @ (discount * next_value)).reshape(rewards.shape)


def value(path: Path, start: Floats, discount: float) -> Values:
    """Backward induction along a path, for agents that begin in the distribution `start` [S]."""
    q_policy = np.array(path.rewards)
    q_best = q_policy.copy()
    for time in reversed(range(len(q_best))):
        v_policy = expected(path.policy[time], q_policy[time])
        v_best = best(q_best[time])
        if time > 0:
            rewards, transitions = path.rewards[time - 1], path.transitions[time - 1]
            q_policy[time - 1] = back_up(rewards, transitions, v_policy, discount)
            q_best[time - 1] = back_up(rewards, transitions, v_best, discount)
    return Values(q_policy, q_best, max(float(start @ (v_best - v_policy)), 0.0))
