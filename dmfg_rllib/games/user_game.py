"""The settings of a user's PettingZoo game, and its spec, read from one copy of it."""

import inspect
import re
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from gymnasium import spaces
from pydantic import Field

from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.games.adapter import UserGames, blaming, is_position
from dmfg_rllib.games.arguments import OpenSettings
from dmfg_rllib.games.batch import Games
from dmfg_rllib.games.catalogue import settings_class
from dmfg_rllib.games.neighbourhood import AgentName
from dmfg_rllib.games.settings import GameSettings
from dmfg_rllib.games.spaces import MASK_KEY, describe, encode, has_mask
from dmfg_rllib.games.spec import GameSpec, Kind, check_agent_count
from dmfg_rllib.section import AnyCase, Code, load_code
from dmfg_rllib.validation import validate


class UserGameSettings(OpenSettings):
    """Any other key under `game.` is passed to the callable as a keyword argument."""

    max_steps: int | None = Field(None, ge=1)
    """A step limit, on top of the game's own. A callable with this parameter gets it too."""
    kinds: dict[AgentName, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Kinds for some agents. The default is an agent's name without its number."""
    states: int | None = Field(None, ge=1, le=65_536)
    """If set, the mean field is over `infos[agent]["state"]`, a number below this, not actions."""
    contest: Annotated[Literal["teams", "seats", "score"] | None, AnyCase] = None
    """How `dmfg evaluate` compares players: `teams`, `seats` or `score`. The default is `teams`
    if the kinds are red and blue, and otherwise `score`."""

    @property
    def code(self) -> Code:
        return self.name

    def settled(self) -> GameSettings:
        # In a finite game `agents` is our setting, and not an argument of the callable.
        arguments = {key: value for key, value in self.arguments.items() if key != "agents"}
        try:
            is_finite = getattr(type(self._call(arguments)), "trained_as", None) == "finite"
        except InputError:
            if arguments == self.arguments:
                raise
            is_finite = False
        if not is_finite:
            return self
        data = self.model_dump(exclude_unset=True) | {"name": "finite", "rules": self.name}
        return validate(settings_class("finite"), data, under="game")

    def _call(self, arguments: dict[str, Any]) -> Any:
        make = load_code(self.name)
        try:
            if self.max_steps and "max_steps" in inspect.signature(make).parameters:
                arguments = arguments | {"max_steps": self.max_steps}
            return make(**arguments)
        except (TypeError, ValueError, AssertionError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"Cannot make the game with the settings {arguments}: {error}"
            ) from error

    def make_env(self) -> Any:
        env = self._call(self.arguments)
        if hasattr(env, "agent_iter"):
            raise InputError("The game is turn-based (AEC). Use its parallel_env instead.")
        if not all(hasattr(env, name) for name in ("possible_agents", "step")) or not callable(
            getattr(env, "action_space", None)
        ):
            raise InputError(
                f"The game is a {type(env).__name__}, not a PettingZoo parallel environment "
                "with possible_agents and action_space(agent)."
            )
        return env

    @cached_property
    def _probe(self) -> tuple[GameSpec, int, list[Any]]:
        env = self.make_env()
        check_agent_count(len(env.possible_agents))
        if not isinstance(first := env.reset(seed=0), tuple):
            raise InputError("The game's reset() must return (observations, infos).")
        observations, infos = first
        spec = self._read_spec(env, [infos.get(agent, {}) for agent in env.agents])
        entries = 1
        for agent in env.agents:
            with blaming(agent):
                space = spec.kind(spec.seat(agent)).observation_space
                entries = max(entries, int(np.count_nonzero(encode(space, [observations[agent]]))))
        env.close()
        return spec, entries, list(env.possible_agents)

    @property
    def spec(self) -> GameSpec:
        return self._probe[0]

    def typical_entries(self) -> int:
        return self._probe[1]

    def agent_ids(self) -> list[Any]:
        return self._probe[2]

    def _read_spec(self, env: Any, infos: list[dict[str, Any]]) -> GameSpec:
        agents = [str(agent) for agent in env.possible_agents]
        if not infos or len(set(agents)) < len(agents):
            raise InputError("The game needs agents with distinct names, and one at the start.")
        for agent in self.kinds.keys() - set(agents):
            raise unknown("agent in game.kinds", agent, agents)
        kinds: list[Kind] = []
        kind_of = []
        for agent in env.possible_agents:
            kind = self._kind(agent, env.observation_space(agent), env.action_space(agent))
            same = [
                n for n, other in enumerate(kinds) if other.model_dump(exclude={"name"}) == kind
            ]
            if not same:
                # Agents of one name but different spaces are kinds of their own.
                twins = sum(other.team == kind["team"] for other in kinds)
                kinds.append(Kind(name=kind["team"] + (f"-{twins + 1}" if twins else ""), **kind))
            kind_of.append(same[0] if same else len(kinds) - 1)

        teams = {kind.team for kind in kinds}
        contest = self.contest or ("teams" if teams == {"red", "blue"} else "score")
        if contest == "teams" and len(teams) != 2:
            raise InputError(
                f"game.contest 'teams' needs two teams; this game has {sorted(teams)}."
            )
        return GameSpec(
            agents=tuple(agents),
            kind_of=tuple(kind_of),
            kinds=tuple(kinds),
            contest=contest,
            masked=any(has_mask(kind.observation_space) for kind in kinds)
            or any(MASK_KEY in info for info in infos),
            spatial=all(is_position(info.get("position")) for info in infos),
        )

    def _kind(self, agent: Any, observed: spaces.Space, actions: spaces.Space) -> dict[str, Any]:
        if not isinstance(actions, spaces.Discrete):
            raise InputError(
                f"Agent '{agent}' has the action space {actions}. Only Discrete actions are "
                "supported, not continuous or composite ones."
            )
        name = self.kinds.get(str(agent)) or re.sub(r"[\W\d_]+$", "", str(agent)) or "agent"
        return {
            "team": name,
            "type": name,
            "observation": describe(observed),
            "actions": int(actions.n),
            "first_action": int(actions.start),
            "states": self.states,
        }

    def build(self, count: int) -> Games:
        return UserGames(self, count)

    def defaults(self, algo: str) -> dict[str, Any]:
        # These games step one by one in Python, so more at once would only delay the first result.
        return {"games_at_once": 8}

    def default_length(self) -> dict[str, Any]:
        return {"minutes": 2.0}  # a game may last one step or a million
