"""One writer for each run."""

import os
from contextlib import suppress
from pathlib import Path

import filelock
import psutil

from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.notices import notify
from dmfg_rllib.runs.lease import LOCK, Lease
from dmfg_rllib.storage import Folder, RemoteFolder


class DiskLock:
    """The system releases it when the process ends, however it ends. It is on the file and not on
    the name, so it moves with a folder that is renamed, and the writer follows."""

    def __init__(self, run: Path) -> None:
        self._take(run)

    def _take(self, run: Path) -> None:
        run.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(run / LOCK, thread_local=False)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"Another process is writing to the run {run}.") from None
        self._run, self._lock, self._identity = run, lock, (run / LOCK).stat()

    def _is_in(self, folder: Path) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.path.samestat((folder / LOCK).stat(), self._identity)
        return False

    def locate(self) -> Folder:
        """Where the run is now."""
        if not self._is_in(self._run):
            self._follow()
        return Folder(str(self._run), within=self._run)

    def _follow(self) -> None:
        for file in psutil.Process().open_files():
            if self._is_in(folder := Path(file.path).parent):
                notify(f"The run {self._run} has been moved to {folder}, and goes on there.")
                self._run = folder
                return
        # The lock's file has been deleted. Any writer that came since would have left its own.
        if (self._run / LOCK).exists():
            raise TrainingError(f"Another process has taken over the run {self._run}.")
        self._lock.release()
        self._take(self._run)

    def check(self) -> None:
        """`locate` has seen to it."""

    def release(self) -> None:
        self._lock.release()


def lock(run: Folder) -> DiskLock | Lease:
    return Lease(run) if isinstance(run, RemoteFolder) else DiskLock(Path(run.location))
