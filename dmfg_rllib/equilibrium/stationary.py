"""Value a stationary policy of an endless game against a mean field that stays as it is."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dmfg_rllib.equilibrium.flow import Values, back_up
from dmfg_rllib.equilibrium.rows import best, expected, greedy
from dmfg_rllib.equilibrium.tables import Floats, Kernel

Solver = Callable[[Floats], Floats]


def value(
    policy: Floats, rewards: Floats, transitions: Kernel, presence: Floats, discount: float
) -> tuple[Values, Floats]:
    """The values of `policy` [S, A] for agents spread as `presence` [S], and where they go.

    With P the transitions between states under the policy, these are

        V = (I - discount P)^-1 r    and    visits = (1 - discount) presence (I - discount P)^-1.

    The visits equal `presence` exactly when the policy leaves that distribution unchanged.
    """
    from_left, from_right = _resolvent(policy, transitions, discount)
    v_policy = from_right(expected(policy, rewards))
    q_policy = back_up(rewards, transitions, v_policy, discount)
    q_best = _policy_iteration(q_policy, rewards, transitions, discount)
    gain = max(float(presence @ (best(q_best) - v_policy)), 0.0)
    return Values(q_policy[None], q_best[None], gain), (1 - discount) * from_left(presence)


def _policy_iteration(q: Floats, rewards: Floats, transitions: Kernel, discount: float) -> Floats:
    """The optimal Q [S, A], improved from `q` until nothing beyond rounding is left to gain."""
    while True:
        policy = greedy(q)
        v = _resolvent(policy, transitions, discount)[1](expected(policy, rewards))
        q = back_up(rewards, transitions, v, discount)
        rounding = 1e-14 * np.abs(v).max() / (1 - discount)
        if (best(q) - expected(policy, q)).max() <= rounding:
            return q


def _resolvent(policy: Floats, transitions: Kernel, discount: float) -> tuple[Solver, Solver]:
    """x -> x M and x -> M x, where M = (I - discount P)^-1."""
    states, actions = policy.shape
    if not sparse.issparse(transitions):
        moves = np.einsum("sa,san->sn", policy, transitions.reshape(states, actions, states))
        system = np.eye(states) - discount * moves
        return lambda x: np.linalg.solve(system.T, x), lambda x: np.linalg.solve(system, x)
    columns = np.arange(policy.size + 1)
    choices = sparse.csr_array((policy.ravel(), columns[:-1], columns[::actions]))
    factors = splu((sparse.eye_array(states) - discount * (choices @ transitions)).tocsc())
    return lambda x: factors.solve(x, trans="T"), factors.solve
