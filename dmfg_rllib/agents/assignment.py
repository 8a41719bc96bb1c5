"""Which policy each agent follows, and which policies are stacked together."""

import math
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from pydantic import Field

from dmfg_rllib.agents.policy_spec import PolicySpec
from dmfg_rllib.algorithms.catalogue import Algo, LearningSettings
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.mean_field.neighbourhood import Layout
from dmfg_rllib.settings_model import SettingsModel
from dmfg_rllib.validation import validate

# Larger stacks would gain little, and an update's tensors would no longer fit in the cache.
MAX_STACK = 64


class AgentSettings(SettingsModel):
    """Settings for the agents that a key under `agents.` selects. Later keys override earlier."""

    algo: Algo | None = None
    """Their algorithm, in place of the run's."""
    learning: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Any of the `learning.` settings, in place of the run's."""
    policy: str | None = Field(None, pattern=r"^[^/\\]+$")
    """A policy ID. Agents with the same one share weights. The default is the agent's own name."""
    frozen: bool | None = None
    """They play, but do not learn."""
    weights_from: str | None = None
    """A run whose weights they start with: those that the same agents had there."""


class PolicySettings(SettingsModel):
    agents: tuple[str, ...]
    algo: Algo
    learning: LearningSettings
    frozen: bool = False
    weights_from: str | None = None


@dataclass(frozen=True)
class Group:
    """Policies with one spec, for agents of the same kinds. They form one stack."""

    spec: PolicySpec
    policies: tuple[str, ...]
    seats: np.ndarray  # [policies, agents that share each]
    frozen: bool
    borrowed: bool = False  # then the weights keep the units that they were trained in
    _places: dict[tuple[int, int], np.ndarray] = field(default_factory=dict, init=False)

    def places(self, games: int, agents: int) -> np.ndarray:
        """Flat [games, agents] indices, as [policies, samples]: agent by agent, then by game."""
        if (games, agents) not in self._places:
            places = self.seats[:, :, None] + agents * np.arange(games)
            self._places[games, agents] = places.reshape(len(self.policies), -1)
        return self._places[games, agents]


def select(spec: GameSpec, selector: str) -> list[int]:
    """The seats of an agent, a kind, a team or a type, or of those that a pattern matches."""
    if selector in spec.agents:
        return [spec.seat(selector)]
    labels = [(kind.name, kind.team, kind.type) for kind in spec.kinds]
    seats = [
        seat
        for seat, agent in enumerate(spec.agents)
        if selector in labels[spec.kind_of[seat]] or fnmatchcase(agent, selector)
    ]
    if not seats:
        names = dict.fromkeys([*(label for kind in labels for label in kind), *spec.agents])
        raise unknown("team, type or agent", selector, names)
    return seats


def assign_policies(
    spec: GameSpec, algo: Algo, learning: LearningSettings, overrides: dict[str, AgentSettings]
) -> dict[str, PolicySettings]:
    """Every policy by ID, in the order of its first agent."""
    chosen = [{"policy": agent, "algo": algo, "learning": learning} for agent in spec.agents]
    for selector, override in overrides.items():
        changes = {key: value for key, value in override if value is not None}
        merged: dict[Any, LearningSettings] = {}
        for seat in select(spec, selector):
            base: Any = chosen[seat]["learning"]
            if base not in merged:
                data = dict(base) | override.learning
                merged[base] = validate(LearningSettings, data, f"agents.{selector}.learning")
            chosen[seat] |= changes | {"learning": merged[base]}

    sharing: dict[Any, list[int]] = {}
    for seat, choice in enumerate(chosen):
        sharing.setdefault(choice.pop("policy"), []).append(seat)
    policies = {}
    for policy, seats in sharing.items():
        agents = tuple(spec.agents[seat] for seat in seats)
        policies[policy] = PolicySettings.model_validate({"agents": agents, **chosen[seats[0]]})
        for seat in seats[1:]:
            if {"frozen": False} | chosen[seat] != {"frozen": False} | chosen[seats[0]]:
                raise InputError(
                    f"'{agents[0]}' and '{spec.agents[seat]}' share the policy '{policy}', "
                    "but their settings differ."
                )
    return policies


def policy_by_agent(policies: dict[str, PolicySettings]) -> dict[str, str]:
    return {agent: policy for policy, plan in policies.items() for agent in plan.agents}


def policy_spec_of(spec: GameSpec, layout: Layout, plan: PolicySettings) -> PolicySpec:
    kinds = sorted({spec.kind_of[spec.seat(agent)] for agent in plan.agents})
    first = spec.kinds[kinds[0]]
    for number in kinds[1:]:
        other = spec.kinds[number]
        same_spaces = (other.observation, other.action_space) == (
            first.observation,
            first.action_space,
        )
        if not same_spaces or layout.blocks(number) != layout.blocks(kinds[0]):
            raise InputError(
                f"{first.name} and {other.name} agents cannot share a policy: "
                "their observations, actions or mean fields differ."
            )
    return PolicySpec(plan.algo, plan.learning, first, layout.blocks(kinds[0]))


def group_policies(
    spec: GameSpec, pooled: bool, policies: dict[str, PolicySettings], shards: int = 0
) -> list[Group]:
    """Stack like policies, in stacks small enough that every shard can have some of each."""
    layout = Layout(spec, pooled)
    alike: dict[tuple, dict[str, list[int]]] = {}
    for policy, plan in policies.items():
        seats = [spec.seat(agent) for agent in plan.agents]
        kinds = tuple(spec.kind_of[seat] for seat in seats)
        key = (kinds, plan.algo, plan.learning, plan.frozen, bool(plan.weights_from))
        alike.setdefault(key, {})[policy] = seats
    most = min(MAX_STACK, math.ceil(len(policies) / max(shards, 1)))
    groups = []
    for members in alike.values():
        names = list(members)
        plan = policies[names[0]]
        policy_spec = policy_spec_of(spec, layout, plan)
        for part in np.array_split(np.arange(len(names)), math.ceil(len(names) / most)):
            stacked = tuple(names[at] for at in part)
            seat_table = np.array([members[name] for name in stacked])
            groups.append(
                Group(policy_spec, stacked, seat_table, plan.frozen, bool(plan.weights_from))
            )
    return groups
