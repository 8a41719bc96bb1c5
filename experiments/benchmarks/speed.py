"""The fixed workload under each algorithm, beside stock RLlib: `python speed.py`.

It takes about ten minutes, and needs an idle machine. `python speed.py N` instead repeats the
headline comparison N times, since a machine's speed drifts from minute to minute.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from commands import DMFG, WORKLOAD, evaluate, print_table, train

OTHERS_MINUTES, STOCK_SECONDS = 0.33, 20


def stock(algo):
    """At its best number of env runners."""
    script, results = Path(__file__).with_name("stock_rllib.py"), []
    for runners in range(min(os.cpu_count(), 2) + 1):
        words = [sys.executable, script, algo, str(STOCK_SECONDS), str(runners)]
        results.append(json.loads(subprocess.check_output(words).splitlines()[-1]))
        print(f"stock {algo}, {runners} runners: {results[-1]}", file=sys.stderr)
    return max(results, key=lambda result: result["rate"])


def through_adapter(folder):
    settings = yaml.safe_load(WORKLOAD.read_text())
    name = "magent2.environments.battle_v4:parallel_env"
    settings["game"] = {
        "name": name,
        "map_size": 28,
        "max_cycles": 200,
        "attack_opponent_reward": 5,
    }
    settings["mean_field"]["radius"] = None  # the stock game gives no positions
    (folder / "adapter.yaml").write_text(yaml.safe_dump(settings))
    return train(folder / "adapter.yaml", folder / "adapter", "--minutes", OTHERS_MINUTES)


def seconds_to_first_step(out, **variables):
    """Until the progress line that follows the first step."""
    words = ["--set", "round_steps=2", "--set", "iteration_rounds=1", "--minutes", "0.001"]
    command, began = [*DMFG, "train", WORKLOAD, "--out", out, *words], time.monotonic()
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | variables
    ) as process:
        next(line for line in process.stderr if "agent-steps/s" in line)
        seconds = time.monotonic() - began
        process.stderr.read()
    return seconds


def headline(folder, repeats):
    def row(repeat):
        base, ours = stock("dqn")["rate"], train(WORKLOAD, folder / str(repeat))["rate"]
        return [f"{base:,.0f}", f"{ours:,.0f}", f"{ours / base:.0f} x"]

    seconds_to_first_step(folder / "compiling")
    print_table(["Stock RLlib DQN", "dmfg-ql", "Ratio"], map(row, range(repeats)))


def main(folder):
    cold = seconds_to_first_step(folder / "cold", NUMBA_CACHE_DIR=str(folder / "cache"))
    warm = seconds_to_first_step(folder / "warm", NUMBA_CACHE_DIR=str(folder / "cache"))
    dqn, ppo = stock("dqn"), stock("ppo")
    runs = {"dmfg-ql": train(WORKLOAD, folder / "dmfg-ql")}
    for algo in ("mfq", "il", "dmfg-ac", "mfac"):
        runs[algo] = train(WORKLOAD, folder / algo, "--algo", algo, "--minutes", OTHERS_MINUTES)
    runs["dmfg-ql, stock `battle_v4` through the adapter"] = through_adapter(folder)

    rows = [
        [f"stock RLlib {name}", f"{each['rate']:,.0f}", f"{each['samples_per_step']:.2f}", "", ""]
        for name, each in (("DQN", dqn), ("PPO", ppo))
    ]
    for name, run in runs.items():
        peer, base = ("PPO", ppo) if name.endswith("ac") else ("DQN", dqn)
        trained = f"{run['samples_trained'] / run['agent_steps']:.2f}"
        ratio = f"{run['rate'] / base['rate']:.0f} x {peer}"
        rows.append([name, f"{run['rate']:,.0f}", trained, ratio, f"{run['peak_gib']:.1f} GiB"])
    print_table(
        ["System", "Agent-steps/s", "Samples per step", "Against stock", "Peak memory"], rows
    )
    print(f"\nFirst step after {warm:.1f} s, or {cold:.1f} s when Numba has yet to compile.")
    for opponent in ("random", "scripted", folder / "mfq"):
        match = evaluate(
            folder / "dmfg-ql", opponent, "--games", 100, "--set", "game.max_steps=500"
        )
        print(
            f"100 games of up to 500 steps against {Path(opponent).name}: {match['seconds']:.1f} s"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            headline(Path(scratch), int(sys.argv[1]))
        else:
            main(Path(scratch))
