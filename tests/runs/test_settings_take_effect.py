"""A setting does what it says, or is refused."""

import shutil
from pathlib import Path

import pytest
import yaml
from helpers import TINY, changed_policies, dmfg, saved, summary
from hypothesis import given
from hypothesis import strategies as st

from dmfg_rllib import DMFGACConfig
from dmfg_rllib.config.layers import as_layer
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import resolve
from dmfg_rllib.errors import InputError
from dmfg_rllib.launch.search import read_search
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.storage import Folder
from dmfg_rllib.studies.continuation import Continuation
from dmfg_rllib.studies.definition import read_study

SMALL_GAME = {"game": {"name": "battle", "map_size": 12, "team_size": 3, "max_steps": 10}}


def plans(*layers):
    settings = resolve(SMALL_GAME, *map(as_layer, layers))
    policies = RunSpec(settings).policies
    assert RunSpec(resolve(settings.as_data())).policies == policies  # as config.yaml repeats it
    return policies


@pytest.mark.parametrize(("mine", "theirs"), [("dmfg-ql", "mfac"), ("dmfg-ac", "il")])
def test_agents_get_the_defaults_of_their_own_algorithm(mine, theirs):
    common = {"learning.batch_size": 7, "agents.blue_1.learning.gamma": 0.5}
    mixed = plans(common, {"algo": mine, "agents.blue.algo": theirs})
    for team, algo in (("red", mine), ("blue", theirs)):
        alone = plans(common, {"algo": algo})
        assert all(mixed[f"{team}_{n}"] == alone[f"{team}_{n}"] for n in range(3))
    assert mixed["red_0"].learning.lr != mixed["blue_0"].learning.lr


def test_a_step_size_that_is_set_for_some_agents_is_constant_for_them():
    policies = plans({"agents.red.learning.lr": 0.01})
    assert policies["red_0"].learning.lr_decay_steps is None
    assert policies["blue_0"].learning.lr_decay_steps == 500_000
    asked = plans({"agents.red.learning.lr": 0.01, "learning.lr_decay_steps": 9})
    assert asked["red_0"].learning.lr_decay_steps == 9


SEATS = {"*": range(6), "red": range(3), "red_0": [0], "*_1": [1, 4], "blue_1": [4]}
ENTRY = st.dictionaries(st.sampled_from(["n_step", "target_every"]), st.integers(2, 9))


@given(st.lists(st.dictionaries(st.sampled_from(list(SEATS)), ENTRY), max_size=3))
def test_the_last_word_wins_setting_by_setting(layers):
    expected = [{"n_step": 1, "target_every": 10} for _ in range(6)]
    for layer in layers:
        for selector, learning in layer.items():
            for seat in SEATS[selector]:
                expected[seat] |= learning
    policies = plans(*({"agents": {k: {"learning": v} for k, v in one.items()}} for one in layers))
    assert [
        plan.learning.model_dump(include={"n_step", "target_every"}) for plan in policies.values()
    ] == expected


def test_set_wins_over_the_file_and_the_same_command_resumes(tmp_path):
    still = {"lr": 0, "mean_field_lr": 0}
    agents = {"red_0": {"learning": still}, "red": {"learning": still}}
    (file := tmp_path / "run.yaml").write_text(
        yaml.safe_dump({"game": "battle", "agents": agents}, sort_keys=False)
    )
    run = tmp_path / "run"
    command = ["train", file, "--out", run, *TINY, "--set", "agents.red_0.learning.lr=0.01"]
    assert dmfg(*command, "--games", 4).status == 0
    before = saved(run)
    assert dmfg(*command, "--games", 8, "--resume").status == 0
    assert changed_policies(before, saved(run)) == {"red_0", "blue_0", "blue_1", "blue_2"}
    refused = dmfg("train", file, "--out", run, "--resume", "--games", 9)
    assert (refused.status, "agents.red_0.learning.lr" in refused.err) == (2, True)


def test_a_number_in_a_file_and_in_a_dotted_key_select_one_agent():
    layers = {"agents": {0: {"algo": "il"}}}, as_layer({"agents.0.learning.gamma": 0.5})
    plan = RunSpec(resolve({"game": {"name": "toys:Motley"}}, *layers)).policies["0"]
    assert (plan.algo, plan.learning.gamma) == ("il", 0.5)


@pytest.mark.parametrize("option", [("--minutes", 30), ("--games", 10**6)])
def test_an_option_keeps_the_files_agent_steps(option, tmp_path):
    (file := tmp_path / "run.yaml").write_text("game: battle\nagent_steps: 500")
    assert dmfg("train", file, *option, "--out", tmp_path / "run", *TINY).status == 0
    assert 500 <= summary(tmp_path / "run")["agent_steps"] < 1000


@pytest.mark.parametrize("words", [("--games", 2), ("--set", "games=2")])
def test_two_limits_in_one_command_both_hold(words, tmp_path):
    assert dmfg("train", "battle", "--minutes", 30, *words, "--out", tmp_path, *TINY).status == 0
    assert (summary(tmp_path)["games"], Checkpoint.open(tmp_path).settings.minutes) == (2, 30)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--algo dmfg-ac --set learning.temperature=0.3", "dmfg-ac does not use it"),
        ("--set learning.entropy_bonus=0.3", "learning.entropy_bonus would have no effect"),
        ("--algo il --set learning.mean_field_lr=0.1", "il does not use it"),
        ("--algo il --set mean_field.nearest=3", "mean_field.nearest would have no effect"),
        ("--set learning.matched=true", "dmfg-ql does not use it"),
        ("--set learning.anneal_steps=9", "initial_temperature is not set"),
        ("--set learning.network=toys:Cnn --set learning.hidden=[9]", "replaces those layers"),
        ("--set agents.red.algo=mfac --set agents.red.learning.n_step=2", "agents.red.learning"),
        ("--set agents.red.frozen=true", "'red_0' is frozen and has no weights_from"),
        (
            "--set game.team_size=3 --set agents.red.policy=all --set agents.red.weights_from=RUN",
            "different policies",
        ),
        ("--set agents.red.weights_from=RUN --set learning.mean_field_gain=3", "mean_field_gain"),
    ],
)
def test_refusals(words, message, tiny_run, tmp_path):
    words = words.replace("RUN", str(tiny_run)).split()
    answer = dmfg("train", "battle", "--games", 1, "--out", tmp_path / "run", *words)
    assert (answer.status, message in answer.err) == (2, True), answer.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("command", "section"),
    [
        ("study", "study: {algos: [il, mfq], vary: {learning.epochs: [1, 2]}}"),
        ("tune", "tune: {space: {algo: [il, mfq], learning.epochs: [1, 2]}}"),
    ],
)
def test_a_comparison_of_what_no_arm_uses_is_refused(command, section, tmp_path):
    (file := tmp_path / "compare.yaml").write_text(f"game: battle\n{section}")
    answer = dmfg(command, file, "--out", tmp_path / "out")
    assert (answer.status, "learning.epochs would have no effect" in answer.err) == (2, True)


def test_a_setting_may_be_idle_in_some_arms(tmp_path):
    (file := tmp_path / "compare.yaml").write_text(
        "game: battle\nlearning.epochs: 2\nstudy: {algos: [il, mfac]}"
    )
    assert (
        len(Continuation(read_study(file, {}), Folder.at(tmp_path / "out"), print).study.arms) == 2
    )
    file.write_text("game: battle\nlearning.epochs: 2\ntune: {space: {algo: [il, mfac]}}")
    assert read_search(file).settings({"algo": "il"}).learning.epochs == 2


def test_python_is_held_to_the_same():
    config = DMFGACConfig().environment("battle").training(temperature=0.3)
    with pytest.raises(InputError, match="dmfg-ac does not use it"):
        config.build_algo()


def test_a_setting_that_some_agents_use_is_taken(tmp_path):
    words = ["--set", "agents.red.algo=mfac", "--set", "learning.epochs=2"]
    assert dmfg("train", "battle", "--games", 1, "--out", tmp_path, *TINY, *words).status == 0


def test_a_released_config_with_idle_settings_trains(tmp_path):
    config = Path(__file__).parents[1] / "fixtures" / "run-format-1" / "config.yaml"
    data = yaml.safe_load(config.read_text()) | {"agents": {"red": {"frozen": True}}}
    data["learning"] |= {"entropy_bonus": 0.3, "matched": True}
    (file := tmp_path / "config.yaml").write_text(yaml.safe_dump(data))
    assert dmfg("train", file, "--algo", "il", "--out", tmp_path / "run").status == 0


def test_a_released_run_of_a_users_game_keeps_its_units(tmp_path):
    run = shutil.copytree(
        Path(__file__).parents[1] / "fixtures" / "run-kind-for-each", tmp_path / "run"
    )
    assert dmfg("train", "lives:Shop", "--out", run, "--resume", "--games", 40).status == 0
    learning = Checkpoint.open(run).settings.learning
    assert (learning.standardise_observations, learning.crowd_damping) == (False, False)
    assert (learning.reward_scale, learning.execution_noise) == (1, 0.2)
    assert summary(run)["games"] == 40
