import signal
import subprocess
import sys

import pytest
import yaml
from helpers import DMFG, TINY, changed_policies, dmfg, saved, summary, wait_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dmfg_rllib.runs.folder import RunWriter
from dmfg_rllib.storage import Folder


def events(run):
    return EventAccumulator(str(run)).Reload()


def test_a_run_folder(tiny_run):
    found = summary(tiny_run)
    assert (found["game"], found["algo"], found["agents"], found["policies"]) == (
        "battle",
        "dmfg-ql",
        6,
        6,
    )
    assert found["games"] == 8
    assert 0.9 * 8 * 20 * 6 < found["agent_steps"] <= 8 * 20 * 6
    assert 0 <= found["agent_steps"] - found["samples_trained"] < 6 * 16
    assert found["train_seconds"] > 0
    tags = events(tiny_run).Tags()
    curves = (
        "reward",
        "survivors",
        "entropy",
        "temperature",
        "q_network_loss",
        "mean_field_network_loss",
    )
    curves += ("prediction_error", "last_mean_error", "running_average_error")
    assert {f"{team}/{name}" for team in ("red", "blue") for name in curves} <= set(tags["scalars"])
    assert {"red/reward_by_agent", "blue/q_network_loss_by_agent"} <= set(tags["histograms"])


def test_the_resolved_config_repeats_the_run(tiny_run, tmp_path):
    answer = dmfg("train", tiny_run / "config.yaml", "--out", tmp_path)
    assert changed_policies(saved(tiny_run), saved(tmp_path)) == set()
    assert answer.out == ""
    assert all(
        words in answer.err
        for words in ("8 games", "agent-steps/s", "left", "tensorboard --logdir")
    )


def test_options_beat_assignments_which_beat_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "game: Battle\ngame.max_steps: 2\nalgo: MFQ\nseed: 1\nminutes: 9\n"
    text += "learning:\n  lr: 1e-2\n  gamma: 0.5\n"
    (tmp_path / "my.yml").write_text("\ufeff" + text, newline="\r\n")
    assert (
        dmfg(
            "train",
            "my.yml",
            "--games",
            1,
            "--seed",
            3,
            "--set",
            "seed=2",
            "--set",
            "learning.gamma=0.25",
        ).status
        == 0
    )
    (run,) = (tmp_path / "runs").iterdir()
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert (config["algo"], config["seed"], config["games"], config["minutes"]) == (
        "mfq",
        3,
        1,
        None,
    )
    assert (config["learning"]["lr"], config["learning"]["gamma"]) == (0.01, 0.25)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("batle", "Unknown game 'batle'. Did you mean 'battle'?"),
        ("battle --algo dmfg-q", "Did you mean 'dmfg-ql'?"),
        ("battle --set game.mapsize=3", "Did you mean 'game.map_size'?"),
        ("battle --set lr=0.1", "Did you mean 'learning.lr'?"),
        ("battle --set runers=1", "Did you mean 'runners'?"),
        ("battle --set agents.red.learning.gama=1", "Did you mean 'agents.red.learning.gamma'?"),
        ("battle --set learning.gamma=1.5", "learning.gamma"),
        ("battle --set learning.lr=.nan", "finite"),
        ("battle --set learning=3", "section"),
        ("battle --set learning.hidden=[", "not valid YAML"),
        ("battle --set seed", "KEY=VALUE"),
        ("battle --games 0", "games"),
        ("battle --set game.map_size=800 --set learning.hidden=[1024]", "GiB of memory"),
        ("battle --set learning.replay_size=1000000000", "GiB of memory"),
        ("battle --set game.map_size=4000", "limit is 65,535"),
        ("battle --set shards=51", "50 policies"),
        ("battle --set agents.red.weights_from=nowhere", "no run at nowhere"),
        ("battle --set practice.start=sideways", "practice.start"),
        ("battle --set practice.map_size=40", "must keep the game's agents"),
        ("battle --set practice.name=gather", "not the game"),
        ("battle --set device=gpu", "'cpu' or 'cuda'"),
        ("battle --set device=cuda --set shards=1", "Shards learn on the CPU"),
        ("battle --set agent_steps=9 --set agents.*.frozen=true", "all agents are frozen"),
        ("missing.yaml", "Cannot read missing.yaml"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(words, message, tmp_path):
    answer = dmfg("train", *words.split(), "--out", tmp_path / "run")
    assert (answer.status, message in answer.err) == (2, True), answer.err
    assert not (tmp_path / "run").exists()


def test_a_gpu_that_is_not_there_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    answer = dmfg("train", "battle", "--set", "device=CUDA", "--out", tmp_path / "run")
    assert (answer.status, "GPU. Set device=cpu" in answer.err) == (2, True), answer.err
    assert not (tmp_path / "run").exists()


def test_a_run_practises_on_short_games_stops_at_its_steps_and_is_judged_on_long_ones(tmp_path):
    words = ["--set", "practice.max_steps=3", "--set", "agent_steps=1000"]
    assert dmfg("train", "battle", *TINY, *words, "--out", tmp_path).status == 0
    done = summary(tmp_path)
    assert done["game_steps"] == 3 * done["games"]
    assert 1000 <= done["agent_steps"] < 1000 + 4 * 16 * 6
    # 20 steps at -0.005 each, for a bot that stands still and is never killed.
    match = dmfg("evaluate", tmp_path, "toys:stand_still", "--games", 2, "--json").json
    assert match["opponents"][0]["opponent_reward"] == pytest.approx(-0.1)


def test_more_cpus_than_exist_are_refused(tmp_path):
    answer = dmfg("train", "battle", *TINY, "--set", "runners=999", "--out", tmp_path / "run")
    assert (answer.status, "999 CPUs are needed" in answer.err) == (2, True), answer.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"game: battle\n  seed: [", "line 2"),
        (b"game: battle\nseed: 1\nseed: 2", "'seed' is set twice"),
        (b"", "key: value"),
        (b"seed: 1", "No game is named"),
        (b"game: !!python/name:os.getcwd", "not valid YAML"),
        (b"game: battle # caf\xe9", "UTF-8"),
    ],
)
def test_broken_yaml(text, message, tmp_path):
    (tmp_path / "bad.yaml").write_bytes(text)
    answer = dmfg("train", tmp_path / "bad.yaml")
    assert (answer.status, message in answer.err) == (2, True), answer.err


def test_a_run_is_never_overwritten_or_changed_or_written_twice(tiny_run):
    before = {file: file.read_bytes() for file in tiny_run.rglob("*") if file.is_file()}
    train = ["train", "battle", "--out", tiny_run]
    assert "never overwritten" in dmfg(*train).err
    assert "the run has 0.003" in dmfg(*train, "--resume", "--set", "learning.lr=0.5").err
    assert (
        "game is battle, not gather" in dmfg("train", "gather", "--out", tiny_run, "--resume").err
    )
    inner = max((tiny_run / "checkpoints").iterdir())
    assert "one checkpoint" in dmfg("train", "battle", "--out", inner, "--resume").err
    writer = RunWriter(Folder.at(tiny_run))
    assert "Another process is writing" in dmfg(*train, "--resume", "--games", 9).err
    writer.close()
    assert all(file.read_bytes() == data for file, data in before.items())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_and_ends_bit_for_bit(number, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    words = [
        "train",
        "battle",
        "--games",
        "400",
        *TINY,
        "--set",
        "checkpoint.every_seconds=0.2",
        "--out",
    ]
    process = subprocess.Popen([*DMFG, *words, broken], stderr=subprocess.PIPE, text=True)
    wait_for(lambda: (broken / "summary.json").exists() and summary(broken)["games"] > 20)
    process.send_signal(number)
    stderr = process.communicate()[1]
    assert summary(broken)["games"] < 400
    if number == signal.SIGINT:
        assert (process.returncode, "--resume" in stderr) == (130, True)
        assert events(broken).Scalars("run/games")[-1].value == summary(broken)["games"]
    assert dmfg(*words, broken, "--resume").status == dmfg(*words, whole).status == 0
    for holds in ("weights", "training", "rollout"):
        assert changed_policies(saved(whole, holds), saved(broken, holds)) == set()
    assert summary(whole)["agent_steps"] == summary(broken)["agent_steps"]
    steps = [event.step for event in events(broken).Scalars("run/games")]
    assert steps == sorted(set(steps))
    assert steps[-1] == summary(broken)["agent_steps"]


def test_help_loads_nothing_heavy():
    script = (
        "import sys, dmfg_rllib.cli.main; assert not {'ray', 'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "train" in dmfg("--help").out
