import pytest
from helpers import TINY, dmfg, saved, sets, summary

from dmfg_rllib.agents.adam import StackedAdam
from dmfg_rllib.runs.checkpoint import Checkpoint


@pytest.mark.parametrize("mishap", ["bug", "exit", "pipe"])
def test_a_game_that_fails_is_saved_and_resumes(mishap, tmp_path, monkeypatch):
    words = ["train", "mishaps:Failing", "--games", 120, "--out", tmp_path]
    words += sets({"learning.batch_size": 16, "games_at_once": 8, "round_steps": 16})
    with monkeypatch.context() as patch:
        patch.setenv("MISHAP", mishap)
        if mishap == "bug":
            with pytest.raises(ZeroDivisionError, match="simulator"):
                dmfg(*words)
        elif mishap == "exit":
            assert dmfg(*words).status == "the simulator is gone"
        else:
            answer = dmfg(*words)
            assert answer.status == 1
            assert all(each in answer.err for each in ("mishaps.py", "simulator", "been saved"))
    # Eight games of ten steps at a time. The round that held the 100th step is lost.
    assert 64 <= summary(tmp_path)["games"] <= 72
    assert saved(tmp_path, "training")["a_0"]["updates"] > 0
    assert "has not finished" in dmfg("evaluate", tmp_path, "--games", 2, "--trust").err
    assert dmfg(*words, "--resume").status == 0
    assert summary(tmp_path)["games"] == 120


def test_an_update_that_is_half_done_is_not_saved(tmp_path, monkeypatch):
    step, calls = StackedAdam.step, iter(range(1000))

    def fail_later(*args, **kwargs):
        if next(calls) >= 15:
            raise MemoryError
        step(*args, **kwargs)

    monkeypatch.setattr(StackedAdam, "step", fail_later)
    with pytest.raises(MemoryError):
        dmfg("train", "battle", "--games", 100, "--out", tmp_path, *TINY)
    assert Checkpoint.open(tmp_path).manifest.progress.rounds == 0
