from pathlib import Path

import pytest
from helpers import dmfg

from dmfg_rllib.studies.definition import read_study

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


def test_game_settings_make_conditions_and_other_settings_make_arms(write_study):
    arms = {"il": {"learning.gamma": 0.5}, "matched": {"algo": "mfq", "learning.matched": True}}
    vary = {"game.max_steps": [10, 20], "game.hit_reward": [1, 2, 3], "learning.lr": [0.1, 0.2]}
    design = {"algos": ["IL", "mfq"], "arms": arms, "vary": vary, "seeds": [7, 9]}
    study = read_study(write_study(design), {}, most_seeds=1)
    assert (len(study.conditions), study.design.seeds) == (6, [7])
    found = {
        arm.name: (arm.settings.algo, arm.settings.learning.lr, arm.settings.learning.gamma == 0.5)
        for arm in study.conditions["hit_reward=3 max_steps=10"]
    }
    assert len(found) == 6
    assert found["il lr=0.1"] == ("il", 0.1, True)
    assert found["matched lr=0.2"] == ("mfq", 0.2, False)
    assert len(read_study(write_study(design | {"combine": "singly"}), {}).conditions) == 5


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({}, "compares nothing"),
        ({"algos": ["il", "IL"]}, "listed twice"),
        ({"algos": ["ppo"]}, "Unknown algorithm"),
        ({"algos": ["il"], "seeds": 0}, "count of seeds"),
        ({"algos": ["il"], "seeds": 10**12}, "count of seeds"),
        ({"algos": ["il"], "sedes": 3}, "study.seeds"),
        ({"algos": ["il"], "arms": {"wide": {"learning.lr": 1}}}, "needs an `algo`"),
        ({"arms": {"a": {"learning.lr": -1}}}, "In the arm 'a'"),
        ({"arms": {"a": {}, "b": {"game.max_steps": 9}}}, "cannot meet"),
        ({"arms": {"a/b": {}, "A:B": {}}}, "letter case or punctuation"),
        ({"arms": {"scripted": {}}}, "both an arm and an opponent"),
        ({"arms": {"a": {"runners": 1}}}, "no runners or shards"),
        ({"algos": ["il"], "opponents": ["scriptd"]}, "scripted"),
        ({"algos": ["il"], "vary": {"seed": [1, 2]}}, "study.seeds"),
        ({"algos": ["dmfg-ql"], "seeds": 90_000, "vary": {"learning.lr": [1, 2]}}, "the limit is"),
        ({"arms": {str(n): {} for n in range(100)}, "seeds": 20}, "103,000 runs and matches"),
        ({"algos": ["il"], "vary": {"game.max_steps": list(range(1, 1002))}}, "1,001 arms"),
    ],
)
def test_refusals_leave_no_folder(design, message, write_study, tmp_path):
    answer = dmfg("study", write_study(design), "--out", tmp_path / "out")
    assert (answer.status, message in answer.err) == (2, True), answer.err
    assert not (tmp_path / "out").exists()


def test_an_arms_name_cannot_lead_out_of_the_study(write_study):
    arms = read_study(write_study({"arms": {"..": {}, "/etc/../x": {}}}), {}).arms
    assert [arm.folder(1) for arm in arms] == ["runs/_./seed-1", "runs/_etc_.._x/seed-1"]


@pytest.mark.parametrize(
    ("game", "rewards"),
    [
        ("battle", {"step": -0.005, "attack": -0.1, "hit": 5, "kill": 10, "death": -0.1}),
        ("combined-arms", {"step": -0.005, "attack": -0.1, "hit": 5, "kill": 10, "death": -0.1}),
        ("gather", {"step": -0.01, "attack": -2, "hit": 20, "finish": 60, "death": -20}),
        ("tiger-deer", {"step": -0.005, "attack": -0.1, "hit": 0.2, "together": 2}),
    ],
)
def test_the_papers_studies_follow_its_protocol(game, rewards):
    study = read_study(EXPERIMENTS / "paper" / f"{game}.yaml", {})
    assert (study.design.seeds, study.design.games) == (list(range(1, 31)), 100)
    for arm in study.arms:
        played = arm.settings.practice_game().model_dump()
        assert (arm.settings.games, played["max_steps"], played["name"]) == (2000, 500, game)
        assert played.get("start", "standard") == "standard"
        paid = {
            key.removesuffix("_reward"): n for key, n in played.items() if "reward" in key and n
        }
        assert paid == rewards


def test_the_other_studies_are_valid():
    assert len(read_study(EXPERIMENTS / "quick.yaml", {}).arms) == 2
    assert len(read_study(EXPERIMENTS / "paper" / "battle-parts.yaml", {}).arms) == 8
    assert len(read_study(EXPERIMENTS / "paper" / "battle-prediction.yaml", {}).arms) == 4
    for game in ("battle", "gather", "tiger-deer"):
        candidates = read_study(EXPERIMENTS / "paper" / "tuning" / f"{game}.yaml", {})
        assert len(candidates.arms) == 4
        assert min(candidates.design.seeds) > 30
    synthetic = {"game": {"city": None, "train_days": ["2000-01-03"], "test_days": ["2000-01-04"]}}
    assert len(read_study(EXPERIMENTS / "paper" / "ride-pool.yaml", synthetic).conditions) == 9
