"""Train and evaluate every point of a study file, and write the results beside it as CSV.

python experiments/ridepool/run_study.py experiments/ridepool/study.yaml CITY runs/study

The same command continues after an interruption.
"""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from dmfg_rllib.analysis.players import open_match
from dmfg_rllib.ridepool.checker import violations
from dmfg_rllib.ridepool.metrics import measure
from dmfg_rllib.rllib.training import train
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.layers import Layer, as_layer, merge, nest
from dmfg_rllib.runs.request import continued_settings, new_settings
from dmfg_rllib.runs.storage import Folder
from dmfg_rllib.runs.yaml_input import read_yaml

AXES = ("vehicles", "pickup_limit", "capacity")


def points(study: dict, city: str) -> Iterator[tuple[str, Layer]]:
    base = merge(as_layer(study["settings"]), {"game": {"city": city}})
    varied = [nest(key, each) for key, values in study.get("vary", {}).items() for each in values]
    for change in varied or [{}]:
        for dispatcher, own in study["dispatchers"].items():
            yield dispatcher, merge(base, as_layer(own), change)


def result_of(layer: Layer, run: Path) -> dict[str, Any]:
    """Train what is left to train, and play the test days unless that has been done."""
    begun, kept = run.exists(), run / "test.json"
    if begun:  # this refuses a run whose settings differ from the file's
        settings = continued_settings(Checkpoint.open(run), layer, False, "name no code")
    else:
        settings = new_settings(layer)
    if kept.exists():
        return json.loads(kept.read_text())
    summary = train(settings, Folder.at(run), begun, lambda algorithm, result: None)
    if summary["interrupted"]:
        raise typer.Abort
    game, [trained] = open_match(str(run), [], {}, trust=False)
    logs = list(game.play_test_days(trained.population, seed=0))
    result = {"days_trained": summary["games"], "train_seconds": round(summary["train_seconds"])}
    result |= {"violations": sum(len(violations(log)) for log in logs), **measure(logs)}
    kept.write_text(json.dumps(result))
    return result


def cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(cell, value))
    return f"{value:.4g}" if isinstance(value, float) else "nan" if value is None else str(value)


def main(file: Path, city: str, runs: Path) -> None:
    rows = {}
    for dispatcher, layer in points(read_yaml(file), city):
        game = new_settings(layer).game
        point = {"dispatcher": dispatcher} | {axis: getattr(game, axis) for axis in AXES}
        name = "-".join(map(str, point.values()))
        rows[name] = point | result_of(layer, runs / name)
        print(f"{name}: {rows[name]['served']:,} served", flush=True)
    with file.with_suffix(".csv").open("w", newline="") as out:
        table = csv.writer(out, lineterminator="\n")
        table.writerow(next(iter(rows.values())))
        table.writerows(map(cell, row.values()) for row in rows.values())


if __name__ == "__main__":
    typer.run(main)
