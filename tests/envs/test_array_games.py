"""A user's array game, written against public names only."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import changed_policies, dmfg, saved, sets, summary
from pettingzoo.test import parallel_api_test, parallel_seed_test

from dmfg_rllib import (
    Agents,
    ArrayGame,
    DMFGQLConfig,
    GameSettings,
    GameSpec,
    Rows,
    load_policy,
    parallel_env,
    register_game,
    registry,
)
from dmfg_rllib.envs.lookup import game_settings
from dmfg_rllib.errors import InputError, TrainingError

EXAMPLE = Path(__file__).parents[2] / "experiments" / "examples" / "commute.py"
TRAIN = ["train", "commute:Commute", *sets({"game.drivers": 5, "games_at_once": 4})]


@pytest.fixture
def commute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE, tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "commute", raising=False)
    return __import__("commute").Commute


@pytest.fixture(scope="module")
def cluster(request):
    """Its workers find the example, as they would find a module in the folder of a command."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(EXAMPLE.parent), prepend=os.pathsep)
        request.getfixturevalue("local_ray")


class Farm(ArrayGame):
    """Two kinds. Action 1 pays 1, and an agent that takes action 0 is out."""

    class Settings(GameSettings):
        max_steps: int = 3

        def make_spec(self):
            hens = Agents("hen", 2, Box(0, 9, (2,)), Discrete(2), states=2)
            fox = Agents("fox", 1, Discrete(4), Discrete(2, start=5), states=2)
            return GameSpec.of(hens, fox, masked=True, spatial=True)

    def start(self, game, seed):
        pass

    def advance(self, actions, moving):
        return np.ones(actions.shape), actions == 0

    def observe(self, wanted):
        return {"hen": np.tile([[1, 2], [3, 4]], (self.count, 1, 1)), "fox": self.age[:, None]}


def build(game, count=2):
    return game_settings({"name": game}).settled().build(count)


def test_the_example_learns_and_its_run_needs_trust(commute):
    assert len(EXAMPLE.read_text().splitlines()) < 50
    assert dmfg(*TRAIN, "--games", 300, "--out", "run").status == 0
    assert summary(Path("run"))["game"] == "commute:Commute"
    assert dmfg("evaluate", "run", "random", "--trust", "--json").json["wins"] > 90

    del sys.modules["commute"]
    assert load_policy("run", "driver_0", seed=0).act(np.zeros(3), {}) in range(3)
    assert "--trust" in dmfg("evaluate", "run").err
    with pytest.raises(InputError, match="trust=True"):
        DMFGQLConfig().algo_class.from_checkpoint("run")
    assert "commute" not in sys.modules


def test_a_repeatable_game_resumes_where_it_stood(commute):
    games, twin, rng = build(commute), build(commute), np.random.default_rng(0)
    games.begin([1])
    for seeds in ([], [2], []):
        step = games.step(rng.integers(3, size=games.acting.shape), seeds)
    again = twin.set_state(games.get_state())
    assert twin.age.tolist() == [3, 1]
    np.testing.assert_array_equal(twin.returns, games.returns)
    np.testing.assert_array_equal(again.observations.dense(3), step.observations.dense(3))

    assert dmfg(*TRAIN, "--games", 20, "--out", "run").status == 0
    before = saved("run")
    assert dmfg(*TRAIN, "--games", 60, "--out", "run", "--resume").status == 0
    assert len(changed_policies(before, saved("run"))) == 5


def test_a_study_of_it_can_be_continued(commute, cluster):
    Path("study.yaml").write_text(
        "{game: {name: 'commute:Commute', drivers: 3}, games: 8, games_at_once: 4, "
        "study: {algos: [il, mfq], seeds: [0], games: 2}}"
    )
    for _ in range(2):
        answer = dmfg("study", "study.yaml", "--out", "study")
        assert (answer.status, "keeps what it began with" in answer.err) == (0, False), answer.err


def test_a_remote_runner_plays_a_class_that_it_cannot_import(cluster):
    class Local(ArrayGame):
        class Settings(GameSettings):
            def make_spec(self):
                return GameSpec.of(Agents("ant", 3, Discrete(1), Discrete(2)))

        def start(self, game, seed):
            pass

        def advance(self, actions, moving):
            return actions, moving

        def observe(self, wanted):
            return np.zeros(wanted.shape, int)

    algo = DMFGQLConfig().environment(Local).env_runners(num_env_runners=1).build_algo()
    algo.train()
    assert algo.progress.games > 0
    algo.stop()


def test_its_settings_are_typed_and_its_defaults_apply(commute):
    assert "Did you mean 'game.drivers'" in dmfg(*TRAIN, "--set", "game.driver=3").err
    assert "Bad value for game.drivers" in dmfg(*TRAIN, "--set", "game.drivers=0").err
    algo = DMFGQLConfig().environment(commute, env_config={"drivers": 3}).build_algo()
    algo.train()
    assert (algo.settings.learning.gamma, len(algo.config.policies)) == (0.5, 3)
    algo.stop()


def test_a_registered_game_has_a_name_and_its_run_opens_without_it(commute):
    register_game("Morning_Rush", "commute:Commute")
    try:
        assert dmfg("train", "morning-rush", *TRAIN[2:], "--games", 2, "--out", "run").status == 0
        assert dmfg("evaluate", "run", "--games", 2).status == 0
        with pytest.raises(InputError, match="free name"):
            register_game("battle", commute)
    finally:
        del registry.GAMES["morning-rush"]
    assert load_policy("run", "driver_0").action_space == Discrete(3)
    assert "Unknown game 'morning-rush'" in dmfg("evaluate", "run").err
    assert dmfg("evaluate", "run", "--games", 2, "--set", "game.name=commute:Commute").status == 0


def test_importing_the_package_imports_no_game():
    script = "import sys, dmfg_rllib; assert not {'numpy', 'pydantic'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_as_a_pettingzoo_environment(commute):
    parallel_api_test(parallel_env(commute, drivers=3))
    parallel_seed_test(lambda: parallel_env("commute:Commute", drivers=3))
    env = parallel_env(Farm)
    env.reset()
    seen, _, terminated, _, infos = env.step({"hen_0": 1, "hen_1": 1, "fox_0": 5})
    assert (seen["hen_1"].tolist(), seen["fox_0"]) == ([3, 4], 1)
    assert terminated == {"hen_0": False, "hen_1": False, "fox_0": True}
    assert infos["hen_0"]["action_mask"].tolist() == [1, 1]


def test_only_those_who_act_are_paid_and_see():
    games = build(Farm)
    games.begin([0])
    games.step(np.array([[0, 1, 1]] * 2))
    step = games.step(np.ones((2, 3), int))
    assert games.returns.tolist() == [[1, 2, 2], [0, 0, 0]]
    assert step.observations.dense(4)[0].tolist() == [[0, 0, 0, 0], [3, 4, 0, 0], [0, 0, 1, 0]]
    assert games.step(np.ones((2, 3), int)).ended.tolist() == [True, False]


def test_attributes_that_the_spec_does_not_ask_for_are_the_games_own(commute):
    class Own(commute):
        def start(self, game, seed):
            self.states = self.positions = self.forbidden = "mine"

    games = build(Own)
    games.begin([0])
    step = games.step(np.ones(games.acting.shape, int))
    assert (step.signals[0].all(), step.forbidden) == (True, None)


def test_a_subclass_is_built_from_inherited_settings():
    class Larger(Farm):
        pass

    assert (type(build(Larger)), type(build(Farm))) == (Larger, Farm)


@pytest.mark.parametrize("claims", [False, True])
def test_a_game_that_is_not_repeatable_is_never_replayed(claims, caplog):
    class Lottery(Farm):
        repeatable = claims

        def advance(self, actions, moving):
            return np.random.default_rng().random(actions.shape), np.zeros(self.count, bool)

    games, twin = build(Lottery), build(Lottery)
    games.begin([1, 2])
    games.step(np.ones((2, 3), int))
    assert not twin.set_state(games.get_state()).acting.any()
    assert ("claims to be repeatable" in caplog.text) == claims


def setting(name, value):
    return {"start": lambda self, game, seed: setattr(self, name, value)}


def returning(method, value):
    return {method: lambda self, *arguments: value}


ZEROS, FOX = np.zeros((2, 3)), np.zeros((2, 1), int)
MISTAKES = {
    r"must return \(rewards, terminated\)": returning("advance", ZEROS),
    r"rewards have the shape \(3,\), not \(2, 3\)": returning("advance", (ZEROS[0], ZEROS)),
    r"terminations have the shape \(3,\)": returning("advance", (ZEROS, ZEROS[0])),
    "rewards for 'hen_1' are NaN": returning("advance", (np.array([[0, np.nan, 0]] * 2), ZEROS)),
    r"observations have the shape \(2, 3\), not \(2, 3, 2\)": returning("observe", ZEROS),
    "observations of 'hen' have the shape": returning("observe", {"fox": FOX}),
    "'hen' is NaN": returning("observe", {"hen": np.full((2, 2, 2), np.nan), "fox": FOX}),
    "'fox' is wrong": returning("observe", {"hen": np.zeros((2, 2, 2)), "fox": FOX + 4}),
    "sparse rows reach beyond": returning("observe", Rows.from_dense(np.ones((2, 3, 5)))),
    "state 2 lies outside the state space of 'hen_0'": setting("states", ZEROS + 2),
    "positions have the shape": setting("positions", ZEROS),
    "forbids all the actions": setting("forbidden", np.ones((2, 3, 2))),
    r"super\(\).__init__": returning("__init__", None),
    r"must define observe\(\)": {"observe": ArrayGame.observe},
    r"class Settings\(GameSettings\)": {"Settings": None},
    r"Settings must define make_spec\(\)": {"Settings": GameSettings},
}


@pytest.mark.parametrize("complaint", MISTAKES)
def test_a_mistake_is_named(complaint):
    def play():
        games = build(type("Broken", (Farm,), MISTAKES[complaint]))
        games.begin([0, 1])
        games.step(np.ones((2, 3), int))

    with pytest.raises((InputError, TrainingError), match=complaint):
        play()


def test_the_guide_shows_the_example():
    guide = (EXAMPLE.parents[2] / "docs" / "array-games.md").read_text()
    assert EXAMPLE.read_text().split("\n", 2)[2] in guide
