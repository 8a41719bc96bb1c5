"""Results as TensorBoard events."""

import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter

from dmfg_rllib.runs.settings import flatten
from dmfg_rllib.runs.storage import Folder


class Board:
    """Curves run over agent-steps. Behind a URI, events are uploaded with each checkpoint."""

    def __init__(self, run: Folder, from_step: int) -> None:
        self._run = run
        self._staging = None if run.path else tempfile.TemporaryDirectory()
        # TensorBoard reads files in the order of their names, which begin with the second of
        # their making. It then drops what an interrupted run wrote after its last checkpoint.
        self._writer = SummaryWriter(
            self._staging.name if self._staging else str(run),
            purge_step=from_step + 1 if from_step else 0,
            flush_secs=5,
            filename_suffix=f".{time.time_ns()}",
        )

    def write(self, values: dict[str, Any], step: int) -> None:
        """Numbers become curves and arrays histograms, under their keys joined by slashes."""
        for tag, value in flatten(values, separator="/"):
            if isinstance(value, np.ndarray):
                if len(finite := value[np.isfinite(value)]):
                    self._writer.add_histogram(tag, finite, step, bins=20)
            elif isinstance(value, int | float) and math.isfinite(value):
                self._writer.add_scalar(tag, value, step)

    def publish(self) -> None:
        self._writer.flush()
        if self._staging:
            for file in Path(self._staging.name).iterdir():
                self._run.write(file.name, file.read_bytes())

    def close(self) -> None:
        self._writer.close()
        self.publish()
