import csv

import mishaps
import numpy as np
from helpers import dmfg, sets
from tensorboardX import SummaryWriter

from dmfg_rllib.runs.board import Board, read_curves, read_team_curves
from dmfg_rllib.storage import Folder


def test_every_team_keeps_its_own_curves_whatever_its_name(tmp_path):
    kinds = dict(zip(mishaps.Named.possible_agents, mishaps.TEAMS, strict=True))
    options = sets({"game.kinds": kinds, "evaluation.every": 1, "evaluation.games": 1})
    assert dmfg("train", "mishaps:Named", "--games", 8, "--out", tmp_path, *options).status == 0
    run = Folder.at(tmp_path)
    curves, rewards = read_team_curves(run, mishaps.TEAMS), 10 * np.arange(len(kinds))
    for team, reward in zip(mishaps.TEAMS, rewards, strict=True):
        assert [value for _, value in curves[f"{team}/reward"]] == [reward], team
    tags = {
        "red team/reward",
        "赤・青/reward",
        "teams/run/reward",
        "run/games",
        "evaluation/reward",
    }
    assert tags <= read_curves(run).keys()

    assert dmfg("report", tmp_path, "--trust").status == 0
    with (tmp_path / "report" / "curves.csv").open() as file:
        [row] = (row for row in csv.DictReader(file) if row["curve"] == "reward")
    assert float(row["value"]) == rewards.mean()


def test_curves_in_tensorboardxs_spelling_are_read_and_continued(tmp_path):
    with SummaryWriter(tmp_path) as older:
        older.add_scalar("red team/reward", 1, 10)
        older.add_scalar("evaluation/reward", 7, 10)
    next(tmp_path.iterdir()).rename(tmp_path / "events.out.tfevents.1")
    board = Board(Folder.at(tmp_path), 10)
    board.write({"red team": {"reward": 2}}, 20)
    board.close()
    found = read_team_curves(Folder.at(tmp_path), ["red team", "evaluation"])
    assert found == {"red team/reward": [(10, 1), (20, 2)]}
