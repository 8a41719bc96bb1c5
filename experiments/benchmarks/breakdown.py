"""Where the fixed workload's processor time goes: `python breakdown.py [MINUTES]`.

Each part's own time is counted on its thread, without the parts that it calls.
"""

import sys
import tempfile
import threading
import time
from collections import Counter
from functools import wraps

from commands import WORKLOAD, print_table

from dmfg_rllib.agents.adam import StackedAdam
from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.replay_buffer import ReplayBuffer
from dmfg_rllib.agents.rollout import Rollout
from dmfg_rllib.agents.trainer import Trainer
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import resolve
from dmfg_rllib.config.yaml_input import read_yaml
from dmfg_rllib.envs.grid import engine
from dmfg_rllib.envs.grid.games import GridGames
from dmfg_rllib.kernels import sparse_mlp
from dmfg_rllib.launch.training import train
from dmfg_rllib.mean_field.neighbourhood import Neighbourhood
from dmfg_rllib.storage import Folder

ENGINE = "The engine: steps, and views made sparse"
PARTS = {
    ENGINE: [(engine, "advance"), (GridGames, "observe")],
    "Neighbourhoods": [(Neighbourhood, "observe")],
    "Choosing actions, without the networks": [(Population, "choose")],
    "The rest of playing": [(Rollout, "play")],
    "Networks, forward (acting and learning)": [(sparse_mlp, "_forward")],
    "Networks, backward": [(sparse_mlp, "_backward")],
    "Losses and their gradients": [(Trainer, "update")],
    "Adam": [(StackedAdam, "step")],
    "Replay": [(ReplayBuffer, "append"), (ReplayBuffer, "sample")],
}
seconds, thread = Counter(), threading.local()


def timed(part, function):
    @wraps(function)
    def call(*args, **kwargs):
        began, counted = time.thread_time(), getattr(thread, "counted", 0)
        result = function(*args, **kwargs)
        inside = getattr(thread, "counted", 0) - counted
        own = time.thread_time() - began - inside
        seconds[part] += own
        thread.counted = counted + inside + own
        return result

    return call


if __name__ == "__main__":
    for part, places in PARTS.items():
        for owner, name in places:
            setattr(owner, name, timed(part, getattr(owner, name)))
    settings = resolve(read_yaml(WORKLOAD), {"minutes": float(sys.argv[1]) if sys.argv[1:] else 1})
    clock = []
    with tempfile.TemporaryDirectory() as run:
        summary = train(
            RunSpec(settings), Folder.at(run), False, lambda *_: clock.append(time.process_time())
        )
        busy = time.process_time() - clock[0]
    steps, available = summary["agent_steps"], 2 * summary["train_seconds"]
    shares = {part: seconds[part] for part in PARTS}
    shares |= {"Saving, logging, copying weights": busy - seconds.total(), "Idle": available - busy}
    print_table(
        ["Part", "µs for each agent-step", "Of two cores"],
        ([part, f"{1e6 * t / steps:.2f}", f"{t / available:.0%}"] for part, t in shares.items()),
    )
    print(f"\n{2 * steps / available:,.0f} agent-steps/s.")
    print(
        f"The engine alone would play the same games at {steps / seconds[ENGINE]:,.0f} on one core."
    )
