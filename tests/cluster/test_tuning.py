import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import DMFG, dmfg, wait_for
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

pytestmark = pytest.mark.cluster

TOY = {
    "game": "toys:Toy",
    "games": 20,
    "iteration_rounds": 6,
    "learning": {"batch_size": 32, "gamma": 0.3, "hidden": [32], "temperature": 0.3},
    "evaluation": {"games": 20},
}


def command(section):
    Path("search.yaml").write_text(yaml.safe_dump(TOY | {"tune": section}))
    return [*DMFG, "tune", "search.yaml", "--out", "out"]


def reports():
    files = sorted(Path("out/trials").glob("*/result.json"))
    return [[json.loads(line) for line in file.read_text().splitlines()] for file in files]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_interrupted_grid_resumes_and_finds_the_rate_that_learns():
    words = command({"search": "grid", "reports": 2, "space": {"learning.lr": [0.0, 1e-9, 0.02]}})
    process = subprocess.Popen(words)
    wait_for(lambda: any(Path("out/trials").glob("*/checkpoint_000001")))
    process.send_signal(signal.SIGINT)
    assert process.wait() != 0
    assert not Path("out/best.yaml").exists()

    subprocess.run(words, check=True)
    assert [trial[-1]["training_iteration"] for trial in reports()] == [2, 2, 2]
    assert yaml.safe_load(Path("out/best.yaml").read_text())["learning"]["lr"] == 0.02
    assert dmfg("train", "out/best.yaml", "--out", "best").status == 0
    for trial in Path("out/trials").glob("*/result.json"):
        hparams = EventAccumulator(str(trial.parent)).Reload().PluginTagToContent("hparams")
        assert any(b"learning.lr" in content for content in hparams.values())
    command({"space": {"seed": [1, 2]}})
    assert "another search" in dmfg("tune", "search.yaml", "--out", "out").err


def test_optuna_with_asha():
    space = {
        "learning.lr": {"log_uniform": [1e-6, 0.05]},
        "algo": ["il", "mfq"],
        "learning.n_step": {"integer": [1, 2]},
    }
    subprocess.run(
        command(
            {"search": "optuna", "scheduler": "asha", "trials": 3, "reports": 2, "space": space}
        ),
        check=True,
    )
    best = yaml.safe_load(Path("out/best.yaml").read_text())
    finalists = [trial[-1] for trial in reports() if len(trial) == 2]
    winner = max(finalists, key=lambda result: result["evaluation"]["reward"])
    assert len(reports()) == 3
    assert best["learning"]["lr"] in {
        each["config"]["lr"]
        for each in finalists
        if each["evaluation"]["reward"] == winner["evaluation"]["reward"]
    }


def test_pbt_hands_the_weak_trial_the_strong_ones_weights():
    section = {
        "search": "grid",
        "scheduler": "pbt",
        "reports": 3,
        "space": {"learning.lr": [0.0, 0.02]},
    }
    log = subprocess.run(command(section), check=True, capture_output=True, text=True).stderr
    first, last = (re.findall(rf"report {n}: reward (\S+)", log) for n in (1, 3))
    assert len(first) == len(last) == 2
    assert min(map(float, first)) < 7 < 9 < min(map(float, last))


def test_the_plain_tuner_example():
    example = Path(__file__).parents[2] / "experiments" / "tune" / "plain_tuner.py"
    output = subprocess.run(
        [sys.executable, example, "out"], check=True, capture_output=True, text=True
    ).stdout
    assert dmfg(*output.split("Try: dmfg ")[1].split(), "--games", 2, "--json").json["games"] == 2
