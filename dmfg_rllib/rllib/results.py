"""An iteration's results, by team. Per-agent values stay arrays, which become histograms."""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from dmfg_rllib.agents.forecast import GUESSES
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.rollout import Round
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.runs.manifest import Progress


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else float("nan")


def game_results(
    spec: GameSpec, rewards: np.ndarray, survival: np.ndarray, length: float
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """RLlib's usual keys and each team's results, from means over games [agents]."""
    teams = {
        team: {
            "reward": float(rewards[seats].mean()),
            "reward_by_agent": rewards[seats],
            "survivors": float(survival[seats].sum()),
        }
        for team, seats in spec.teams.items()
    }
    return {"episode_return_mean": float(rewards.sum()), "episode_len_mean": length}, teams


class IterationMetrics:
    """Games are averaged over about the last `window`; the rest is the latest iteration's."""

    def __init__(self, spec: GameSpec, window: int) -> None:
        self._spec, self._window = spec, window
        self._games: deque[Round] = deque()
        self._latest: Arrays = {}
        self._losses: set[str] = set()
        self._sums: Arrays = defaultdict(lambda: np.zeros(len(spec.agents)))

    def add_round(self, played: Round) -> None:
        for name, values in played.sums.items():
            self._sums[name] += values
        if played.game_lengths:
            self._games.append(Round({}, played.sums, 0, played.game_lengths, 0))
            while self._count() - len(self._games[0].game_lengths) >= self._window:
                self._games.popleft()

    def _count(self) -> int:
        return sum(len(each.game_lengths) for each in self._games)

    def add_updates(self, stack: Stack, sums: Arrays) -> None:
        seats = stack.group.seats
        for name in sums.keys() - {"updates", "samples"}:
            self._losses.add(name)
            self._sums[name][seats] += sums[name][:, None]
            self._sums[f"{name}_updates"][seats] += sums["updates"][:, None]

    def _keep_ratio(self, name: str, total: str, count: str) -> None:
        """An agent with nothing to average in this iteration keeps its last value."""
        latest = self._latest.setdefault(name, np.full(len(self._spec.agents), np.nan))
        np.divide(self._sums[total], self._sums[count], out=latest, where=self._sums[count] > 0)

    def report(
        self, stacks: Mapping[int, Stack], before: Progress, now: Progress
    ) -> dict[str, Any]:
        """The results, and the start of a new iteration."""
        self._keep_ratio("entropy", "surprisal", "steps")
        for name in sorted(self._losses):
            self._keep_ratio(name, name, f"{name}_updates")
        for stack in stacks.values():
            if stack.spec.rule.temperature(np.zeros(1)) is not None:
                self._sums["temperature"][stack.group.seats] = stack.temperature[:, 0]
                self._sums["with_temperature"][stack.group.seats] = 1
                self._keep_ratio("temperature", "temperature", "with_temperature")
            if stack.spec.estimator.predicts:
                for guess in GUESSES:
                    self._keep_ratio(guess, guess, "forecasts")

        games, nothing = self._count() or np.nan, np.zeros(len(self._spec.agents))
        rewards, survival = (
            sum((each.sums[name] for each in self._games), nothing) / games
            for name in ("reward", "survival")
        )
        length = sum(sum(each.game_lengths) for each in self._games) / games
        env_runners, teams = game_results(self._spec, rewards, survival, length)
        for team, seats in self._spec.teams.items():
            for name, values in self._latest.items():
                teams[team] |= {name: _mean(values[seats]), f"{name}_by_agent": values[seats]}
        env_runners["num_episodes"] = now.games - before.games
        self._sums.clear()
        lifetime = {
            "num_env_steps_sampled_lifetime": now.game_steps,
            "num_agent_steps_sampled_lifetime": now.agent_steps,
            "num_episodes_lifetime": now.games,
        }
        seconds = max(now.train_seconds - before.train_seconds, 1e-9)
        return {
            "env_runners": env_runners | lifetime,
            "teams": teams,
            "agent_steps_per_second": (now.agent_steps - before.agent_steps) / seconds,
            **now.model_dump(include={"games", "agent_steps", "samples_trained"}),
            **lifetime,
        }
