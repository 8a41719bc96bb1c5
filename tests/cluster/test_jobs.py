"""Jobs on a cluster of two nodes. The last test takes the worker node away."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
import requests
import toys
import yaml
from helpers import DMFG, TINY, dmfg, summary, wait_for

pytestmark = pytest.mark.cluster


def submit(cluster, *words, options=(), **variables):
    command = [*DMFG, "submit", "--address", cluster.address, *options, "--", *map(str, words)]
    return subprocess.run(
        command, env=cluster.environment | variables, capture_output=True, text=True
    )


def test_a_job_ships_the_users_game_trains_on_the_second_node_and_is_evaluated(
    two_nodes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(toys.__file__, "my_game.py")
    Path("my.yaml").write_text(
        "game: my_game:Toy\nlearning: {batch_size: 32, lr: 0.01, gamma: 0.3}"
    )
    job = submit(
        two_nodes,
        "train",
        "my.yaml",
        "--games",
        300,
        "--out",
        "runs/my run",
        "--set",
        "runners=2",
        "--set",
        "shards=1",
    )
    assert job.returncode == 0, job.stderr
    assert "agent-steps/s" in job.stderr
    run = tmp_path / "runs" / "my run"
    assert summary(run)["runner_nodes"] == ["127.0.0.3"] * 2
    assert dmfg("evaluate", f"file://{run}", "--games", 10, "--json", "--trust").json["wins"] == 10
    assert not list(tmp_path.glob(".dmfg-job-*"))

    again = submit(two_nodes, "train", "my.yaml", "--out", "runs/my run")
    assert (again.returncode, "never overwritten" in again.stderr) == (2, True)


def test_a_request_without_the_token_or_with_a_wrong_one_is_refused(two_nodes, tmp_path):
    assert requests.get(f"{two_nodes.address}/api/jobs/", timeout=30).status_code == 401
    job = submit(two_nodes, "train", "battle", "--out", tmp_path, RAY_AUTH_TOKEN="wrong")
    assert (job.returncode, "refused the token" in job.stderr) == (2, True), job.stderr


def test_more_cpus_than_the_cluster_has_are_refused(two_nodes, tmp_path):
    job = submit(two_nodes, "train", "battle", "--out", tmp_path, "--set", "runners=4")
    assert (job.returncode, "the cluster has 3" in job.stderr) == (2, True), job.stderr


def test_a_search_runs_as_a_job(two_nodes, tmp_path):
    search = {"search": "grid", "reports": 1, "space": {"learning.lr": [0.001, 0.01]}}
    settings = {
        "game": {"name": "battle", "map_size": 12, "max_steps": 10},
        "iteration_rounds": 2,
        "tune": search,
    }
    (tmp_path / "search.yaml").write_text(yaml.safe_dump(settings))
    job = submit(two_nodes, "tune", tmp_path / "search.yaml", "--out", tmp_path / "out")
    assert job.returncode == 0, job.stderr
    assert (tmp_path / "out" / "best.yaml").exists()


def test_a_study_of_the_users_game_runs_as_a_job(two_nodes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(toys.__file__, "my_game.py")
    Path("my.yaml").write_text("game: my_game:Toy\ngames: 4\nstudy: {algos: [il, mfq], games: 2}")
    job = submit(two_nodes, "study", "--seeds", 1, "my.yaml", "--out", "study")
    assert job.returncode == 0, job.stderr
    assert len(list(tmp_path.glob("study/runs/*/*/summary.json"))) == 2
    assert dmfg("report", "study").status == 0


def test_training_carries_on_when_the_worker_node_is_killed(two_nodes, tmp_path):
    words = ["--games", 3000, "--set", "runners=1", "--set", "checkpoint.every_seconds=0.5"]
    job = submit(
        two_nodes, "train", "battle", "--out", tmp_path, *TINY, *words, options=["--detach"]
    )
    assert job.stdout.startswith("raysubmit_"), job.stderr
    wait_for(lambda: (tmp_path / "summary.json").exists() and summary(tmp_path)["games"] > 50)
    session = int((two_nodes.state / "worker.session").read_text())
    for pid in psutil.pids():
        if os.path.exists(f"/proc/{pid}") and os.getsid(pid) == session:  # noqa: PTH110
            os.kill(pid, signal.SIGKILL)
    at_kill = summary(tmp_path)
    wait_for(lambda: summary(tmp_path)["games"] > at_kill["games"] + 300)
    print(
        "seconds of training from the kill to 300 more games:",
        summary(tmp_path)["train_seconds"] - at_kill["train_seconds"],
    )
    wait_for(lambda: summary(tmp_path)["finished"])
    assert summary(tmp_path)["samples_trained"] > at_kill["samples_trained"] + 20_000
