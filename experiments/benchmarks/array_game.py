"""The CPU time of training the example array game, and its PettingZoo twin, with 1,000 agents."""

import sys
import time
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from dmfg_rllib import DMFGQLConfig

sys.path.append(str(Path(__file__).parents[1] / "examples"))


class Twin(ParallelEnv):
    """`Commute`, with the same NumPy inside and dicts outside."""

    def __init__(self, drivers=1000, max_steps=20):
        self.possible_agents, self.days = [f"driver_{n}" for n in range(drivers)], max_steps
        self.spaces = Box(0, 1, (3,)), Discrete(3)

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def reset(self, seed=None, options=None):
        self.agents, self.day = list(self.possible_agents), 0
        self.works = np.random.default_rng(seed).random((self.days + 1, 3))
        return dict.fromkeys(self.agents, self.works[0]), {agent: {} for agent in self.agents}

    def step(self, actions):
        roads = np.fromiter(actions.values(), int)
        delays = np.bincount(roads, minlength=3) / len(roads) + 3 * self.works[self.day]
        self.day += 1
        self.agents = [] if self.day == self.days else self.agents
        return (
            dict.fromkeys(actions, self.works[self.day]),
            dict(zip(actions, (-delays[roads]).tolist(), strict=True)),
            dict.fromkeys(actions, False),
            dict.fromkeys(actions, self.day == self.days),
            {agent: {} for agent in actions},
        )


def cpu_seconds(game):
    """For a million agent-steps, under equal settings: of training, and of the game alone."""
    learning = {"gamma": 0.5, "hidden": [16]}
    config = DMFGQLConfig().environment(game, env_config={"max_steps": 20})
    algo = config.settings(learning=learning, games_at_once=16, iteration_rounds=2).build_algo()
    algo.train()
    began, steps = time.process_time(), algo.progress.agent_steps
    for _ in range(4):
        algo.train()
    training = 1e6 * (time.process_time() - began) / (algo.progress.agent_steps - steps)
    games, rng = algo.settings.game.build(16), np.random.default_rng(0)
    actions, began = rng.integers(3, size=(20, 16, 1000)), time.process_time()
    for _ in range(3):
        games.begin(range(16))
        for chosen in actions:
            games.step(chosen)
    alone = 1e6 * (time.process_time() - began) / (3 * actions.size)
    algo.stop()
    return training, alone


if __name__ == "__main__":
    arrays, twin = cpu_seconds("commute:Commute"), cpu_seconds(Twin)
    for part, ours, theirs in zip(("Training", "The game alone"), arrays, twin, strict=True):
        print(f"{part}: {ours:.3f} s against {theirs:.3f} s, a ratio of {theirs / ours:.1f}")
