"""Real processes whose terminal or reader goes away."""

import os
import pty
import select
import signal
import subprocess
from contextlib import contextmanager

import pytest
from helpers import DMFG, TINY, summary, wait_for

from dmfg_rllib.runs.board import read_curves
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.storage import Folder

pytestmark = pytest.mark.cluster


@contextmanager
def training(run, *words, before=(), **streams):
    """It would save only at its end."""
    rarely = ["--set", "checkpoint.every_seconds=3600"]
    command = [*before, *DMFG, "train", *words, "--out", run, *rarely]
    with subprocess.Popen(command, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def has_trained(run):
    return "run/games" in read_curves(Folder.at(run))


def assert_saved_and_stopped(process, run):
    assert process.wait(120) == 130
    assert Checkpoint.open(run).manifest.progress.rounds == summary(run)["rounds"] > 0


@pytest.mark.parametrize("more", [[], ["--set", "shards=1"]])
def test_a_terminal_that_is_closed(more, tmp_path):
    ours, theirs = pty.openpty()
    words = ["battle", "--minutes", "10", *TINY, *more]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with training(tmp_path, *words, before=["setsid", "--ctty"], **streams) as process:
        os.close(theirs)
        while not has_trained(tmp_path):
            if select.select([ours], [], [], 0.2)[0]:
                os.read(ours, 1 << 16)
        os.close(ours)
        os.killpg(process.pid, signal.SIGHUP)  # as the shell does, on top of the system's own
        assert_saved_and_stopped(process, tmp_path)


def test_a_closed_pipe_on_standard_error(tmp_path):
    with training(tmp_path, "battle", "--minutes", "10", *TINY, stderr=subprocess.PIPE) as process:
        wait_for(lambda: b"agent-steps/s" in process.stderr.readline())
        process.stderr.close()
        assert_saved_and_stopped(process, tmp_path)


def test_a_closed_pipe_that_the_game_prints_to(tmp_path):
    with training(tmp_path, "mishaps:Chatty", "--minutes", "10", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert_saved_and_stopped(process, tmp_path)


def test_under_nohup_a_run_goes_on_to_its_end(tmp_path):
    words = ["mishaps:Chatty", "--games", "1500"]  # it prints more than a pipe holds
    with training(tmp_path, *words, before=["nohup"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        process.stdout.close()
        assert process.wait(120) == 0
    assert summary(tmp_path)["games"] == 1500
