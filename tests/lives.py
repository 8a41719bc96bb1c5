"""PettingZoo games whose agents wait, leave and come back, or that report in unusual ways."""

import uuid
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper
from pettingzoo.utils.conversions import turn_based_aec_to_parallel


class Scripted(ParallelEnv):
    """Each agent's life is a string with a letter for each moment, the start included.

    a  listed, with a move          s  listed, and its mask allows nothing
    .  away                         x  terminated
    r  terminated and back at once  t  truncated
    l  listed, with no observation

    `pay[agent][n]` is paid on the way to moment n. Agents see the moment, and the game's number.
    """

    metadata: ClassVar = {"name": "scripted"}
    log: ClassVar[list] = []  # of (lives, pay, the `clock` at each step), for each game
    clock = 0

    def __init__(self, lives, pay=None):
        self.lives, self.pay, self.possible_agents = lives, pay or {}, list(lives)

    def observation_space(self, agent):
        return spaces.Dict(
            [("at", spaces.Box(0, 99, (2,))), ("action_mask", spaces.MultiBinary(2))]
        )

    def action_space(self, agent):
        return spaces.Discrete(2)

    def _now(self):
        now = {agent: life[self.time] for agent, life in self.lives.items()}
        self.agents = [agent for agent in now if now[agent] in "asrl"]
        at = np.float32([self.number, self.time])
        seen = {
            agent: {"at": at, "action_mask": np.full(2, letter != "s")}
            for agent, letter in now.items()
            if letter not in ".l"
        }
        return now, seen

    def reset(self, seed=None, options=None):
        self.time, self.number, self.clocks = 0, len(self.log), []
        self.log.append((self.lives, self.pay, self.clocks))
        return self._now()[1], {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.clocks.append(Scripted.clock)
        self.time, told = self.time + 1, self.agents
        now, seen = self._now()
        rewards = {agent: paid[self.time] for agent, paid in self.pay.items()}
        done = {agent: now[agent] in "xr" for agent in (*told, *seen)}
        return seen, rewards, done, {agent: now[agent] == "t" for agent in done}, {}


class Random(Scripted):
    """Random lives. All start with a pause, and the last agent never leaves before the end."""

    def __init__(self):
        super().__init__(dict.fromkeys(["a_0", "a_1", "a_2"]))

    def reset(self, seed=None, options=None):
        rng = np.random.default_rng(seed)
        length = rng.integers(12)
        self.lives = {
            agent: "asa" + "".join(rng.choice(list(letters), length)) + rng.choice(["x", "."])
            for agent, letters in {"a_0": "aas..xr", "a_1": "aaaaxr.", "a_2": "aas"}.items()
        }
        self.lives["a_2"] = self.lives["a_2"][:-1] + "x"
        self.pay = {agent: rng.integers(-3, 4, length + 4).tolist() for agent in self.lives}
        return super().reset()


class Shop(ParallelEnv):
    """Two agents and three steps. Action 1 pays 1. `quirk` changes how that is reported."""

    metadata: ClassVar = {"name": "shop"}
    steps = 3

    def __init__(self, quirk=None, names=(0, 1)):
        self.quirk, self.names = quirk, list(names)
        if quirk not in ("roster at reset", "no roster"):
            self.possible_agents = self.names

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def _tell(self, *values):
        dicts = [v if isinstance(v, dict) and v else dict.fromkeys(self.names, v) for v in values]
        if self.quirk == "text keys":
            return tuple({str(agent): v for agent, v in each.items()} for each in dicts)
        if self.quirk == "other keys":
            return tuple(each | {"__common__": 7, "referee": None} for each in dicts)
        return tuple(dicts)

    def reset(self, seed=None, options=None):
        if self.quirk == "roster at reset":
            self.possible_agents = self.names
        self.time, self.agents = 0, list(self.names)
        return self._tell(np.float32([0]), {})

    def step(self, actions):
        self.time += 1
        over, quirk = self.time == self.steps, self.quirk
        if over and quirk not in ("only __all__", "never emptied"):
            self.agents = []
        rewards = {agent: float(action) for agent, action in actions.items()}
        rewards = {
            "arrays": {agent: np.array([paid]) for agent, paid in rewards.items()},
            "one array": rewards | {0: np.array([rewards.get(0)])},
            "None reward": rewards | {1: None},
            "two numbers": rewards | {1: [1, 2]},
            "both keys": rewards | {"1": 1.0},
        }.get(quirk, rewards)
        seen = None if over and quirk == "None at the end" else np.float32([self.time % 9])
        seen, rewards, done, cut, infos = self._tell(seen, rewards, over, False, {})
        if quirk == "only __all__":
            done, cut = {"__all__": over}, {"__all__": False}
        return seen, rewards, done, cut, infos


class Endless(Shop):
    steps = None


class Long(Shop):
    def __init__(self, max_cycles):
        super().__init__()
        self.steps = self.max_cycles = max_cycles


class Licensed(Shop):
    """A second copy cannot be made while one is open."""

    open = 0
    steps = 11

    def __init__(self):
        if Licensed.open:
            raise RuntimeError("no licence is free")
        Licensed.open += 1
        super().__init__()

    def close(self):
        Licensed.open -= 1


class Global(Shop):
    """Copies share one simulator without knowing it. Only the last to start may step."""

    latest = None
    steps = 11

    def reset(self, seed=None, options=None):
        Global.latest = self
        return super().reset()

    def step(self, actions):
        assert Global.latest is self
        return super().step(actions)


def anonymous(agents=3):
    rng = np.random.default_rng(0)
    return Shop(names=[str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(agents)])


class Pension(ParallelEnv):
    """The saver acts once and leaves. Action 1 costs 1, and pays 4 three steps later."""

    metadata: ClassVar = {"name": "pension"}
    possible_agents = ("saver", "clerk")

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self.time, self.saved = self.time + 1, actions.get("saver", self.time and self.saved)
        done = {agent: agent == "saver" or self.time == 4 for agent in actions}
        self.agents = [agent for agent in actions if not done[agent]]
        paid = {"saver": self.saved * {1: -1, 4: 4}.get(self.time, 0)}
        return dict.fromkeys(actions, 0), paid, done, dict.fromkeys(done, False), {}


class Turns(AECEnv):
    """Four moves, in turn. Move n pays the mover n, and the other 10 n."""

    metadata: ClassVar = {"name": "turns"}
    possible_agents, render_mode = ("p_0", "p_1"), None

    def observation_space(self, agent):
        return spaces.Box(0, 9, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.float32([0, self.moves])

    def reset(self, seed=None, options=None):
        self.moves, self.agents, self.agent_selection = 0, list(self.possible_agents), "p_0"
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            self._was_dead_step(action)
            return
        self.moves += 1
        self.agent_selection = self.possible_agents[self.moves % 2]
        self.rewards = {mover: self.moves, self.agent_selection: 10 * self.moves}
        self.terminations = dict.fromkeys(self.agents, self.moves == 4)


def turns(wrapped=False):
    env = turn_based_aec_to_parallel(Turns())
    return BaseParallelWrapper(env) if wrapped else env


def tictactoe():
    from pettingzoo.classic.tictactoe import tictactoe

    return turn_based_aec_to_parallel(tictactoe.env())
