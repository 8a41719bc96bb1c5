"""What `dmfg tune` and `dmfg submit` check and pack before any cluster is involved."""

import os
import zipfile
from pathlib import Path

import pytest
import yaml
from helpers import dmfg
from ray._private import ray_constants

from dmfg_rllib.cli.submit import parse
from dmfg_rllib.errors import InputError
from dmfg_rllib.launch import shipping
from dmfg_rllib.launch.shipping import pack
from dmfg_rllib.runs.folder import MARKER_VARIABLE


@pytest.mark.parametrize(
    ("section", "message"),
    [
        (None, "no `tune:` section"),
        ({"space": {"learning.lrr": [1]}}, "Did you mean 'learning.lr'"),
        ({"space": {"learning.gamma": {"uniform": [0.5, 1.5]}}}, "learning.gamma"),
        ({"space": {"learning.lr": {"log_uniform": [0, 1]}}}, "above 0"),
        ({"space": {"learning.n_step": {"uniform": [1, 5]}}}, "`integer`"),
        ({"space": {"learning.lr": {"uniform": [0, 1]}}, "search": "grid"}, "needs a list"),
        ({"space": {"learning.hidden": [[4], [8]]}, "scheduler": "pbt"}, "keep shapes"),
        ({"space": {"games": [1, 2]}}, "tune.reports"),
        ({"space": {"seed": [1]}, "trails": 3}, "Did you mean 'tune.trials'"),
    ],
)
def test_a_bad_search_is_refused_before_it_starts(section, message, tmp_path):
    (tmp_path / "search.yaml").write_text(
        yaml.safe_dump({"game": "battle"} | ({"tune": section} if section else {}))
    )
    answer = dmfg("tune", tmp_path / "search.yaml", "--out", tmp_path / "out")
    assert (answer.status, message in answer.err) == (2, True), answer.err
    assert not (tmp_path / "out").exists()


def test_a_job_gets_the_users_code_and_nothing_private(tmp_path, monkeypatch):
    shipped = ["my_game.py", "sibling.py", "rules/__init__.py", "maps/one.txt"]
    private = [
        ".git/config",
        ".env",
        "env/pyvenv.cfg",
        "env/a.py",
        "runs/old/config.yaml",
        "notes.txt",
        "maps/.key",
    ]
    for name in shipped + private:
        (tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "work" / name).touch()
    monkeypatch.chdir(tmp_path / "work")
    Path("my.yaml").write_text("game: my_game:make\nagents: {red: {weights_from: runs/old}}")
    staging = tmp_path / "staging"
    staging.mkdir()
    command = [
        "train",
        "--games",
        "5",
        "my.yaml",
        "--out",
        "runs/a; b",
        "--set",
        "agents.blue.weights_from=runs/old",
    ]
    shipment = pack(parse(*command, "--resume"), [Path("maps")], staging)
    arguments = shipment.arguments
    with zipfile.ZipFile(shipment.archive) as archive:
        files, settings = set(archive.namelist()), yaml.safe_load(archive.read("settings.yaml"))

    assert {name for name in files if not name.startswith("dmfg_rllib/")} == {
        *shipped,
        "settings.yaml",
    }
    assert {"dmfg_rllib/__main__.py", "dmfg_rllib/runs/folder.py"} <= files
    assert "dmfg_rllib/studies/page.html" in files
    assert not any("__pycache__" in name for name in files)
    old = str(Path.cwd() / "runs/old")
    assert settings["agents"]["red"]["weights_from"] == old
    out = f"--out={Path.cwd()}/runs/a; b"
    assert arguments == [
        "train",
        "settings.yaml",
        out,
        f'--set=agents.blue.weights_from="{old}"',
        "--games=5",
        "--resume",
    ]


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("train --seed 0 it --trust --minutes=0.5", ["--minutes=0.5", "--seed=0", "--trust"]),
        ("study --seeds 2 it", ["--seeds=2"]),
        ("tune it", []),
    ],
)
def test_a_job_keeps_every_option_of_its_command(line, options):
    command = parse(*line.split(), "--out", "s3://bucket/run")
    assert (command.source, command.out, command.options) == ("it", "s3://bucket/run", options)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian battle", "Did you mean 'train'"),
        ("train battle --games many", "Invalid value for"),
        ("train battle --seeds 2", "No such option"),
        ("tune", "Missing argument"),
    ],
)
def test_a_command_that_would_be_refused_is_not_submitted(line, message):
    answer = dmfg("submit", "--address", "http://127.0.0.1:1", "--", *line.split(), "--out", "/run")
    assert (answer.status, message in answer.err) == (2, True), answer.err


@pytest.mark.parametrize(
    ("settings", "is_path"),
    [
        ("game: ride-pool", True),
        ("study: {vary: {game.name: [battle, ride-pool]}}", True),
        ("game: my_game:make", False),
    ],
)
def test_a_game_says_which_of_its_settings_are_paths(settings, is_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("town").mkdir()
    Path("my.yaml").write_text(f"{settings}\ngame.city: town\nalgo: town")
    command = parse("study", "my.yaml", "--out", "/run", "--set", "practice.city=town")
    assignment = pack(command, [], tmp_path).arguments[-1]
    shipped = yaml.safe_load(Path("settings.yaml").read_text())
    city = str(Path.cwd() / "town") if is_path else "town"
    assert (shipped["game.city"], shipped["algo"]) == (city, "town")
    assert yaml.safe_load(assignment.removeprefix("--set=practice.city=")) == city


def test_the_limit_is_rays_and_holds_for_what_is_sent(tmp_path, monkeypatch):
    assert shipping._MOST_BYTES == ray_constants.DASHBOARD_CLIENT_MAX_SIZE
    monkeypatch.chdir(tmp_path)

    def packed():
        return pack(
            parse("train", "battle", "--out", "/run"), [Path("data")], tmp_path
        ).archive.read_bytes()

    Path("data").write_bytes(bytes(4_000_000))
    first = packed()
    assert len(first) < 4_000_000
    monkeypatch.setattr(shipping, "_MOST_BYTES", len(first))
    os.utime("data", (10**9, 10**9))
    assert packed() == first
    monkeypatch.setattr(shipping, "_MOST_BYTES", len(first) - 1)
    with pytest.raises(InputError, match="Zipped, the job's files are above"):
        packed()


def test_results_are_never_put_where_they_would_vanish(tmp_path, monkeypatch):
    assert (
        "vanish" in dmfg("submit", "--address", "http://127.0.0.1:1", "--", "train", "battle").err
    )
    in_job = tmp_path / "runtime_resources" / "working_dir_files" / "_ray_pkg_1"
    in_job.mkdir(parents=True)
    monkeypatch.chdir(in_job)
    assert "would vanish" in dmfg("train", "battle").err
    monkeypatch.setenv(MARKER_VARIABLE, str(tmp_path / "elsewhere" / "marker"))
    assert "does not share" in dmfg("train", "battle", "--out", tmp_path / "run").err
