"""A user's PettingZoo parallel environment as a batch of games."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.games.batch import Games, Step
from dmfg_rllib.games.spaces import MASK_KEY, encode, has_mask
from dmfg_rllib.sparse import Rows

if TYPE_CHECKING:
    from dmfg_rllib.games.user_game import UserGameSettings


def is_position(value: Any) -> bool:
    array = np.asarray(value, dtype=object)
    return array.shape == (2,) and all(isinstance(n, Real) and math.isfinite(n) for n in array)


@contextmanager
def blaming(who: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, IndexError, TypeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"The game's observation or info for '{who}' is wrong: {reason}"
        ) from error


class UserGames(Games):
    repeatable = False

    def __init__(self, settings: "UserGameSettings", count: int) -> None:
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
        self._terminated = np.zeros(self.acting.shape, bool)
        self._latest: list[dict[Any, Any]] = [{} for _ in range(count)]

    @property
    def survivors(self) -> np.ndarray:
        """Where a game terminates everyone at once, it does not say who has died."""
        return self.living & ~self._terminated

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
            try:
                rewards[game] = [paid.get(agent, 0) for agent in self._ids]
            except (ValueError, TypeError):
                raise InputError(
                    f"Each reward must be one number, not as in {paid!r:.200}."
                ) from None
            ended = self._mask(agent for agent, flag in done.items() if flag)
            stopped = self._mask(agent for agent, flag in cut.items() if flag)
            self.acting[game] = self._mask(env.agents) & ~ended & ~stopped
            # Without a last observation there is nothing to bootstrap from.
            terminated[game] = acted & (ended | ~self._mask(self._latest[game]))
            # When all are terminated together the game is over; it is not that all have died.
            over = not (self.acting[game] | (acted & ~terminated[game])).any()
            self.living[game] = acted if over else self.acting[game] | (acted & ~terminated[game])
            self._read_extras(game, infos)
        self._terminated[moving] = terminated[moving]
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
                with blaming(agent):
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
            if not is_position(info["position"]):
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
                with blaming(kind.name):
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
