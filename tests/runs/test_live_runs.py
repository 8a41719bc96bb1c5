"""A run that is read, renamed or killed while it saves."""

import shutil
import threading

import pytest
from helpers import SMALL, TINY, changed_policies, dmfg, saved, summary

from dmfg_rllib import load_policy
from dmfg_rllib.config.layers import as_layer
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.launch.training import train
from dmfg_rllib.runs.board import read_curves
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.folder import RunWriter
from dmfg_rllib.runs.request import new_settings
from dmfg_rllib.storage import Folder

pytestmark = pytest.mark.filterwarnings("ignore::dmfg_rllib.notices.RunWarning")


def train_battle(run, watch=lambda algorithm, result: None, resume=False, **more):
    often = {"game": "battle", "checkpoint.every_seconds": 1e-6, "checkpoint.keep": 1}
    run_spec = RunSpec(new_settings(as_layer(often | SMALL | more)))
    return train(run_spec, Folder.at(run), resume, watch)


def test_a_checkpoint_that_is_dropped_after_it_was_opened_gives_way_to_the_newest(tmp_path):
    train_battle(tmp_path, games=4)
    opened, loaded = Checkpoint.open(tmp_path), {}
    train_battle(tmp_path, resume=True, games=8)
    opened.read_weights(loaded.update)
    assert changed_policies(loaded, saved(tmp_path)) == set()


def test_a_live_run_that_keeps_one_checkpoint_can_always_be_read(tmp_path):
    began, reads = threading.Event(), 0
    writer = threading.Thread(
        target=train_battle, args=(tmp_path, lambda *_: began.set()), kwargs={"games": 150}
    )
    writer.start()
    assert began.wait(120)
    while writer.is_alive():
        load_policy(tmp_path, "blue_2")
        reads += 1
    assert reads > 10
    assert summary(tmp_path)["games"] == 150


@pytest.mark.parametrize("before", ["weights-1", "checkpoint.json", "summary.json"])
def test_a_run_that_is_renamed_during_a_save_goes_on_under_its_new_name(
    before, tmp_path, monkeypatch, tiny_run
):
    old, new, write, rivals = tmp_path / "old", tmp_path / "new", Folder.write, []

    def rename_and_write(folder, name, data):
        if name.startswith(before) and (old / "summary.json").exists():
            old.rename(new)
        write(folder, name, data)

    def try_to_join(algorithm, result):
        if new.exists():
            assert not old.exists()
            with pytest.raises(InputError, match="Another process") as refused:
                RunWriter(Folder.at(new))
            rivals.append(refused)

    monkeypatch.setattr(Folder, "write", rename_and_write)
    assert train_battle(old, try_to_join, games=8)["folder"] == str(new)
    assert rivals
    assert not old.exists()
    assert read_curves(Folder.at(new))["run/games"][-1][1] == summary(new)["games"] == 8
    assert changed_policies(saved(new), saved(tiny_run)) == set()


def test_a_new_run_under_the_old_name_is_left_alone(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"

    def replace(algorithm, result):
        if not result:
            old.rename(new)
            train_battle(old, games=4)

    train_battle(old, replace, games=8)
    assert (summary(old)["games"], summary(new)["games"]) == (4, 8)
    assert Checkpoint.open(old).manifest.progress.games == 4


def test_a_run_whose_lock_is_deleted_locks_again_unless_another_has_come(tmp_path):
    train_battle(tmp_path / "a", lambda *_: (tmp_path / "a" / ".lock").unlink(True), games=8)
    assert summary(tmp_path / "a")["games"] == 8

    def take_over(algorithm, result):
        (tmp_path / "b" / ".lock").unlink()
        RunWriter(Folder.at(tmp_path / "b")).close()

    with pytest.raises(TrainingError, match="taken over"):
        train_battle(tmp_path / "b", take_over, games=8)


@pytest.mark.parametrize("resume", [[], ["--resume"]])
@pytest.mark.parametrize("before", ["weights-0", "checkpoint.json", "config.yaml", "summary.json"])
def test_the_same_command_works_after_a_kill_in_the_first_save(
    before, resume, tmp_path, monkeypatch, tiny_run
):
    first, killed, write = tmp_path / "first", tmp_path / "killed", Folder.write

    def copy_and_write(folder, name, data):
        if name.startswith(before):
            write(folder, f".{name}.partial", data[:9])
            shutil.copytree(first, killed)
            raise KeyboardInterrupt
        write(folder, name, data)

    words = ["train", "battle", "--games", 8, *TINY, "--set", "threads=1", "--out"]
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "write", copy_and_write)
        dmfg(*words, first)
    answer = dmfg(*words, killed, *resume)
    assert answer.status == 0, answer.err
    assert changed_policies(saved(killed), saved(tiny_run)) == set()
    assert [(each / "checkpoint.json").exists() for each in killed.glob("checkpoints/*")] == [
        True
    ] * 2


@pytest.mark.parametrize("file", ["config.yaml", "checkpoints/7/model.pt", "checkpoints/model.pt"])
def test_a_users_own_files_are_not_taken_for_a_false_start(file, tmp_path):
    for name in (file, ".lock"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert "never overwritten" in dmfg("train", "battle", "--out", tmp_path).err


def test_trained_checkpoints_without_their_summary_are_not_either(tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    (run / "summary.json").unlink()
    assert "never overwritten" in dmfg("train", "battle", "--out", run).err
