"""A user's PettingZoo parallel environment as a batch of games."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from dmfg_rllib.envs.array_game import LONGEST_GAME, ArrayGame, Step
from dmfg_rllib.envs.copies import make_copies
from dmfg_rllib.envs.lives import Lives, Report
from dmfg_rllib.envs.observations import blaming, dense_rows
from dmfg_rllib.envs.replies import EVERYONE, Roster, active_agent, turn_keeper
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.envs.spaces import MASK_KEY, has_mask
from dmfg_rllib.kernels.sparse import Rows


def is_position(value: Any) -> bool:
    array = np.asarray(value, dtype=object)
    return array.shape == (2,) and all(isinstance(n, Real) and math.isfinite(n) for n in array)


def _own_limit(env: Any) -> int:
    """The step limit that the game declares, under PettingZoo's usual name or ours; or 0."""
    inner = getattr(env, "unwrapped", env)
    limits = [getattr(inner, name, None) for name in ("max_cycles", "max_steps")]
    return max((int(limit) for limit in limits if isinstance(limit, Integral)), default=0)


class UserGames(ArrayGame):
    truncated: np.ndarray

    def __init__(self, settings: GameSettings, count: int, make: Callable[[], Any]) -> None:
        spec, self._make = settings.spec, make
        self._envs = make_copies(make, count)
        super().__init__(settings, count := len(self._envs))
        if self.max_steps is None:
            self.longest = max(LONGEST_GAME, _own_limit(self._envs[0]))
        self.truncated = np.zeros(self.acting.shape, bool)
        self._roster, self._lives = Roster(settings.agent_ids()), Lives(*self.acting.shape)
        self._first_actions = np.array([kind.first_action for kind in spec.kinds])[self._kind_of]
        self._running = np.zeros(count, bool)
        self._turn_keepers: list[Any] = [None] * count
        # For each game: `env.agents`, the same as a mask, and each agent's latest observation.
        self._agents: list[list[Any]] = [[] for _ in range(count)]
        self._listed = np.zeros(self.acting.shape, bool)
        self._latest: list[dict[Any, Any]] = [{} for _ in range(count)]

    @property
    def running(self) -> np.ndarray:
        return self._running.copy()

    @property
    def survivors(self) -> np.ndarray:
        """Where a game terminates everyone at once, it does not say who has died."""
        return self._lives.survivors

    def begin(self, seeds: Sequence[int] | np.ndarray = ()) -> Step:
        self._running[:] = False
        return super().begin(seeds)

    def start(self, game: int, seed: int) -> None:
        self._envs = self._envs or [self._make() for _ in range(self.count)]
        env, report = self._envs[game], Report(*self.acting.shape)
        observations, infos = env.reset(seed=seed)
        self._latest[game], self._turn_keepers[game] = {}, turn_keeper(env)
        self._read(game, observations, infos, report)
        self._lives.start(game, report.listed[game])
        self.acting[game], self.living[game] = report.ready[game], report.listed[game]
        self._running[game] = True

    def advance(self, actions: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        roster, report = self._roster, Report(*actions.shape)
        rewards, actions = np.zeros(actions.shape, np.float32), actions + self._first_actions
        for game in np.flatnonzero(moving).tolist():
            # PettingZoo wants an action from all who are listed. Those with no say send the first.
            chosen = zip(roster.ids, actions[game].tolist(), strict=True)
            observations, paid, done, cut, infos = self._envs[game].step(
                dict(itertools.compress(chosen, self._listed[game].tolist()))
            )
            rewards[game] = roster.rewards(paid)
            if any(done.values()):
                report.terminated[game] = roster.flagged(done, "terminations")
            if any(cut.values()):
                report.truncated[game] = roster.flagged(cut, "truncations")
            if EVERYONE in done or EVERYONE in cut:
                self._read_verdict(game, done.get(EVERYONE), cut.get(EVERYONE), report)
            self._read(game, observations, infos, report)
            if not self._agents[game]:
                told = report.observed[game] | report.terminated[game] | report.truncated[game]
                # Those who leave must be said to be alive, or else they have simply ended.
                away = bool(done) or self._lives.is_on_break(game)
                report.on_break[game] = away and not told.any()
        at_limit = self.age + 1 >= (self.max_steps or np.inf)
        fate = self._lives.follow(report, self.acting, moving, at_limit)
        self._running, self.acting, self.truncated = fate.running, fate.acting, fate.truncated
        self.living[moving] = fate.living[moving]
        return rewards, report.terminated

    def _read_verdict(self, game: int, done: Any, cut: Any, report: Report) -> None:
        """RLlib's flags for the whole game. They reach every agent that has none of its own."""
        terminated, truncated = report.terminated[game], report.truncated[game]
        if cut:
            truncated |= ~terminated
        elif done:
            terminated |= ~truncated
        report.finished[game] = bool(done or cut)
        still_listed = len(self._envs[game].agents) > 0
        report.continues[game] = done is not None and still_listed and not truncated.any()

    def _read(self, game: int, observations: Any, infos: Any, report: Report) -> None:
        """Read who is in the game and who could act, after `reset` or `step`."""
        roster, agents = self._roster, list(self._envs[game].agents)
        if agents != self._agents[game]:
            self._agents[game], self._listed[game] = agents, roster.mask(agents)
        observations, infos = roster.observations(observations), roster.own(infos, "infos")
        self._latest[game].update(observations)
        report.listed[game] = report.ready[game] = self._listed[game]
        if len(observations) == len(roster.ids):
            report.observed[game] = True
        else:
            report.observed[game] = roster.mask(observations)
            report.ready[game] &= report.observed[game]
        if (active := active_agent(self._turn_keepers[game], agents, infos)) is not None:
            report.ready[game] &= roster.mask([active])
        if self.spec.masked or self.spec.spatial or self.states is not None:
            self._read_extras(game, observations, infos, report)
        elif any(infos.values()):
            for agent, info in infos.items():
                if info and MASK_KEY in info:
                    with blaming(agent):
                        self._read_mask(game, roster.seats[agent], None, info)

    def _read_extras(
        self, game: int, observations: Mapping[Any, Any], infos: Mapping[Any, Any], report: Report
    ) -> None:
        """Read action masks, positions and states."""
        ready, agent = report.ready[game].tolist(), None
        flagged = (report.terminated[game] | report.truncated[game]).tolist()
        try:
            for agent, observation in observations.items():
                seat, info = self._roster.seats[agent], infos.get(agent) or {}
                if not self._read_mask(game, seat, observation, info):
                    ready[seat] = report.ready[game, seat] = False
                self._read_place(game, seat, info, ready[seat] and not flagged[seat], ready[seat])
        except Exception:  # not a `with` for each agent, which is slow
            with blaming(agent):
                raise

    def _read_mask(self, game: int, seat: int, observation: Any, info: Mapping[str, Any]) -> bool:
        """Returns whether the agent has a move."""
        kind = self.spec.kind(seat)
        allowed = observation[MASK_KEY] if has_mask(kind.observation_space) else info.get(MASK_KEY)
        if self.forbidden is not None:
            forbidden = self.forbidden[game, seat, : kind.actions]
            forbidden[:] = allowed is not None and np.equal(allowed, 0)
            return allowed is None or not forbidden.all()
        if allowed is not None:
            raise ValueError("it has an action mask, but reset() gave none")
        return True

    def _read_place(
        self, game: int, seat: int, info: Mapping[str, Any], required: bool, ready: bool
    ) -> None:
        """Read its position and its state."""
        if self.spec.spatial and (required or "position" in info):
            if not is_position(info["position"]):
                raise ValueError("its position is not two finite numbers")
            self.positions[game, seat] = info["position"]
        if self.states is not None and (required or (ready and "state" in info)):
            if 0 <= info["state"] < self.spec.kind(seat).signals:
                self.states[game, seat] = info["state"]
            elif required:
                raise ValueError(f"its state {info['state']} is not below game.states")

    def observe(self, wanted: np.ndarray) -> Rows:
        def pick(kind: int, seats: np.ndarray) -> list[Any]:
            seen: list[Any] = []
            for latest, chosen in zip(self._latest, (wanted & seats).tolist(), strict=True):
                seen += map(latest.__getitem__, itertools.compress(self._roster.ids, chosen))
            return seen

        return dense_rows(self.spec, self._kind_of, wanted, pick)

    def observation(self, step: Step, game: int, seat: int) -> Any:
        return self._latest[game][self._roster.ids[seat]]

    def close(self) -> None:
        """The next game to start opens new copies."""
        while self._envs:
            self._envs.pop().close()
