"""One writer for each run."""

import json
import threading
import time
import uuid
from contextlib import suppress

import filelock

from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.runs.storage import Folder

LOCK = ".lock"
_RENEW_SECONDS, _EXPIRY_SECONDS = 5, 30


class DiskLock:
    """The system releases it when the process ends, however it ends."""

    def __init__(self, run: Folder) -> None:
        assert run.path is not None
        run.path.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(run.path / LOCK, thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"Another process is writing to the run {run}.") from None

    def check(self) -> None:
        pass

    def release(self) -> None:
        self._lock.release()


class Lease:
    """Object stores have no locks. The writer keeps renewing a file, and checks before each save
    that it is still the one named there."""

    def __init__(self, run: Folder) -> None:
        self._run, self._token, self._released = run, uuid.uuid4().hex, threading.Event()
        if LOCK in run.names() and time.time() - self._read()["renewed"] < _EXPIRY_SECONDS:
            raise InputError(
                f"Another process is writing to the run {run}. If it has just been killed, "
                f"try again in {_EXPIRY_SECONDS} seconds."
            )
        self._write()
        self._renewer = threading.Thread(target=self._renew, daemon=True)
        self._renewer.start()

    def _read(self) -> dict:
        return json.loads(self._run.read(LOCK))

    def _write(self) -> None:
        self._run.write(LOCK, json.dumps({"token": self._token, "renewed": time.time()}).encode())

    def _renew(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            with suppress(OSError, TrainingError):  # the next save reports either
                self.check()
                self._write()

    def check(self) -> None:
        if self._read()["token"] != self._token:
            raise TrainingError(f"Another process has taken over the run {self._run}.")

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(OSError, TrainingError):
            self.check()
            self._run.delete(LOCK)


def lock(run: Folder) -> DiskLock | Lease:
    return DiskLock(run) if run.path else Lease(run)
