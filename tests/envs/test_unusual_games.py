"""Users' games that report in their own way, run once in a process, or never end."""

import hashlib
import shutil
from pathlib import Path

import lives
import numpy as np
import pytest
from helpers import dmfg, sets, summary

from dmfg_rllib import DMFGQLConfig, load_policy
from dmfg_rllib.config.settings import game_settings
from dmfg_rllib.envs.kinds import kind_names
from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.checkpoint import Checkpoint


def three_steps(quirk):
    games = game_settings({"name": "lives:Shop", "quirk": quirk}).build(1)
    games.begin([0])
    return games, [games.step(np.array([[1, n % 2]])) for n in range(3)]


@pytest.mark.parametrize(
    "quirk",
    [
        *("text keys", "other keys", "only __all__", "never emptied", "None at the end"),
        *("arrays", "one array", "roster at reset", "no roster"),
    ],
)
def test_ways_to_report_the_same_game(quirk):
    games, steps = three_steps(quirk)
    assert games.returns.tolist() == [[3, 1]]
    assert [step.ended.item() for step in steps] == [False, False, True]
    assert [step.terminated.sum() for step in steps] == [0, 0, 2]
    assert steps[1].observations.dense(1).ravel().tolist() == [2, 2]


@pytest.mark.parametrize(
    ("quirk", "message"),
    [
        ("None reward", "paid '1' a reward of None"),
        ("two numbers", r"one number, and the game paid '1' \[1, 2\]"),
        ("both keys", "rewards name one agent twice: 1 and '1'"),
    ],
)
def test_rewards_that_are_refused(quirk, message):
    with pytest.raises(InputError, match=message):
        three_steps(quirk)


def hashes(count, digits, prefix=""):
    return [prefix + hashlib.md5(b"%d" % n).hexdigest()[:digits] for n in range(count)]


@pytest.mark.parametrize(
    ("agents", "teams"),
    [
        (["alice", "bob", "carol"], {"agent"}),
        (["agent_0_x", "agent_1_x"], {"agent"}),
        (hashes(4, 8, "taxi-"), {"taxi"}),
        (hashes(1000, 8, "taxi-"), {"taxi"}),
        (hashes(1000, 4), {"agent"}),
        ([f"{a}{b}-{ord(a) * ord(b)}" for a in "ABCDEFGH" for b in "KLMN"], {"agent"}),
        (["hub_0", *hashes(50, 8, "taxi-")], {"hub", "taxi"}),
        (["red_0", "blue_0"], {"red", "blue"}),
        (["red", "blue"], {"red", "blue"}),
        (["leader_0", "follower_0"], {"leader", "follower"}),
        (["leader0", "follower1", "scout2"], {"leader", "follower", "scout"}),
        (["side1_unit_0", "side2_unit_0"], {"side1_unit", "side2_unit"}),
        (["bus_101", "bus_102", "tram_201", "tram_202"], {"bus", "tram"}),
        (["boss", "minion_0", "minion_1"], {"boss", "minion"}),
    ],
)
def test_names_tell_kinds_only_if_they_are_numbered(agents, teams):
    assert set(kind_names(dict.fromkeys(agents), {}, None).values()) == teams


def test_other_names_go_by_spaces_unless_the_user_says():
    spaces = {"ann": 1, "bo": 1, "cy": 2}
    assert kind_names(spaces, {}, None) == {"ann": "agent", "bo": "agent", "cy": "cy"}
    assert kind_names(spaces, {"bo": "x"}, None) == {"ann": "ann", "bo": "x", "cy": "cy"}
    assert kind_names({"ann": 1, "bo": 1}, {}, "teams") == {"ann": "ann", "bo": "bo"}
    assert len(game_settings({"name": "lives:anonymous", "agents": 1000}).spec.kinds) == 1


def test_a_released_run_with_a_kind_for_each_agent_still_works(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "run-kind-for-each", old)
    names = sets({"game.names": ["ann", "bo"]})
    assert dmfg("train", "lives:Shop", "--games", 2, "--out", new, *names).status == 0
    assert dmfg("train", "lives:Shop", "--games", 8, "--out", old, "--resume").status == 0
    assert summary(old)["agent_steps"] == 8 * 2 * 3
    assert [len(Checkpoint.open(run).spec.kinds) for run in (old, new)] == [2, 1]
    for pair in ((old, new), (new, old)):
        assert dmfg("evaluate", *pair, "--games", 2, "--trust", "--json").json["games"] == 2
    assert load_policy(old, "ann").act([0], {"bo": 1}) in (0, 1)


@pytest.mark.parametrize(
    ("game", "settings"),
    [("Licensed", {}), ("Licensed", {"games_at_once": 1}), ("Global", {"games_at_once": 1})],
)
def test_a_simulator_that_runs_once_in_a_process(game, settings, tmp_path):
    # It is evaluated in the middle of every game that it trains on.
    often = {"evaluation.every": 1, "evaluation.games": 2, "iteration_rounds": 1, "round_steps": 4}
    run = tmp_path / "run"
    train = ("train", f"lives:{game}", "--out", run, *sets(often | settings))
    assert dmfg(*train, "--games", 2).status == 0
    assert dmfg(*train, "--games", 3, "--resume").status == 0
    assert summary(run)["agent_steps"] == 3 * 2 * 11
    assert summary(run)["evaluation"]["env_runners"]["episode_len_mean"] == 11
    assert (
        dmfg("evaluate", run, "random", run, "--games", 3, "--trust", "--json").json["games"] == 6
    )
    assert dmfg("report", run, "--trust").status == 0
    assert lives.Licensed.open == 0


@pytest.fixture
def _impatient(monkeypatch):
    for module in ("envs.array_game", "envs.adapter", "rllib.env_runner"):
        monkeypatch.setattr(f"dmfg_rllib.{module}.LONGEST_GAME", 40)


@pytest.mark.usefixtures("_impatient")
def test_a_game_that_never_ends_is_named_wherever_its_end_is_awaited(tmp_path):
    run = tmp_path / "run"
    assert dmfg("train", "lives:Endless", "--set", "agent_steps=2000", "--out", run).status == 0
    for words in (
        ("train", "lives:Endless", "--games", 2, "--out", tmp_path / "other"),
        ("evaluate", run, "--trust"),
        ("report", run, "--trust"),
    ):
        answer = dmfg(*words)
        assert answer.status == 2
        assert "not ended after 40 steps" in answer.err
        assert "game.max_steps" in answer.err
    assert dmfg("evaluate", run, "--trust", "--games", 2, "--set", "game.max_steps=50").status == 0
    algo = DMFGQLConfig().environment("lives:Endless").settings(games_at_once=1).build_algo()
    algo.train()
    with pytest.raises(InputError, match="not ended after 40 steps"):
        algo.evaluate()
    algo.stop()


@pytest.mark.usefixtures("_impatient")
def test_a_game_that_states_its_length_is_played_to_its_end():
    algo = DMFGQLConfig().environment("lives:Long", env_config={"max_cycles": 70}).build_algo()
    assert algo.evaluate()["env_runners"]["episode_len_mean"] == 70
    algo.stop()


@pytest.mark.usefixtures("_impatient")
def test_steps_that_no_learner_takes_do_not_hang_a_run(tmp_path):
    stuck = sets({"game.lives": {"a_0": "a" + "s" * 200}, "agent_steps": 99})
    assert "not ended after 40" in dmfg("train", "lives:Scripted", "--out", tmp_path, *stuck).err
