"""Results as TensorBoard events."""

import io
import math
import tempfile
import time
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event, SessionLog

from dmfg_rllib.runs.layers import flatten
from dmfg_rllib.runs.storage import Folder

_EVENTS = "events.out.tfevents."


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

    def write(self, values: dict[str, Any], step: int) -> None:
        """Numbers become curves and arrays histograms, under their keys joined by slashes."""
        for tag, value in flatten(values, separator="/"):
            if isinstance(value, np.ndarray):
                if len(finite := value[np.isfinite(value)]):
                    self._add(step=step, summary=summary.histogram(tag, finite, bins=20))
            elif isinstance(value, int | float) and math.isfinite(value):
                self._add(step=step, summary=summary.scalar(tag, value))
        self._file.flush()

    def publish(self) -> None:
        if isinstance(self._file, io.BytesIO):
            self._run.write(self._name, self._file.getvalue())

    def close(self) -> None:
        self.publish()
        self._file.close()


def read_curves(run: Folder) -> dict[str, list[tuple[int, float]]]:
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
