"""What many tests share."""

import contextlib
import io
import json
import sys
import time
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest

from dmfg_rllib.algorithms.catalogue import LearningSettings, unused_settings
from dmfg_rllib.cli.main import main
from dmfg_rllib.runs.checkpoint import Checkpoint

DMFG = [sys.executable, "-m", "dmfg_rllib"]

SMALL = {
    "game.map_size": 12,
    "game.team_size": 3,
    "game.max_steps": 20,
    "games_at_once": 4,
    "learning.batch_size": 16,
    "learning.hidden": [8],
    "learning.mean_field_hidden": [8],
    "learning.replay_size": 256,
}


def sets(settings):
    return [
        word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")
    ]


TINY = sets(SMALL)


@dataclass
class Answer:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def dmfg(*words):
    """Run the command line in this process. An uncaught error fails the test with its traceback."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["dmfg", *map(str, words)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Answer(ended.value.code, out.getvalue(), err.getvalue())


def used_by(algo, settings):
    """Without the dotted `learning.` settings that the algorithm would refuse."""
    unused = unused_settings(algo, LearningSettings(), LearningSettings.model_fields)
    return {k: value for k, value in settings.items() if k.removeprefix("learning.") not in unused}


def small_config(algo="dmfg-ql", **settings):
    from dmfg_rllib import MeanFieldConfig

    return MeanFieldConfig(algo).environment("battle").settings(used_by(algo, SMALL), **settings)


def summary(run):
    return json.loads((run / "summary.json").read_text())


def saved(run, holds="weights"):
    return dict(Checkpoint.open(run).states(holds))


def changed_policies(before, after):
    assert before.keys() == after.keys()
    return {
        policy
        for policy, state in before.items()
        if state.keys() != after[policy].keys()
        or any(not np.array_equal(array, after[policy][name]) for name, array in state.items())
    }


def wait_for(condition, seconds=120, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return found
