"""A run against `scripted` in MAgent2's own `battle_v4`, each agent loaded by `load_policy`.

python stock_battle.py RUN [GAMES]
"""

import json
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
from magent2.environments import battle_v4

from dmfg_rllib import load_policy
from dmfg_rllib.envs.grid.battle import BattleSettings
from dmfg_rllib.kernels.sparse import Rows

RADIUS = 6


def living(env):
    """The position of each living agent, from the engine under the environment."""
    engine, places = env.env, {}
    for handle in env.handles:
        found = zip(engine.get_agent_id(handle), engine.get_pos(handle), strict=True)
        places |= {env.possible_agents[number]: place for number, place in found}
    return places


def play(env, policies, team, rng):
    """The team's lead in survivors, and in reward."""
    scripted, agents = BattleSettings(name="battle").scripted(), env.possible_agents
    (views, _), last, earned = env.reset(seed=int(rng.integers(2**31))), {}, 0.0
    while env.agents:
        places = living(env)
        cells = np.array(list(places.values()))
        near = np.abs(cells[:, None] - cells).sum(axis=2) < RADIUS
        seen = np.array(
            [[views[each].ravel() if each in places else np.zeros(845) for each in agents]]
        )
        theirs = np.array([[each in places and not each.startswith(team) for each in agents]])
        scripts = scripted.act(SimpleNamespace(observations=Rows.from_dense(seen)), theirs, rng)[0]
        actions = dict(zip(agents, scripts, strict=True))
        for agent, is_near in zip(places, near, strict=True):
            if agent.startswith(team):
                shown = {
                    each: last[each]
                    for each, yes in zip(places, is_near, strict=True)
                    if yes and last
                }
                actions[agent] = policies[agent].act(views[agent], shown)
        last = {agent: actions[agent] for agent in places}
        views, rewards, *_ = env.step(last)
        earned += sum(each if agent.startswith(team) else -each for agent, each in rewards.items())
    return sum(1 if agent.startswith(team) else -1 for agent in living(env)), earned


def match(run, games):
    env, rng = battle_v4.parallel_env(map_size=28, max_cycles=500), np.random.default_rng(0)
    policies = {
        agent: load_policy(run, agent, seed=n) for n, agent in enumerate(env.possible_agents)
    }
    leads = (play(env, policies, ("red", "blue")[game % 2], rng) for game in range(games))
    won = Counter(np.sign(survivors or reward) for survivors, reward in leads)
    return {"games": games, "wins": won[1], "losses": won[-1], "draws": won[0]}


if __name__ == "__main__":
    print(json.dumps(match(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 100)))
