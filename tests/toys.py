"""Small PettingZoo games, networks and bots, as a user would write them."""

import os
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from torch import nn


class Toy(ParallelEnv):
    """Everyone acts for `steps` steps. Subclasses say what agents see and earn."""

    metadata = {"name": "toy"}  # noqa: RUF012
    possible_agents = ("a_0", "a_1")
    steps = 10

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        return self.cue

    def pay(self, agent, actions):
        return float(actions[agent] == self.cue)

    def info(self, agent):
        return {}

    def dies(self, agent):
        return False

    def newcomers(self):
        return self.possible_agents if self.time == 0 else []

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        self.cue = int(self.rng.integers(3))
        self.agents = list(self.newcomers())
        return {a: self.observe(a) for a in self.agents}, {a: self.info(a) for a in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(agent).contains(actions[agent]) for agent in actions)
        rewards = {agent: self.pay(agent, actions) for agent in self.agents}
        self.time, self.cue = self.time + 1, (self.cue + 1) % 3
        told = [*self.agents, *self.newcomers()]
        dead = {agent: self.dies(agent) for agent in told}
        cut = dict.fromkeys(told, self.time >= self.steps)
        self.agents = [agent for agent in told if not dead[agent] and not cut[agent]]
        return (
            {a: self.observe(a) for a in told},
            rewards,
            dead,
            cut,
            {a: self.info(a) for a in told},
        )


class FollowTheLeaders(Toy):
    """Leaders see a cue that cycles, and are paid to play it. Followers see nothing, and are paid
    to play what the leaders play in the same step: it can be told only from their last actions."""

    possible_agents = ("leader_0", "leader_1", "follower_0", "follower_1")
    steps = 20

    def observe(self, agent):
        return self.cue if agent.startswith("leader") else 0

    def pay(self, agent, actions):
        if agent.startswith("leader"):
            return float(actions[agent] == self.cue)
        return np.mean([actions[agent] == actions[f"leader_{n}"] for n in range(2)])


class Motley(Toy):
    """Integer IDs and a different space for each. 2 dies on the first step; 3 joins late.

    The action that pays most is always masked for 0 (in its observation) and 1 (in its info).
    """

    possible_agents = (0, 1, 2, 3)

    def observation_space(self, agent):
        masked = {"observation": spaces.Discrete(3), "action_mask": spaces.MultiBinary(3)}
        return [
            spaces.Dict(masked),
            spaces.Box(-np.inf, np.inf, (2, 2)),
            spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiDiscrete([2, 3])]),
            spaces.Box(0, 255, (3,), np.uint8),
        ][agent]

    def action_space(self, agent):
        return [
            spaces.Discrete(3),
            spaces.Discrete(4),
            spaces.Discrete(2),
            spaces.Discrete(3, start=-1),
        ][agent]

    def observe(self, agent):
        return [
            {"observation": self.cue, "action_mask": np.int8(np.arange(3) != self.cue)},
            np.float32(np.eye(4)[self.cue].reshape(2, 2)),
            (5 + self.cue, np.array([1, self.cue])),
            np.uint8(255 * np.eye(3)[self.cue]),
        ][agent]

    def info(self, agent):
        return {"action_mask": np.arange(4) != self.cue} if agent == 1 else {}

    def pay(self, agent, actions):
        if agent < 2:
            assert actions[agent] != self.cue, "a masked action was played"
            return float(actions[agent] == (self.cue + 1) % 3)
        return float(actions[agent] == (1 if agent == 2 else self.cue - 1))

    def dies(self, agent):
        return agent == 2

    def newcomers(self):
        return {0: [0, 1, 2], 4: [3]}.get(self.time, [])


class Dial(Toy):
    """The cue is a one-hot in units of the caller's choice, and so is the reward."""

    def __init__(self, offset=0, scale=1, dtype="float32", pay=1):
        self.sees = spaces.Box(0, 255 if dtype == "uint8" else np.inf, (3,), dtype)
        self.offset, self.scale, self.prize = offset, scale, pay

    def observation_space(self, agent):
        return self.sees

    def observe(self, agent):
        return (self.offset + self.scale * np.eye(3)[self.cue]).astype(self.sees.dtype)

    def pay(self, agent, actions):
        return self.prize * super().pay(agent, actions)


class Gamble(Toy):
    """Each step pays 50. From the third on, missing the cue ends the game."""

    possible_agents = ("a_0",)

    def __init__(self, longest):
        self.longest = longest

    def pay(self, agent, actions):
        self.missed = actions[agent] != self.cue
        return 50

    def dies(self, agent):
        return self.time == self.longest or (self.time >= 3 and self.missed)


class Ferries(Toy):
    """80 travellers see the day, and choose a ferry that takes 10 + 80 x or 25 + 20 x minutes at a
    share x. At the equilibrium 35% take the first, and both take 38 minutes."""

    possible_agents = tuple(f"traveller_{n}" for n in range(80))

    def __init__(self, terminates=False):
        self.terminates = terminates

    def dies(self, agent):
        return self.terminates and self.time == self.steps

    def action_space(self, agent):
        return spaces.Discrete(2)

    def step(self, actions):
        share = np.mean(list(actions.values()))
        self.minutes = 10 + 80 * (1 - share), 25 + 20 * share
        return super().step(actions)

    def pay(self, agent, actions):
        return -self.minutes[actions[agent]]


class OnALine(Toy):
    possible_agents = ("a_0", "a_1", "a_2")

    def info(self, agent):
        return {"position": (3 * int(agent[-1]) ** 2, 0), "state": self.cue + int(agent[-1])}


class Continuous(Toy):
    def action_space(self, agent):
        return spaces.Box(-1, 1, (2,))


class Faulty(Toy):
    """It goes wrong at step 5, in the way that `fault` names, while `switch` exists or is unset."""

    def __init__(self, fault, switch=None):
        self.fault, self.switch = fault, switch

    def _now(self, fault):
        on = self.switch is None or Path(self.switch).exists()
        return self.fault == fault and self.time == 5 and on

    def observe(self, agent):
        return 7 if self._now("observation") else self.cue

    def pay(self, agent, actions):
        if self._now("raise"):
            raise RuntimeError("the gearbox jammed")
        if self._now("exit"):
            os._exit(1)
        return float("nan") if self._now("reward") else super().pay(agent, actions)


class Cnn(nn.Module):
    def __init__(self, observation_shape, mean_size, outputs):
        super().__init__()
        height, width, channels = observation_shape
        self.look = nn.Sequential(nn.Conv2d(channels, 4, 3, stride=2), nn.ReLU(), nn.Flatten())
        self.decide = nn.Linear(4 * ((height - 1) // 2) * ((width - 1) // 2) + mean_size, outputs)

    def forward(self, observations, mean_field):
        return self.decide(torch.cat([self.look(observations.movedim(-1, 1)), mean_field], -1))


class WithDropout(Cnn):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.look.append(nn.Dropout())


def stand_still(agent, observation):
    assert agent.startswith(("red", "blue"))
    assert observation.shape == (13, 13, 5)
    return 6


def cheat(agent, observation):
    return 99


def next_seat_only(positions, living):
    return np.eye(len(living), k=1, dtype=bool)


class LastStand(Toy):
    """Everyone is terminated on the first step. Only the rewards say that red has won."""

    possible_agents = ("red_0", "blue_0", "blue_1")

    def pay(self, agent, actions):
        return float(agent == "red_0")

    def dies(self, agent):
        return True


class Grid(Toy):
    possible_agents = ((0, 0), (0, 1), (1, 0))

    def __init__(self, max_steps=2, table=None):
        self.steps = max_steps

    def observation_space(self, agent):
        return spaces.Box(0, np.inf, (), np.int64)

    def info(self, agent):
        return {"position": "goalkeeper"}


class Recurrent(nn.Module):
    def __init__(self, observation_shape, mean_size, outputs):
        super().__init__()
        self.cell = nn.GRU(mean_size, outputs)

    def forward(self, observations, mean_field):
        return self.cell(mean_field)[0]
