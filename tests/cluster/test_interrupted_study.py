import os
import signal
import subprocess

import pytest
from helpers import DMFG, TINY, changed_policies, dmfg, saved, summary, wait_for

pytestmark = pytest.mark.cluster


def test_ctrl_c_saves_the_runs_and_the_study_goes_on_bit_for_bit(tmp_path):
    file, out = tmp_path / "study.yaml", tmp_path / "study"
    file.write_text("{game: battle, games: 1000000, study: {algos: [dmfg-ql], seeds: 3, games: 2}}")
    words, first = [*DMFG, "study", file, "--out", out, *TINY], out / "runs" / "dmfg-ql" / "seed-1"
    words += ["--set", "checkpoint.every_seconds=1000"]
    process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_for(lambda: any(each.stat().st_size > 10_000 for each in first.glob("events.*")))
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert summary(first)["games"] > 0

    games = summary(first)["games"] + 40
    subprocess.run([*words, "--seeds", "1", "--set", f"games={games}"], check=True)
    alone = ["battle", "--seed", 1, "--games", games, *TINY]
    assert dmfg("train", *alone, "--out", tmp_path / "alone").status == 0
    assert not changed_policies(saved(first), saved(tmp_path / "alone"))
