import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, changed_policies, dmfg, saved, summary

from dmfg_rllib import load_policy
from dmfg_rllib.errors import InputError
from dmfg_rllib.notices import RunWarning
from dmfg_rllib.runs.manifest import checksum

FIXTURE = Path(__file__).parents[1] / "fixtures" / "run-format-1"
VIEW = np.zeros((13, 13, 5), np.float32)


@pytest.fixture
def run(tiny_run, tmp_path):
    return Path(shutil.copytree(tiny_run, tmp_path / "run"))


def newest(run):
    return max((run / "checkpoints").iterdir())


def edit_manifest(run, change):
    path = newest(run) / "checkpoint.json"
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest | {"crc32": checksum(manifest)}))


def test_a_checkpoint_is_json_and_tensors(tiny_run):
    assert {file.suffix for file in newest(tiny_run).iterdir()} == {".json", ".safetensors"}


def test_a_stored_run_of_format_1_opens_whole(tmp_path):
    expected = json.loads((FIXTURE.parent / "run-format-1.json").read_text())
    policy = load_policy(FIXTURE, "red_0")
    found = policy.probabilities(VIEW + 0.5, {"blue_0": 3}, explore=True)
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-5)
    assert dmfg("evaluate", FIXTURE, "--games", 2, "--json").json["games"] == 2
    run = Path(shutil.copytree(FIXTURE, tmp_path / "run"))
    assert dmfg("train", "battle", "--out", run, "--games", 6, "--resume").status == 0
    assert summary(run)["games"] == 6
    assert (
        saved(run, "training")["red_0"]["updates"]
        > saved(FIXTURE, "training")["red_0"]["updates"]
        > 0
    )


def test_one_agent_loads_without_ray_or_the_game(tiny_run):
    script = f"""
import sys, numpy
from dmfg_rllib import load_policy
policy = load_policy({str(tiny_run)!r}, "red_1", seed=0)
assert policy.act(numpy.zeros((13, 13, 5)), {{"red_2": 12, "blue_0": 17}}) in range(21)
import dmfg_rllib.envs.adapter, dmfg_rllib.agents.rollout, dmfg_rllib.equilibrium.solver
assert "ray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_seed_repeats_a_policys_actions(tiny_run):
    def actions(seed):
        policy = load_policy(tiny_run, "red_1", seed=seed)
        return [policy.act(VIEW, {}, explore=True) for _ in range(30)]

    assert actions(1) == actions(1) != actions(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: load_policy(run, "red_11"), "Did you mean 'red_1'"),
        (lambda run: load_policy(run, "red_1").act(VIEW.T), "shape"),
        (lambda run: load_policy(run, "red_1").act(VIEW * np.nan), "NaN"),
        (lambda run: load_policy(run, "red_1").act(VIEW, {"green_0": 1}), "Unknown agent"),
        (lambda run: load_policy(run, "red_1").act(VIEW, {"blue_0": 21}), "no action 21"),
    ],
)
def test_a_policy_refuses_bad_input(call, message, tiny_run):
    with pytest.raises(InputError, match=message):
        call(tiny_run)


@pytest.mark.parametrize("key", ["game", "learning", "mean_field"])
def test_code_that_a_run_names_is_not_imported_unless_trusted(key, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(f"planted_{key}.py").write_text("open('imported', 'w').close()\n")
    field = {"game": "name", "learning": "network", "mean_field": "function"}[key]
    edit_manifest(
        run, lambda manifest: manifest["settings"][key].update({field: f"planted_{key}:make"})
    )
    if key == "learning":
        with pytest.raises(InputError, match="trust"):
            load_policy(run, "red_0")
    else:
        load_policy(run, "red_0").act(VIEW)
    for command in (
        ["evaluate", run],
        ["replay", run, "--out", "a.gif"],
        ["train", "battle", "--out", run, "--resume"],
    ):
        assert dmfg(*command).status == 2
    assert not Path("imported").exists()
    dmfg("evaluate", run, "--trust")
    assert Path("imported").exists()


def part(run, name="weights"):
    return next(newest(run).glob(f"{name}-0-*"))


def flip_a_bit(run, name="weights"):
    data = bytearray(part(run, name).read_bytes())
    data[-5] ^= 1
    part(run, name).write_bytes(data)


def change_a_digit(run):
    file = newest(run) / "checkpoint.json"
    assert '"seed": 0' in file.read_text()
    file.write_text(file.read_text().replace('"seed": 0', '"seed": 1'))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "missing"),
        (lambda run: shutil.rmtree(run / "checkpoints"), "no finished checkpoint"),
        (flip_a_bit, "checksum"),
        (lambda run: part(run).unlink(), "cannot be read"),
        (change_a_digit, "checkpoint.json does not match its checksum"),
        (lambda run: (newest(run) / "checkpoint.json").write_text('{"format": 1, "pro'), "damaged"),
        (lambda run: (newest(run) / "checkpoint.json").write_text("[]"), "damaged"),
        (lambda run: edit_manifest(run, lambda m: m.pop("spec")), "spec in checkpoint.json"),
        (lambda run: edit_manifest(run, lambda m: m["parts"].pop(0)), "no weights for 'red_0'"),
        (
            lambda run: edit_manifest(run, lambda m: m["parts"][0].update(file="../x.safetensors")),
            "damaged",
        ),
    ],
)
def test_a_missing_or_damaged_run_is_named(damage, message, run):
    shutil.rmtree(run / "checkpoints" / "000000")
    damage(run)
    for answer in (dmfg("evaluate", run), dmfg("train", "battle", "--out", run, "--resume")):
        assert (answer.status, message in answer.err) == (2, True), answer.err


def test_a_newer_format_is_refused_and_not_passed_over(run):
    edit_manifest(run, lambda manifest: manifest.update(format=3))
    for answer in (dmfg("evaluate", run), dmfg("train", "battle", "--out", run, "--resume")):
        assert (answer.status, "Upgrade" in answer.err) == (2, True), answer.err


def test_other_line_endings_and_indents_are_no_damage(run):
    file = newest(run) / "checkpoint.json"
    file.write_text(json.dumps(json.loads(file.read_text()), indent=4), newline="\r\n")
    assert dmfg("evaluate", run, "--games", 2).err == ""


def played(run):
    return load_policy(run, "red_0").probabilities(VIEW + 0.5, explore=True).tolist()


@pytest.fixture(scope="module")
def continued_run(tiny_run, tmp_path_factory):
    """Its checkpoint 1 is the tiny run's last, and its checkpoint 2 is newer."""
    run = shutil.copytree(tiny_run, tmp_path_factory.mktemp("continued") / "run")
    assert dmfg("train", "battle", "--out", run, "--resume", "--games", 16).status == 0
    return run


@pytest.mark.parametrize(
    ("damage", "spoils_play"),
    [
        (flip_a_bit, True),
        (change_a_digit, True),
        (lambda run: (newest(run) / "checkpoint.json").write_text(""), True),
        (lambda run: part(run).unlink(), True),
        (lambda run: part(run, "training").write_bytes(b"cut"), True),
        (lambda run: part(run, "rollout").unlink(), True),
        (lambda run: flip_a_bit(run, "training"), False),
        (lambda run: flip_a_bit(run, "rollout"), False),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    damage, spoils_play, tiny_run, continued_run, tmp_path
):
    run = shutil.copytree(continued_run, tmp_path / "run")
    damage(run)
    told = "000002 is damaged.*000001 is used instead"
    if spoils_play:
        with pytest.warns(RunWarning, match=told):
            assert played(run) == played(tiny_run) != played(continued_run)
        assert len(re.findall(told, dmfg("evaluate", run, "--games", 2).err)) == 1
    else:
        assert played(run) == played(continued_run)
    assert re.search(told, dmfg("train", "battle", "--out", run, "--resume", "--games", 16).err)
    assert sorted(each.name for each in (run / "checkpoints").iterdir()) == ["000001", "000003"]
    for holds in ("weights", "training"):
        assert changed_policies(saved(run, holds), saved(continued_run, holds)) == set()


def test_a_checkpoint_with_only_its_weights_still_plays(run, tiny_run):
    shutil.rmtree(run / "checkpoints" / "000000")
    part(run, "training").unlink()
    assert played(run) == played(tiny_run)


def test_whoever_plays_an_untrained_checkpoint_is_told(run, tmp_path):
    shutil.rmtree(newest(run))
    with pytest.warns(RunWarning, match="untrained"):
        load_policy(run, "red_0")
    borrow = ["--games", 1, *TINY, "--set", f"agents.red.weights_from={run}"]
    for command in (
        ["evaluate", run, "--games", 2],
        ["report", run],
        ["train", "battle", "--out", tmp_path / "new", *borrow],
    ):
        answer = dmfg(*command)
        assert (answer.status, answer.err.count("is untrained")) == (0, 1), answer.err
    assert "is untrained" in (run / "report" / "report.html").read_text()


def test_only_a_run_that_has_not_finished_is_called_so(run):
    assert dmfg("evaluate", run, "--games", 2).err == ""
    edit_manifest(run, lambda manifest: manifest["settings"].update(games=32))
    assert "not finished: its checkpoint is from 25%" in dmfg("evaluate", run, "--games", 2).err


def test_an_unfinished_save_is_passed_over_and_cleared_away(run):
    before = saved(run)
    (run / "checkpoints" / "000009").mkdir()
    (run / "checkpoints" / "000009" / ".weights.partial").write_bytes(b"half")
    assert changed_policies(before, saved(run)) == set()
    more = ["--games", 40, "--set", "checkpoint.every_seconds=0.001", "--set", "checkpoint.keep=3"]
    assert dmfg("train", "battle", "--out", run, "--resume", *more).status == 0
    assert [(each / "checkpoint.json").exists() for each in (run / "checkpoints").iterdir()] == [
        True
    ] * 3


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    wild = ["--set", "learning.lr=1e30", "--set", "checkpoint.every_seconds=0.001"]
    answer = dmfg("train", "battle", "--games", 50, "--out", tmp_path, *TINY, *wild)
    assert (answer.status, "NaN" in answer.err) == (1, True)
    assert summary(tmp_path)["agent_steps"] > 0
    assert all(
        np.isfinite(each).all() for state in saved(tmp_path).values() for each in state.values()
    )
