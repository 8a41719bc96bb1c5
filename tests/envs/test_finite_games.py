"""Finite games as games that N agents train on."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import changed_policies, dmfg, saved, summary
from pettingzoo.test import parallel_api_test, parallel_seed_test

from dmfg_rllib import DMFGQLConfig, parallel_env
from dmfg_rllib.config.settings import game_settings
from dmfg_rllib.equilibrium import GAMES
from dmfg_rllib.mean_field.neighbourhood import MeanFieldSettings, Neighbourhood


@pytest.mark.parametrize("name", GAMES)
def test_each_is_a_pettingzoo_environment_and_trains(name, tmp_path):
    parallel_api_test(parallel_env(name, agents=5), num_cycles=60)
    parallel_seed_test(lambda: parallel_env(name, agents=5), num_cycles=60)
    assert (
        dmfg("train", name, "--games", 2, "--out", tmp_path, "--set", "game.agents=5").status == 0
    )
    result = dmfg("evaluate", tmp_path, "--games", 2, "--json").json
    assert result["exploitability"] == pytest.approx(result["uniform_exploitability"], rel=0.5)


def test_the_mean_field_is_the_others_states_and_the_horizon_is_terminal():
    game = game_settings({"name": "left-right", "agents": 4})
    games, neighbourhood = game.build(1), Neighbourhood(game.spec, MeanFieldSettings())
    games.begin([0])
    first, last = games.step(np.array([[0, 0, 0, 1]])), games.step(np.zeros((1, 4), int))
    assert first.observations.dense(5)[0, 3].tolist() == [0, 0, 1, 0, 1]  # on the right, at time 1
    assert neighbourhood.count(first)[0, 0].tolist() == [3, 0, 0]
    assert neighbourhood.count(last)[0, [0, 3]].tolist() == [[0, 2, 1], [0, 3, 0]]
    assert last.rewards[0].tolist() == [-0.75, -0.75, -0.75, -0.5]
    assert (first.terminated.any(), last.terminated.all()) == (False, True)


@pytest.mark.parametrize(("going_left", "expected"), [(3, 1), (2, 0), (1, 2 / 3)])
def test_exploitability_on_paper(going_left, expected):
    """Left costs its share of the crowd, and right twice its share."""
    algo = DMFGQLConfig().environment("left-right", env_config={"agents": 3}).build_algo()
    with torch.no_grad():
        for agent in range(3):
            algo.get_module(f"agent_{agent}").q_network.bias_1[0, int(agent >= going_left)] = 1000
    assert algo.evaluate()["exploitability"] == pytest.approx(expected, abs=1e-9)
    algo.stop()


def test_independent_agents_approach_the_beach_bars_equilibrium(tmp_path):
    assert (
        dmfg(
            "train", "beach-bar", "--out", tmp_path, "--games", 10_000, "--set", "game.agents=40"
        ).status
        == 0
    )
    result = dmfg("evaluate", tmp_path, "--games", 2, "--json").json
    assert result["exploitability"] < result["uniform_exploitability"] / 5


def test_a_users_finite_game_trains_resumes_and_needs_trust(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_finite.py").write_text(
        "from dmfg_rllib.equilibrium.catalogue import beach_bar as game"
    )
    train = [
        "train",
        "my_finite:game",
        "--set",
        "game.agents=6",
        "--set",
        "game.places=5",
        "--out",
        "run",
    ]
    assert dmfg(*train, "--games", 50).status == 0
    before = saved("run")
    assert dmfg(*train, "--games", 200, "--resume").status == 0
    assert (summary(Path("run"))["game"], len(changed_policies(before, saved("run")))) == (
        "my_finite:game",
        6,
    )
    assert "--trust" in dmfg("evaluate", "run").err
    assert dmfg("evaluate", "run", "--trust", "--json").json["exploitability"] > 0
