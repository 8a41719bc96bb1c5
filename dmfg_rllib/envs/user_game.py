"""The settings of a user's PettingZoo game, and its spec, read from one copy of it."""

import json
from contextlib import closing
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from dmfg_rllib.envs.adapter import UserGames, is_position
from dmfg_rllib.envs.arguments import OpenSettings
from dmfg_rllib.envs.array_game import ArrayGame
from dmfg_rllib.envs.kinds import kind_names
from dmfg_rllib.envs.observations import blaming
from dmfg_rllib.envs.replies import Roster
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.envs.spaces import MASK_KEY, encode, has_mask
from dmfg_rllib.envs.spec import AgentName, GameSpec, Kind, check_agent_count, traits_of
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.settings_model import AnyCase, load_code


def _possible_agents(env: Any) -> list[Any]:
    """Empty for a game that has not said yet."""
    agents = getattr(env, "possible_agents", None)
    return [] if agents is None else list(agents)


def _not_parallel(env: Any) -> InputError:
    return InputError(
        f"The game is a {type(env).__name__}, not a PettingZoo parallel environment "
        "with agents and action_space(agent)."
    )


class UserGameSettings(OpenSettings):
    """Any other key under `game.` is passed to the callable as a keyword argument."""

    agents_wait: ClassVar[bool] = True
    _one_copy: bool = False

    max_steps: int | None = Field(None, ge=1)
    """A step limit, on top of the game's own. A callable with this parameter gets it too."""
    kinds: dict[AgentName, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Kinds for some agents. The default is an agent's name without its number or, for names
    that are not numbered, one kind for each pair of spaces."""
    states: int | None = Field(None, ge=1, le=65_536)
    """If set, the mean field is over `infos[agent]["state"]`, a number below this, not actions."""
    contest: Annotated[Literal["teams", "seats", "score"] | None, AnyCase] = None
    """How `dmfg evaluate` compares players: `teams`, `seats` or `score`. The default is `teams`
    if the kinds are red and blue, and otherwise `score`."""

    def as_stored(self, spec: GameSpec) -> GameSettings:
        teams = {agent: spec.kind(seat).team for seat, agent in enumerate(spec.agents)}
        traits = [kind.model_dump(exclude={"name", "team", "type"}) for kind in spec.kinds]
        keys = {agent: json.dumps(traits[n]) for agent, n in zip(teams, spec.kind_of, strict=True)}
        if kind_names(keys, self.kinds, self.contest) == teams:
            return self
        return self.model_copy(update={"kinds": teams})

    def for_matches(self, games_at_once: int) -> GameSettings:
        # Copies of a simulator may share its state without any error, so take the run's word.
        game = self.model_copy()
        game._one_copy = games_at_once == 1
        return game

    def make_env(self) -> Any:
        env = self.call(load_code(self.name))
        if hasattr(env, "agent_iter"):
            raise InputError(
                "The game is turn-based (AEC). Use its parallel_env, or wrap it in PettingZoo's "
                "turn_based_aec_to_parallel."
            )
        if not all(callable(getattr(env, name, None)) for name in ("step", "action_space")):
            raise _not_parallel(env)
        return env

    @cached_property
    def _probe(self) -> tuple[GameSpec, int, list[Any]]:
        with closing(self.make_env()) as env:
            # Before `reset` too, which for too many agents could take all the memory.
            check_agent_count(len(_possible_agents(env)))
            if not isinstance(first := env.reset(seed=0), tuple):
                raise InputError("The game's reset() must return (observations, infos).")
            if not hasattr(env, "agents"):
                raise _not_parallel(env)
            roster = Roster(_possible_agents(env) or env.agents)
            check_agent_count(len(roster.ids))
            observations, infos = roster.observations(first[0]), roster.own(first[1], "infos")
            listed = [roster.ids[seat] for seat in np.flatnonzero(roster.mask(env.agents))]
            present = [agent for agent in listed if agent in observations]
            if listed and not present:
                raise InputError(f"The game's reset() gave no observation for '{listed[0]}'.")
            spec = self._read_spec(env, roster.ids, [infos.get(agent) or {} for agent in present])
            entries = 1
            for agent in present:
                space = spec.kind(spec.seat(agent)).observation_space
                with blaming(agent):
                    seen = encode(space, [observations[agent]])
                entries = max(entries, int(np.count_nonzero(seen)))
        return spec, entries, roster.ids

    def make_spec(self) -> GameSpec:
        return self._probe[0]

    def typical_entries(self) -> int:
        return self._probe[1]

    def agent_ids(self) -> list[Any]:
        return self._probe[2]

    def _read_spec(self, env: Any, ids: list[Any], infos: list[dict[str, Any]]) -> GameSpec:
        agents = [str(agent) for agent in ids]
        if not infos or len(set(agents)) < len(agents):
            raise InputError("The game needs agents with distinct names, and one at the start.")
        for agent in self.kinds.keys() - set(agents):
            raise unknown("agent in game.kinds", agent, agents)
        pairs = ((agent, env.observation_space(agent), env.action_space(agent)) for agent in ids)
        traits = {str(each[0]): json.dumps(traits_of(*each, self.states)) for each in pairs}
        names = kind_names(traits, self.kinds, self.contest)
        numbers: dict[tuple[str, str], int] = {}
        kind_of = [numbers.setdefault((names[a], traits[a]), len(numbers)) for a in agents]
        kinds: list[Kind] = []
        for team, own in numbers:
            # Agents of one name but different spaces are kinds of their own.
            twins = sum(other.team == team for other in kinds)
            name = team + (f"-{twins + 1}" if twins else "")
            kinds.append(Kind(name=name, team=team, type=team, **json.loads(own)))

        are_rivals = {kind.team for kind in kinds} == {"red", "blue"}
        return GameSpec(
            agents=tuple(agents),
            kind_of=tuple(kind_of),
            kinds=tuple(kinds),
            contest=self.contest or ("teams" if are_rivals else "score"),
            masked=any(has_mask(kind.observation_space) for kind in kinds)
            or any(MASK_KEY in info for info in infos),
            spatial=all(is_position(info.get("position")) for info in infos),
        )

    def build(self, count: int) -> ArrayGame:
        return UserGames(self, 1 if self._one_copy else count, self.make_env)

    def defaults(self, algo: str) -> dict[str, Any]:
        # These games step one by one in Python, so more at once would only delay the first result.
        return {"games_at_once": 8}
