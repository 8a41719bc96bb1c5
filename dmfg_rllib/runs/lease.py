"""The lock of a run behind a URI. Object stores have no locks, so the writer renews a file."""

import json
import threading
import time
import uuid
from contextlib import suppress
from typing import Any, Protocol

from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.storage import Folder, RemoteFolder

LOCK = ".lock"
_RENEW_SECONDS, _EXPIRY_SECONDS = 5.0, 30.0


class VersionedFile(Protocol):
    def read(self) -> tuple[bytes, str | None]:
        """Its contents and their version, which is None if there is no such file."""

    def replace(self, version: str | None, data: bytes) -> None:
        """Write, unless the file has changed from `version`. Read it to see which it was."""


class _PlainFile:
    """PyArrow has no conditional write, so here a rival is noticed only at the next check."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name

    def read(self) -> tuple[bytes, str | None]:
        try:
            return self._folder.read(self._name), ""
        except FileNotFoundError:
            return b"", None

    def replace(self, version: str | None, data: bytes) -> None:
        self._folder.write(self._name, data)


def _lease_file(run: RemoteFolder) -> VersionedFile:
    if run.store[0].type_name != "s3":
        return _PlainFile(run, LOCK)
    from dmfg_rllib.runs.s3 import S3Object  # boto3 is slow to import

    return S3Object(run, LOCK)


class Lease:
    def __init__(self, run: RemoteFolder) -> None:
        self._run, self._file, self._token = run, _lease_file(run), uuid.uuid4().hex
        self._released, self._turn = threading.Event(), threading.Lock()
        holder, version = self._read()
        if time.time() - holder.get("renewed", 0) >= _EXPIRY_SECONDS:
            self._write(version, time.time())
            # The answer to a write can be lost, and its retry then fails though it has won.
            holder, _ = self._read()
        if holder.get("token") != self._token:
            raise InputError(
                f"Another process is writing to the run {run}. If it has just been killed, "
                f"try again in {_EXPIRY_SECONDS:.0f} seconds."
            )
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewer.start()

    def _read(self) -> tuple[dict[str, Any], str | None]:
        data, version = self._file.read()
        try:
            return json.loads(data), version
        except ValueError:  # there is none, or its writer was killed halfway
            return {}, version

    def _write(self, version: str | None, renewed: float) -> None:
        self._file.replace(version, json.dumps({"token": self._token, "renewed": renewed}).encode())

    def _own_version(self) -> str | None:
        holder, version = self._read()
        if holder.get("token", self._token) != self._token:
            raise TrainingError(f"Another process has taken over the run {self._run}.")
        return version

    def _keep_renewing(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            with self._turn, suppress(OSError, TrainingError):  # the next save reports either
                self._write(self._own_version(), time.time())

    def locate(self) -> Folder:
        return self._run

    def check(self) -> None:
        """Renew it too: after an outage it may have lapsed."""
        with self._turn:
            self._write(self._own_version(), time.time())
            self._own_version()

    def release(self) -> None:
        """The file stays, so that a writer who was replaced while it stalled still learns of it."""
        self._released.set()
        self._renewer.join()
        with suppress(OSError, TrainingError):
            self._write(self._own_version(), 0)
