"""How far a policy is from equilibrium."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dmfg_rllib.equilibrium import flow, stationary
from dmfg_rllib.equilibrium.flow import Chooser, Values
from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.tables import Floats

PerType = ArrayLike | Mapping[str, ArrayLike]
"""An array for each type, by name. A game of one type also takes the bare array."""


class Assessment(NamedTuple):
    """A policy, judged against its mean field."""

    mean_field: Floats  # [T, K, S]
    values: list[Values]  # per type
    exploitability: float
    drift: Floats  # [K, S]: how the policy would move an endless game's mean field; else zero
    error: float  # the larger of the exploitability and the mass that drifts


def exploitability(game: FiniteGame, policy: PerType, start: PerType | None = None) -> float:
    """What one agent would gain by a best response while everyone else keeps to `policy`.

        sum over types k of share[k] * (max over pi' of J_k(pi', mu) - J_k(policy[k], mu))

    J is the expected return and mu is the flow that the policy makes, both from the
    distribution `start` [S], by default the game's initial one. Each policy is [T, S, A].
    """
    policies = [
        game.check_policy(kind, each, game.time_axis)
        for kind, each in enumerate(game.per_type(policy, "The policy"))
    ]
    steps = game.steps_until()
    game.check_size(steps)
    return assess_flow(
        game, _following(policies), starting_point(game, start), steps
    ).exploitability


def starting_point(game: FiniteGame, start: PerType | None) -> Floats:
    """[K, S]: the user's distributions, checked, or else the game's initial ones."""
    if start is None:
        return game.initial
    what = "The starting mean field"
    return game.distribution_per_type(game.per_type(start, what), what)


def assess(game: FiniteGame, policies: Sequence[Floats], estimate: Floats) -> Assessment:
    """Judge each type's policy [T, S, A].

    With a horizon, the policies fix the mean field. An endless game is judged against the
    stationary `estimate` [K, S], which at an equilibrium the policies leave unchanged.
    """
    if game.horizon is not None:
        return assess_flow(game, _following(policies), game.initial, game.horizon)
    values, drift = [], np.empty_like(estimate)
    for kind, policy in enumerate(policies):
        rules = game.rewards(kind, 0, estimate), game.transitions(kind, 0, estimate)
        valued, visits = stationary.value(policy[0], *rules, estimate[kind], game.discount)
        values.append(valued)
        drift[kind] = visits - estimate[kind]
    gain = _mean_gain(game, values)
    return Assessment(
        estimate[None], values, gain, drift, max(gain, float(np.abs(drift).sum(axis=-1).max()))
    )


def assess_flow(game: FiniteGame, choose: Chooser, start: Floats, steps: int) -> Assessment:
    """Judge the policy that `choose` gives step by step, against the flow that it makes."""
    mean_field, paths = flow.roll_out(game, choose, start, steps)
    values = [flow.value(path, start[kind], game.discount) for kind, path in enumerate(paths)]
    gain = _mean_gain(game, values)
    return Assessment(mean_field, values, gain, np.zeros(start.shape), gain)


def _following(policies: Sequence[Floats]) -> Chooser:
    return lambda time, kind, *_: policies[kind][time % len(policies[kind])]


def _mean_gain(game: FiniteGame, values: Sequence[Values]) -> float:
    return float(game.shares @ [each.gain for each in values])
