"""Every feature at a small size and at ten times that: `python width.py [PAGE]`.

It prints a table or, given docs/performance.md, writes it there. Commands are timed whole, with
their start-up. It takes about five minutes, and needs an idle machine.
"""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
import time
import timeit
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from commands import DMFG, print_table
from pyarrow import csv

from dmfg_rllib import MeanFieldConfig, load_policy, parallel_env
from dmfg_rllib.ridepool.synthetic import synthetic_city

TRAINING_SECONDS = 2
ALGORITHMS = ("dmfg-ql", "dmfg-ac", "mfq", "mfac", "il")
GAMES = {
    "battle": ({}, {"map_size": 88, "team_size": 250}),
    "combined-arms": ({}, {"map_size": 88, "melee": 100, "ranged": 150}),
    "gather": ({}, {"map_size": 57, "rivals": 300, "food": 640}),
    "tiger-deer": ({}, {"map_size": 142, "tigers": 200}),
}
STOCK = "magent2.environments.battle_v4:parallel_env"


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    took = time.perf_counter() - began
    return f"{took:.1f} s" if took > 1 else f"{1000 * took:.0f} ms"


def command(*words):
    run = partial(subprocess.run, check=True, capture_output=True)
    return seconds(run, [*DMFG, *map(str, words)])


@contextlib.contextmanager
def built(algo, game, settings):
    config = (
        MeanFieldConfig(algo).environment(game, env_config=settings).settings(iteration_rounds=1)
    )
    algorithm = config.build_algo()
    yield algorithm
    algorithm.stop()


def rate(algorithm):
    """From the third round on, when agents are learning."""
    algorithm.train()
    before, began = algorithm.train()["agent_steps"], time.perf_counter()
    while time.perf_counter() - began < TRAINING_SECONDS:
        after = algorithm.train()["agent_steps"]
    return f"{(after - before) / (time.perf_counter() - began) / 1000:,.0f}k/s"


def training(algo, game, settings):
    with built(algo, game, settings) as algorithm:
        return rate(algorithm)


def acting(run, settings):
    env, policy = parallel_env("battle", **settings), load_policy(run, "red_12")
    view = env.reset(seed=0)[0]["red_12"]
    neighbours = {f"red_{n}": n for n in range(10)}
    times = timeit.repeat(lambda: policy.act(view, neighbours), number=200, repeat=15)
    return f"{1e6 * np.median(times) / 200:.0f} µs"


def with_a_run(folder, settings):
    folder.mkdir()
    run = folder / "run"
    with built("dmfg-ql", "battle", settings) as algorithm:
        rate(algorithm)
        times = {"Save, with the replay": seconds(algorithm.save_to_path, run)}
        times["Restore"] = seconds(algorithm.restore_from_path, run)
    short = ("--set", "game.max_steps=200")
    return times | {
        "`load_policy`": seconds(load_policy, run, "red_3"),
        "`act`, with ten neighbours": acting(run, settings),
        "`dmfg evaluate`, 20 games of 200 steps": command("evaluate", run, "--games", 20, *short),
        "`dmfg replay`, 200 steps": command("replay", run, "--out", folder / "game.gif", *short),
    }


def city_import(folder, trips):
    folder.mkdir()
    streets, rng = synthetic_city().streets, np.random.default_rng(0)
    lat, lon = streets.lat + 40.7, streets.lon - 74
    times = np.datetime64(datetime(2016, 4, 4), "s") + rng.integers(7 * 86_400, size=trips)
    tables = {
        "nodes": {"node": np.arange(streets.nodes), "lat": lat, "lon": lon},
        "edges": {
            "source": streets.source,
            "target": streets.target,
            "travel_time": streets.seconds,
        },
        "trips": {"pickup_datetime": times},
    }
    for end in ("pickup", "dropoff"):
        node = rng.integers(streets.nodes, size=trips)
        tables["trips"] |= {f"{end}_latitude": lat[node], f"{end}_longitude": lon[node]}
    for name, columns in tables.items():
        csv.write_csv(pa.table(columns), folder / f"{name}.csv")
    network = ("--nodes", folder / "nodes.csv", "--edges", folder / "edges.csv")
    return command("city", "import", *network, "--out", folder / "city", folder / "trips.csv")


def ride_pool(run, algo, vehicles):
    """On the synthetic city."""
    words = ("--algo", algo, "--games", 1, "--set", f"game.vehicles={vehicles}")
    took = command("train", "ride-pool", "--out", run, *words)
    return command("evaluate", run) if algo == "co" else took


def rows(folder):
    for game, sizes in GAMES.items():
        agents = len(parallel_env(game).possible_agents)
        for algo in ALGORITHMS:
            rates = (training(algo, game, size) for size in sizes)
            yield [f"`{algo}` on `{game}`", f"{agents} agents", *rates]
    rates = (training("dmfg-ql", STOCK, {"map_size": size}) for size in (28, 80))
    yield ["`dmfg-ql` through the adapter", "50 agents", *rates]
    small, large = (with_a_run(folder / f"battle-{n}", GAMES["battle"][n]) for n in range(2))
    yield from ([what, "50 agents", small[what], large[what]] for what in small)
    times = (city_import(folder / f"city-{trips}", trips) for trips in (200_000, 2_000_000))
    yield ["`dmfg city import`", "200,000 trips", *times]
    for algo, what in (("co", "Evaluating"), ("dmfg-ql", "Training")):
        times = (ride_pool(folder / f"{algo}-{n}", algo, n) for n in (20, 200))
        yield [f"{what} `{algo}` for a ride-pool day", "20 vehicles", *times]
    times = (command("solve", "crowd-grid", "--set", f"side={side}") for side in (10, 32))
    yield ["`dmfg solve crowd-grid`", "100 states", *times]
    yield ["`dmfg --help`", "", command("--help"), ""]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()) as out:
        print_table(["What", "Small size", "Small", "Ten times larger"], rows(Path(scratch)))
    print(table := out.getvalue(), end="")
    for page in map(Path, sys.argv[1:]):
        page.write_text(re.sub(r"\| What \| Small size .*\n(\|.*\n)*", table, page.read_text()))
