"""Who plays a game, and what they see and do. A run stores this, so loading needs no game."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from gymnasium import spaces
from pydantic import BeforeValidator

from dmfg_rllib.envs.spaces import describe, rebuild
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.settings_model import SettingsModel

# Neighbours are counted in 16 bits.
MAX_AGENTS = 65_535

AgentName = Annotated[str, BeforeValidator(str)]
Contest = Literal["teams", "seats", "score", "none"]


def check_agent_count(agents: int) -> None:
    if agents > MAX_AGENTS:
        raise InputError(
            f"This game would have {agents:,} agents, each with its own networks in memory. "
            f"The limit is {MAX_AGENTS:,}."
        )


def traits_of(
    who: object, observed: spaces.Space, actions: spaces.Space, states: int | None
) -> dict[str, Any]:
    """The fields of a `Kind`, but for the names."""
    if not isinstance(actions, spaces.Discrete):
        raise InputError(
            f"Agent '{who}' has the action space {actions}. Only Discrete actions are "
            "supported, not continuous or composite ones."
        )
    choices = {"actions": int(actions.n), "first_action": int(actions.start)}
    return {"observation": describe(observed), **choices, "states": states}


@dataclass(frozen=True)
class Agents:
    """`count` agents of one kind, called `name_0`, `name_1` and so on. See `Kind` for the rest."""

    name: str
    count: int
    observation_space: spaces.Box | spaces.Discrete
    action_space: spaces.Discrete
    states: int | None = None
    team: str | None = None
    type: str | None = None

    def kind(self) -> "Kind":
        if self.count < 1 or not isinstance(self.observation_space, spaces.Box | spaces.Discrete):
            raise InputError(f"'{self.name}' needs agents, and a Box or a Discrete to observe.")
        names = {"name": self.name, "team": self.team or self.name, "type": self.type or self.name}
        traits = traits_of(self.name, self.observation_space, self.action_space, self.states)
        return Kind(**names, **traits)


class Kind(SettingsModel):
    """Agents of one team and type. A mean field has one block for each kind."""

    name: str
    team: str
    type: str
    observation: dict[str, Any]
    actions: int
    first_action: int = 0
    states: int | None = None
    """If set, neighbours see which of this many states the agent is in, and not its action."""

    @cached_property
    def observation_space(self) -> spaces.Space:
        return rebuild(self.observation)

    @property
    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.actions, start=self.first_action)

    @cached_property
    def inputs(self) -> int:
        return int(spaces.flatdim(self.observation_space))

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.observation.get("shape") or [self.inputs])

    @property
    def signals(self) -> int:
        """How many different things the agent can show its neighbours."""
        return self.states or self.actions


class GameSpec(SettingsModel):
    """An agent's seat is its place in `agents`, and its column in every [games, agents] array."""

    agents: tuple[str, ...]
    kind_of: tuple[int, ...]
    kinds: tuple[Kind, ...]
    contest: Contest
    """How players meet: as two teams, sharing the seats of one game, each alone, or not at all."""
    masked: bool = False
    """Whether the game forbids some actions at some steps."""
    spatial: bool = False
    radius: float | None = None
    """The default neighbourhood. Without it, that is everyone."""

    @classmethod
    def of(cls, *groups: Agents, contest: Contest = "score", **options: Any) -> "GameSpec":
        """The groups take their seats in this order."""
        check_agent_count(sum(group.count for group in groups))
        if len({g.name for g in groups}) < len(groups) or len({not g.states for g in groups}) != 1:
            raise InputError("A game needs kinds with distinct names, and states for all or none.")
        return cls(
            agents=tuple(f"{group.name}_{n}" for group in groups for n in range(group.count)),
            kind_of=tuple(kind for kind, group in enumerate(groups) for _ in range(group.count)),
            kinds=tuple(group.kind() for group in groups),
            contest=contest,
            **options,
        )

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        if self.contest == "teams" and len(names := sorted(self.teams)) != 2:
            raise InputError(f"game.contest 'teams' needs two teams; this game has {names}.")

    @cached_property
    def teams(self) -> dict[str, list[int]]:
        """The seats of each team."""
        teams: dict[str, list[int]] = {}
        for seat, kind in enumerate(self.kind_of):
            teams.setdefault(self.kinds[kind].team, []).append(seat)
        return teams

    @cached_property
    def _seats(self) -> dict[str, int]:
        return {agent: seat for seat, agent in enumerate(self.agents)}

    def seat(self, agent: object) -> int:
        if str(agent) not in self._seats:
            raise unknown("agent", agent, self.agents)
        return self._seats[str(agent)]

    def kind(self, seat: int) -> Kind:
        return self.kinds[self.kind_of[seat]]

    def action_counts(self) -> np.ndarray:
        return np.array([kind.actions for kind in self.kinds])[list(self.kind_of)]

    def match_difference(self, other: "GameSpec") -> str | None:
        """Why the players of one game cannot play the other, or None if they can."""
        if len(self.agents) != len(other.agents):
            return f"{len(self.agents)} agents against {len(other.agents)}"
        for mine, theirs in zip(self.agents, other.agents, strict=True):
            if mine != theirs:
                return f"agent '{mine}' against '{theirs}'"
        for my_number, their_number in dict.fromkeys(zip(self.kind_of, other.kind_of, strict=True)):
            my_kind, their_kind = self.kinds[my_number], other.kinds[their_number]
            for trait in ("observation_space", "action_space", "states"):
                mine, theirs = getattr(my_kind, trait), getattr(their_kind, trait)
                if mine != theirs:
                    return f"the {trait} of {my_kind.name} is {mine} against {theirs}"
        return None

    def difference(self, other: "GameSpec") -> str | None:
        """The same for their networks, whose mean fields also need the same kinds."""
        if difference := self.match_difference(other):
            return difference
        for seat, agent in enumerate(self.agents):
            if self.kind_of[seat] != other.kind_of[seat]:
                mine, theirs = self.kind(seat).name, other.kind(seat).name
                return f"'{agent}' is of the kind {mine} against {theirs} (see game.kinds)"
        return None
