"""The folder that a training run writes."""

import json
import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.checkpoint import CHECKPOINTS, MANIFEST, numbered
from dmfg_rllib.runs.lock import LOCK, lock
from dmfg_rllib.runs.settings import Settings
from dmfg_rllib.runs.storage import Folder
from dmfg_rllib.runs.yaml_input import as_yaml

CONFIG, SUMMARY = "config.yaml", "summary.json"

# `dmfg submit` names a file here that it made beside a relative --out.
MARKER_VARIABLE = "DMFG_SHARED_MARKER"


def require_lasting(folder: Folder) -> None:
    """Inside a Ray job, refuse a place that the user would never see again."""
    advice = "Give --out a path that all nodes share, or a storage URI."
    if folder.path and "runtime_resources" in folder.path.resolve().parts:
        raise InputError(f"{folder} is in a job's temporary directory, and would vanish. {advice}")
    if marker := os.environ.pop(MARKER_VARIABLE, None):
        if not Path(marker).exists():
            raise InputError(f"The cluster does not share {Path(marker).parent} with you. {advice}")
        Path(marker).unlink()


def require_free(folder: Folder, resumable: bool = True) -> None:
    try:
        taken = set(folder.names()) - {LOCK}
    except OSError as error:
        raise InputError(f"Cannot use {folder} for the run: {error.strerror or error}.") from None
    if taken:
        raise InputError(
            f"{folder} already exists and is not empty, and a run is never overwritten. "
            f"Choose another --out{', or continue it with --resume' if resumable else ''}."
        )


def plain(value: Any) -> Any:
    """Results as strict JSON data: without arrays, and with null for NaN."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items() if not isinstance(each, np.ndarray)}
    return None if isinstance(value, float) and not math.isfinite(value) else value


class RunWriter:
    """Holds the run's lock until it is closed."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        try:
            self._lock = lock(folder)
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from None

    def save(
        self,
        settings: Settings,
        write_checkpoint: Callable[[Folder], None],
        summary: Callable[[], dict],
    ) -> None:
        """Add a checkpoint, and only then drop the older ones."""
        self._lock.check()
        older = numbered(self.folder)
        new = self.folder / CHECKPOINTS / f"{max(older, default=-1) + 1:06}"
        try:
            write_checkpoint(new)
        except BaseException:
            with suppress(OSError):
                _discard(new)
            raise
        finished = [folder for folder in older.values() if MANIFEST in folder.names()]
        kept = finished[::-1][: settings.checkpoint.keep - 1]
        for folder in older.values():
            if folder not in kept:
                _discard(folder)
        self.folder.write(CONFIG, as_yaml(settings.as_data()))
        self.folder.write(SUMMARY, json.dumps(plain(summary()), indent=2).encode() + b"\n")

    def close(self) -> None:
        self._lock.release()


def _discard(checkpoint: Folder) -> None:
    # The manifest goes first, so that no half-deleted checkpoint looks finished.
    checkpoint.delete(MANIFEST)
    checkpoint.delete_all()
