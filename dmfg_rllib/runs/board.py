"""Results as TensorBoard events."""

import io
import math
import re
import tempfile
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event, SessionLog

from dmfg_rllib.config.layers import flatten
from dmfg_rllib.storage import Folder

_EVENTS = "events.out.tfevents."
# Tags that begin with these are not those of a team of that name.
_OWN_GROUPS, _TEAMS = ("run", "evaluation"), "teams"

Curve = list[tuple[int, float]]


def team_prefix(team: str) -> str:
    """What a team's tags begin with: its name, unless that could be taken for something else."""
    return f"{_TEAMS}/{team}" if team.partition("/")[0] in (*_OWN_GROUPS, _TEAMS) else team


class Board:
    """Curves run over agent-steps. Behind a URI, events are uploaded with each checkpoint.

    `SummaryWriter` is not used: on a full disk its thread dies, and the next call never returns.
    """

    def __init__(self, run: Folder, from_step: int) -> None:
        # TensorBoard reads files in the order of their names.
        self._run, self._name = run, f"{_EVENTS}{time.time():.6f}"
        self._file: BinaryIO = (run.path / self._name).open("xb") if run.path else io.BytesIO()
        self._records = RecordWriter(self._file)
        self._add(file_version="brain.Event:2")
        # This makes it drop what an interrupted run wrote after its last checkpoint.
        self._add(step=from_step and from_step + 1, session_log=SessionLog(status=SessionLog.START))

    def _add(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def _add_value(self, tag: str, step: int, value: Any) -> None:
        # TensorBoard takes any text. tensorboardX would turn spaces and punctuation into `_`.
        value.value[0].tag = tag
        self._add(step=step, summary=value)

    def write(self, values: dict[str, Any], step: int) -> None:
        """Numbers become curves and arrays histograms, under their keys joined by slashes."""
        for tag, value in flatten(values, separator="/"):
            if isinstance(value, np.ndarray):
                if len(finite := value[np.isfinite(value)]):
                    self._add_value(tag, step, summary.histogram("", finite, bins=20))
            elif isinstance(value, int | float) and math.isfinite(value):
                self._add_value(tag, step, summary.scalar("", value))
        self._file.flush()

    def publish(self) -> None:
        if isinstance(self._file, io.BytesIO):
            self._run.write(self._name, self._file.getvalue())

    def close(self) -> None:
        self._file.close()


def read_curves(run: Folder) -> dict[str, Curve]:
    """(agent-steps, value) by tag, as TensorBoard shows them."""
    from tensorboard.backend.event_processing.event_accumulator import SCALARS, EventAccumulator

    with tempfile.TemporaryDirectory() as copy:  # it cannot read every storage URI
        for name in run.names():
            if name.startswith(_EVENTS):
                Path(copy, name).write_bytes(run.read(name))
        events = EventAccumulator(copy, size_guidance={SCALARS: 0}).Reload()
    return {
        tag: [(point.step, point.value) for point in events.Scalars(tag)]
        for tag in events.Tags()[SCALARS]
    }


def read_team_curves(run: Folder, teams: Collection[str]) -> dict[str, Curve]:
    """By `TEAM/NAME`, whatever tags they have in the run."""
    by_prefix: dict[str, dict[str, Curve]] = {}
    for tag, curve in read_curves(run).items():
        prefix, _, name = tag.rpartition("/")
        by_prefix.setdefault(prefix, {})[name] = curve
    taken = {*_OWN_GROUPS, *map(team_prefix, teams), *(f"evaluation/teams/{t}" for t in teams)}
    curves: dict[str, Curve] = {}
    for team in teams:
        # Runs of checkpoint format 1 have tensorboardX's spelling, and have both once resumed.
        respelt = re.sub(r"[^-/\w.]", "_", team).lstrip("/")
        for prefix in (*({respelt} - taken), team_prefix(team)):
            for name, curve in by_prefix.get(prefix, {}).items():
                curves.setdefault(f"{team}/{name}", []).extend(curve)
    return curves
