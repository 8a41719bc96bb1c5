"""The folder that a training run writes."""

import json
import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dmfg_rllib.config.settings import Settings
from dmfg_rllib.config.yaml_input import as_yaml
from dmfg_rllib.errors import InputError
from dmfg_rllib.notices import notify
from dmfg_rllib.runs.checkpoint import CHECKPOINTS, Checkpoint, numbered
from dmfg_rllib.runs.lock import LOCK, lock
from dmfg_rllib.runs.manifest import MANIFEST
from dmfg_rllib.runs.parts import PART_FILE
from dmfg_rllib.storage import Folder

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


def _is_free(folder: Folder) -> bool:
    """Whether it holds nothing, or only what a run leaves that is killed in its first save."""
    names = set(folder.names())
    if not names - {LOCK}:
        return True
    if LOCK not in names or names - {LOCK, CHECKPOINTS, CONFIG}:
        return False
    if checkpoint := Checkpoint.find(folder):  # the summary, which is written last, is missing
        return not checkpoint.manifest.progress.rounds
    saves = numbered(folder).values()
    return (
        CONFIG not in names
        and len(saves) == len((folder / CHECKPOINTS).names())
        and all(PART_FILE.fullmatch(file) for save in saves for file in save.names())
    )


def never_saved(folder: Folder) -> bool:
    """Whether a run began here, and was killed before it had a checkpoint to continue from."""
    with suppress(OSError):  # opening it reports that
        return bool(folder.names()) and _is_free(folder) and not Checkpoint.find(folder)
    return False


def require_free(folder: Folder, resumable: bool = True) -> None:
    try:
        free = _is_free(folder)
    except OSError as error:
        raise InputError(f"Cannot use {folder} for the run: {error.strerror or error}.") from None
    if not free:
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
        try:
            self._lock = lock(folder)
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from None
        self._abandoned: set[int] = set()

    @property
    def folder(self) -> Folder:
        """Where the run is now: it may have been renamed."""
        return self._lock.locate()

    def continue_from(self, checkpoint: Folder | None) -> None:
        """Later checkpoints are damaged, or left by a false start. The next save drops them, and
        does not count them among those to keep."""
        for number, folder in reversed(numbered(self.folder).items()):
            if str(folder) == str(checkpoint):
                break
            self._abandoned.add(number)
            if checkpoint and MANIFEST not in folder.names():
                notify(f"{folder} has no {MANIFEST}. The older {checkpoint} is used instead.")

    def save(
        self,
        settings: Settings,
        write_checkpoint: Callable[[Folder], None],
        summary: Callable[[], dict],
    ) -> None:
        """Add a checkpoint, and only then drop the older ones."""
        while True:
            run = self.folder
            try:
                self._add_checkpoint(run, write_checkpoint, settings.checkpoint.keep)
                run.write(CONFIG, as_yaml(settings.as_data()))
                run.write(SUMMARY, json.dumps(plain(summary()), indent=2).encode() + b"\n")
                return
            except (OSError, InputError):
                if str(self.folder) == str(run):  # or else it was renamed during the save
                    raise

    def _add_checkpoint(self, run: Folder, write: Callable[[Folder], None], keep: int) -> None:
        self._lock.check()
        older = numbered(run)
        new = run / CHECKPOINTS / f"{max(older, default=-1) + 1:06}"
        try:
            write(new)
        except BaseException:
            with suppress(OSError):
                _discard(new)
            raise
        self._lock.check()
        good = [n for n in older if n not in self._abandoned and MANIFEST in older[n].names()]
        for number in sorted(older.keys() - good[::-1][: keep - 1]):
            _discard(older[number])
        self._abandoned.clear()

    def close(self) -> None:
        self._lock.release()


def _discard(checkpoint: Folder) -> None:
    # The manifest goes first, so that no half-deleted checkpoint looks finished.
    checkpoint.delete(MANIFEST)
    checkpoint.delete_all()
