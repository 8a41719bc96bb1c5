import multiprocessing
import os
import subprocess
import time

import numpy as np
import pytest
from helpers import DMFG, TINY, changed_policies, dmfg, saved, sets, summary, wait_for

from dmfg_rllib.cli.main import app

pytestmark = pytest.mark.cluster


def test_sigkill_at_20_random_moments_loses_nothing(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    words = ["train", "battle", "--games", "2500", *TINY, "--out"]
    # Children start from a process that has done its imports, which keeps 20 starts quick.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dmfg_rllib.rllib.training"])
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
    train = [*DMFG, "train", "battle", "--minutes", "2", "--out", disk / "run", *TINY, *options]
    variables = os.environ | {"DISK": str(disk), "COPY": str(copy)}
    ended = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "sh", *train],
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
