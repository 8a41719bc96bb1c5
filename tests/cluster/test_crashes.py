import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import DMFG, SMALL, TINY, changed_policies, dmfg, saved, sets, summary, wait_for

from dmfg_rllib.cli.main import app
from dmfg_rllib.config.layers import as_layer
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.errors import TrainingError
from dmfg_rllib.launch.training import train
from dmfg_rllib.notices import RunWarning
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.request import new_settings
from dmfg_rllib.storage import Folder

pytestmark = pytest.mark.cluster


def test_sigkill_at_20_random_moments_loses_nothing(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    words = ["train", "battle", "--games", "2500", *TINY, "--out"]
    # Children start from a process that has done its imports, which keeps 20 starts quick.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dmfg_rllib.launch.training"])
    rng, during_a_save, rounds = np.random.default_rng(0), 0, 0

    def unfinished():
        return [
            each
            for each in (broken / "checkpoints").iterdir()
            if not (each / "checkpoint.json").exists()
        ]

    for kill in range(20):
        options = [
            str(broken),
            "--set",
            "checkpoint.every_seconds=0.01",
            *["--resume"] * (kill > 0),
        ]
        process = context.Process(target=app, args=([*words, *options],))
        process.start()
        wait_for(lambda: (broken / "summary.json").exists() and summary(broken)["rounds"] > rounds)  # noqa: B023
        time.sleep(rng.uniform(0, 0.1))
        if kill % 2:
            wait_for(unfinished, pause=0)
        process.kill()
        process.join()
        during_a_save += bool(unfinished())
        assert len(saved(broken)) == len(saved(broken, "training")) == 6
        rounds = summary(broken)["rounds"]
    assert during_a_save >= 3
    assert dmfg(*words, broken, "--resume", "--set", "checkpoint.every_seconds=60").status == 0
    assert dmfg(*words, whole).status == 0
    for holds in ("weights", "training"):
        assert changed_policies(saved(whole, holds), saved(broken, holds)) == set()


@pytest.mark.parametrize("every_seconds", [0.05, 600])
def test_a_full_disk_stops_the_run_and_keeps_its_last_checkpoint(every_seconds, tmp_path):
    """On a real file system of 4 MB, which checkpoints or else events fill."""
    disk, copy = tmp_path / "disk", tmp_path / "copy"
    disk.mkdir()
    options = sets(
        {
            "learning.replay_size": 100_000,
            "checkpoint.every_seconds": every_seconds,
            "iteration_rounds": 1,
            "checkpoint.keep": 1,
        }
    )
    script = 'mount -t tmpfs -o size=4m tmpfs "$DISK" || exit 77; '
    script += '"$@"; status=$?; cp -r "$DISK/run" "$COPY"; exit $status'
    command = [*DMFG, "train", "battle", "--minutes", "2", "--out", disk / "run", *TINY, *options]
    variables = os.environ | {"DISK": str(disk), "COPY": str(copy)}
    ended = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "sh", *command],
        env=variables,
        capture_output=True,
        text=True,
    )
    if ended.returncode == 77 or ended.stderr.startswith("unshare:"):
        pytest.skip("cannot mount a small file system here")
    assert (ended.returncode, "No space left" in ended.stderr, "Traceback" in ended.stderr) == (
        1,
        True,
        False,
    ), ended.stderr
    games = summary(copy)["games"]
    assert games > 0 or every_seconds > 1
    assert dmfg("train", "battle", "--out", copy, "--resume", "--games", games + 30).status == 0


def test_two_processes_cannot_write_to_one_run(tmp_path):
    command = [*DMFG, "train", "battle", "--games", "200", "--out", tmp_path, *TINY]
    rivals = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    outcomes = sorted((each.communicate()[1], each.returncode)[::-1] for each in rivals)
    assert [status for status, _ in outcomes] == [0, 2]
    assert "Another process" in outcomes[1][1] or "never overwritten" in outcomes[1][1]
    assert summary(tmp_path)["games"] == 200


def test_sigkill_in_the_first_save(tmp_path, tiny_run):
    words = ["train", "battle", "--games", "8", *TINY, "--out"]
    script = "import os; from dmfg_rllib.cli.main import main; "
    script += "os.fsync = lambda file: os.kill(os.getpid(), 9); main()"
    killed = subprocess.run([sys.executable, "-c", script, *words, tmp_path / "a"])
    assert killed.returncode == -signal.SIGKILL
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    for run, resume in ((tmp_path / "a", []), (tmp_path / "b", ["--resume"])):
        assert dmfg(*words, run, *resume).status == 0
        assert changed_policies(saved(run), saved(tiny_run)) == set()


def test_a_game_that_fails_on_a_runner_is_saved_with_its_traceback(tmp_path):
    words = ["train", "mishaps:Failing", "--minutes", "10", "--out", tmp_path, "--set", "runners=1"]
    variables = os.environ | {"MISHAP": "bug"}
    ended = subprocess.run([*DMFG, *words], env=variables, capture_output=True, text=True)
    assert (ended.returncode, "ZeroDivisionError" in ended.stderr) == (1, True), ended.stderr
    assert Checkpoint.open(tmp_path).manifest.progress.games == summary(tmp_path)["games"] > 100


@pytest.mark.usefixtures("local_ray")
def test_shards_follow_a_renamed_run_fall_back_from_damage_and_save_nothing_once_dead(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"

    def run(folder, games, resume, watch):
        layer = as_layer({"game": "battle", "shards": 2, "games": games, **SMALL})
        train(RunSpec(new_settings(layer)), Folder.at(folder), resume, watch)

    def kill_a_shard(algorithm, result):
        if result:
            pids = algorithm.learner_group.foreach_learner(lambda learner: os.getpid())
            os.kill(pids[0], signal.SIGKILL)

    with pytest.warns(RunWarning, match="moved"):
        run(old, 8, False, lambda algorithm, result: result or old.rename(new))
    assert (old.exists(), summary(new)["games"]) == (False, 8)
    part = next(new.glob("checkpoints/000001/training-0-*"))
    part.write_bytes(part.read_bytes()[::-1])
    with (
        pytest.warns(RunWarning, match="damaged"),
        pytest.raises(TrainingError, match="shard died"),
    ):
        run(new, 1000, True, kill_a_shard)
    assert sorted(each.name for each in new.glob("checkpoints/*")) == ["000000", "000001"]
