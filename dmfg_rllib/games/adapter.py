"""A user's PettingZoo parallel environment as a batch of games."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from gymnasium import spaces
from pydantic import ConfigDict, Field

from dmfg_rllib.errors import InputError, TrainingError, unknown
from dmfg_rllib.games.batch import Games, GameSettings, Step
from dmfg_rllib.games.catalogue import settings_class
from dmfg_rllib.games.neighbourhood import AgentName
from dmfg_rllib.games.spaces import MASK_KEY, describe, encode, has_mask
from dmfg_rllib.games.spec import GameSpec, Kind, check_agent_count
from dmfg_rllib.section import AnyCase, Code, load_code
from dmfg_rllib.sparse import Rows
from dmfg_rllib.validation import validate


class UserGameSettings(GameSettings):
    """Any other key under `game.` is passed to the callable as a keyword argument."""

    model_config = ConfigDict(extra="allow")

    max_steps: int | None = Field(None, ge=1)
    """A step limit, on top of any that the game has itself."""
    kinds: dict[AgentName, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Kinds for some agents. The default is an agent's name without its number."""
    states: int | None = Field(None, ge=1, le=65_536)
    """If set, the mean field is over `infos[agent]["state"]`, a number below this, not actions."""
    contest: Annotated[Literal["teams", "seats", "score"] | None, AnyCase] = None
    """How `dmfg evaluate` compares players: `teams`, `seats` or `score`. The default is `teams`
    for two kinds with the same spaces, and otherwise `score`."""

    @property
    def code(self) -> Code:
        return self.name

    def settled(self) -> GameSettings:
        from dmfg_rllib.equilibrium.game import FiniteGame

        # In a finite game `agents` is our setting, and not an argument of the callable.
        arguments = {
            key: value for key, value in (self.model_extra or {}).items() if key != "agents"
        }
        try:
            is_finite = isinstance(self._call(arguments), FiniteGame)
        except InputError:
            if arguments == self.model_extra:
                raise
            is_finite = False
        if not is_finite:
            return self
        data = self.model_dump(exclude_unset=True) | {"name": "finite", "rules": self.name}
        return validate(settings_class("finite"), data, under="game")

    def _call(self, arguments: dict[str, Any]) -> Any:
        try:
            return load_code(self.name)(**arguments)
        except (TypeError, ValueError, AssertionError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"Cannot make the game with the settings {arguments}: {error}"
            ) from error

    def make_env(self) -> Any:
        env = self._call(self.model_extra or {})
        if hasattr(env, "agent_iter"):
            raise InputError("The game is turn-based (AEC). Use its parallel_env instead.")
        if not all(hasattr(env, name) for name in ("possible_agents", "reset", "step")):
            raise InputError(
                f"The game is a {type(env).__name__}, "
                "not a PettingZoo parallel environment with possible_agents."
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
            with _blaming(agent):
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
        shapes = {(kind.input_shape, kind.actions) for kind in kinds}
        contest = self.contest or ("teams" if len(teams) == 2 and len(shapes) == 1 else "score")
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
            spatial=all("position" in info for info in infos),
        )

    def _kind(self, agent: Any, observed: spaces.Space, actions: spaces.Space) -> dict[str, Any]:
        if not isinstance(actions, spaces.Discrete):
            raise InputError(
                f"Agent '{agent}' has the action space {actions}. Only Discrete actions are "
                "supported, not continuous or composite ones."
            )
        name = self.kinds.get(str(agent)) or re.sub(r"[\W_]*\d+$", "", str(agent)) or "agent"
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


@contextmanager
def _blaming(who: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, IndexError, TypeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"The game's observation or info for '{who}' is wrong: {reason}"
        ) from error


class UserGames(Games):
    repeatable = False

    def __init__(self, settings: UserGameSettings, count: int) -> None:
        super().__init__(settings.spec, count, settings.max_steps)
        self._envs = [settings.make_env() for _ in range(count)]
        if len({id(env) for env in self._envs}) < count:
            raise InputError("The game's callable must return a new environment on each call.")
        self._ids = settings.agent_ids()
        self._seats = {agent: seat for seat, agent in enumerate(self._ids)}
        self._kind_of = np.array(self.spec.kind_of)
        self._first_actions = np.array([kind.first_action for kind in self.spec.kinds])[
            self._kind_of
        ]
        self._latest: list[dict[Any, Any]] = [{} for _ in range(count)]

    def _mask(self, agents: Any) -> np.ndarray:
        mask = np.zeros(len(self._ids), bool)
        try:
            mask[[self._seats[agent] for agent in agents]] = True
        except KeyError as error:
            raise InputError(f"The game's agent {error} is not in possible_agents.") from None
        return mask

    def _start(self, game: int, seed: int) -> None:
        self._latest[game], infos = self._envs[game].reset(seed=seed)
        self.acting[game] = self.living[game] = self._mask(self._envs[game].agents)
        self._read_extras(game, infos)

    def _advance(self, actions: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards, terminated = np.zeros(actions.shape, np.float32), np.zeros(actions.shape, bool)
        actions = actions + self._first_actions
        for game in np.flatnonzero(moving).tolist():
            env, acted, chosen = self._envs[game], self.acting[game].copy(), actions[game].tolist()
            self._latest[game], paid, done, cut, infos = env.step(
                {self._ids[seat]: chosen[seat] for seat in np.flatnonzero(acted).tolist()}
            )
            rewards[game] = [paid.get(agent, 0) for agent in self._ids]
            ended = self._mask(agent for agent, flag in done.items() if flag)
            stopped = self._mask(agent for agent, flag in cut.items() if flag)
            self.acting[game] = self._mask(env.agents) & ~ended & ~stopped
            # Without a last observation there is nothing to bootstrap from.
            terminated[game] = acted & (ended | ~self._mask(self._latest[game]))
            # When all are terminated together the game is over; it is not that all have died.
            over = not (self.acting[game] | (acted & ~terminated[game])).any()
            self.living[game] = acted if over else self.acting[game] | (acted & ~terminated[game])
            self._read_extras(game, infos)
        for _, seat in np.argwhere(~np.isfinite(rewards)):
            raise TrainingError(
                f"The game paid '{self._ids[seat]}' a reward that is NaN or infinite."
            )
        return rewards, terminated

    def _read_extras(self, game: int, infos: dict[Any, dict[str, Any]]) -> None:
        """Read action masks, positions and states."""
        if not (self.spec.masked or any(infos.values()) or self.states is not None):
            return
        for agent, observation in self._latest[game].items():
            if agent in self._seats:
                with _blaming(agent):
                    self._read_agent(game, self._seats[agent], observation, infos.get(agent, {}))

    def _read_agent(self, game: int, seat: int, observation: Any, info: dict[str, Any]) -> None:
        kind, acting = self.spec.kind(seat), self.acting[game, seat]
        allowed = observation[MASK_KEY] if has_mask(kind.observation_space) else info.get(MASK_KEY)
        if self.forbidden is not None:
            if acting and allowed is not None and not np.any(allowed):
                raise ValueError("its action mask allows no action")
            self.forbidden[game, seat, : kind.actions] = allowed is not None and np.equal(
                allowed, 0
            )
        elif allowed is not None:
            raise ValueError("it has an action mask, but reset() gave none")
        if self.spec.spatial and (acting or "position" in info):
            if np.shape(info["position"]) != (2,) or not np.isfinite(info["position"]).all():
                raise ValueError("its position is not two finite numbers")
            self.positions[game, seat] = info["position"]
        if self.states is not None and acting:
            if not 0 <= info["state"] < kind.signals:
                raise ValueError(f"its state {info['state']} is not below game.states")
            self.states[game, seat] = info["state"]

    def _observe(self, wanted: np.ndarray) -> Rows:
        start, length = np.zeros((2, *wanted.shape), np.int64)
        parts: list[Rows] = []
        for number, kind in enumerate(self.spec.kinds):
            games, seats = np.nonzero(wanted & (self._kind_of == number))
            dense = np.zeros((0, kind.inputs), np.float32)
            if len(games):
                with _blaming(kind.name):
                    places = zip(games.tolist(), seats.tolist(), strict=True)
                    seen = [self._latest[game][self._ids[seat]] for game, seat in places]
                    dense = encode(kind.observation_space, seen)
                if not np.isfinite(dense).all():
                    raise TrainingError(f"An observation of '{kind.name}' is NaN or infinite.")
            rows = Rows.from_dense(dense)
            start[games, seats] = rows.start + sum(len(part.index) for part in parts)
            length[games, seats] = rows.length
            parts.append(rows)
        index = np.concatenate([part.index for part in parts])
        return Rows(start, length, index, np.concatenate([part.value for part in parts]))

    def observation(self, step: Step, game: int, seat: int) -> Any:
        return self._latest[game][self._ids[seat]]

    def close(self) -> None:
        for env in self._envs:
            env.close()
