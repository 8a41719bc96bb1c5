"""Any game as a standard PettingZoo parallel environment."""

import warnings
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from dmfg_rllib.envs.array_game import SEED_LIMIT, Step
from dmfg_rllib.envs.lookup import game_settings
from dmfg_rllib.envs.pictures import FRAMES_PER_SECOND, Painted
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.envs.spaces import MASK_KEY
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.settings_model import Code


def parallel_env(
    game: Code = "battle", *, render_mode: str | None = "rgb_array", **settings: Any
) -> "GameEnv":
    """A game by its name or its class, with the settings that are documented under `game.`."""
    return GameEnv(game_settings({"name": game, **settings}).settled(), render_mode)


class GameEnv(ParallelEnv):
    """One copy of the game that training uses. Infos give each agent's position, state or mask."""

    def __init__(self, settings: GameSettings, render_mode: str | None = "rgb_array") -> None:
        self.metadata: dict[str, Any] = {
            "name": settings.label,
            "render_modes": ["rgb_array"],
            "render_fps": FRAMES_PER_SECOND,
        }
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise unknown("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self._step: Step | None = None
        self._settings, self._games, self._spec = settings, settings.build(1), settings.spec
        self.possible_agents = list(self._spec.agents)
        self.agents: list[str] = []
        self._action_spaces = [self._spec.kind(n).action_space for n in range(self.max_num_agents)]
        self._first_actions = np.array([space.start for space in self._action_spaces])
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return self._spec.kind(self._spec.seat(agent)).observation_space

    def action_space(self, agent: str) -> spaces.Discrete:
        return self._action_spaces[self._spec.seat(agent)]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        game_seed = int(self._rng.integers(SEED_LIMIT)) if seed is None else seed % SEED_LIMIT
        step = self._games.begin([game_seed])
        return self._report(step, step.acting[0])

    def step(self, actions: dict[str, int]) -> tuple[dict, dict, dict, dict, dict]:
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise ValueError(f"No action was given for {', '.join(missing)}.")
        chosen = [actions.get(agent, 0) for agent in self.possible_agents]
        step = self._games.step(np.array([chosen]) - self._first_actions)
        acted = step.acted[0]
        observations, infos = self._report(step, acted)
        truncated = ~step.acting & ~step.terminated
        rewards, terminations, truncations = (
            dict(zip(observations, values[0, acted].tolist(), strict=True))
            for values in (step.rewards, step.terminated, truncated)
        )
        return observations, rewards, terminations, truncations, infos

    def render(self) -> np.ndarray | None:
        """The game as it stands: uint8 [height, width, 3]."""
        if self.render_mode is None:
            warnings.warn("render() needs render_mode='rgb_array'.", stacklevel=2)
            return None
        if self._step is None:
            raise RuntimeError("Call reset() before render().")
        if not isinstance(self._settings, Painted):
            raise InputError(f"The settings of {self._settings.label} have no painter().")
        teams = list(self._spec.teams)
        seating = np.array([teams.index(self._spec.kinds[n].team) for n in self._spec.kind_of])
        paint = self._settings.painter(self._games, teams, seating)
        return np.array(paint(self._step, np.zeros_like(seating)))  # nobody has chosen yet

    def close(self) -> None:
        self.agents, self._step = [], None
        self._games.close()

    def _report(self, step: Step, told: np.ndarray) -> tuple[dict, dict]:
        self._step = step
        self.agents = [self.possible_agents[seat] for seat in np.flatnonzero(step.acting[0])]
        observations, infos = {}, {}
        for seat in np.flatnonzero(told).tolist():
            agent = self.possible_agents[seat]
            observations[agent] = self._games.observation(step, 0, seat)
            infos[agent] = (
                {"position": step.positions[0, seat].tolist()} if self._spec.spatial else {}
            )
            if self._spec.kinds[0].states and self._games.states is not None:
                infos[agent]["state"] = int(self._games.states[0, seat])
            if step.forbidden is not None:
                allowed = ~step.forbidden[0, seat, : self._spec.kind(seat).actions]
                infos[agent][MASK_KEY] = allowed.astype(np.int8)
        return observations, infos
