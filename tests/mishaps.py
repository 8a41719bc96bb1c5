"""Games that fail, print, or have awkward names."""

import os
import sys

from toys import Toy


class Failing(Toy):
    """Its 100th step goes wrong as the variable MISHAP says."""

    played = 0

    def step(self, actions):
        self.played += 1
        mishap = os.environ.get("MISHAP") if self.played == 100 else None
        if mishap == "exit":
            sys.exit("the simulator is gone")
        if mishap == "bug":
            raise ZeroDivisionError("the simulator is gone")
        if mishap == "pipe":
            raise BrokenPipeError(32, "the simulator is gone")
        return super().step(actions)


class Chatty(Toy):
    def step(self, actions):
        print("a step", flush=True)
        return super().step(actions)


TEAMS = (
    *("red team", "red_team", "红队", "赤・青", "a/b", "/x"),
    *("run", "run_1", "my_run_1", "evaluation", "evaluation/teams/run", "teams/run"),
)


class Named(Toy):
    """Each agent earns its number in every step."""

    possible_agents = tuple(f"a_{number}" for number in range(len(TEAMS)))

    def pay(self, agent, actions):
        return self.possible_agents.index(agent)
