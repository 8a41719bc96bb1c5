"""The exploitability of N agents that each have their own policy."""

from collections.abc import Callable, Mapping
from operator import length_hint
from typing import Any

import numpy as np

from dmfg_rllib.equilibrium import flow
from dmfg_rllib.equilibrium.assessment import PerType, assess_flow
from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.tables import Axis, Floats, Kernel

PolicyRule = Callable[[int, Floats], PerType]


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
