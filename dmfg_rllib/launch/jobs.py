"""Running a `dmfg` command on a cluster, through the Ray Jobs API."""

import asyncio
import shlex
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus

from dmfg_rllib.errors import InputError
from dmfg_rllib.rllib.cluster import CONNECT_SECONDS, token_advice
from dmfg_rllib.rllib.internals import jobs_client

# A server that has answered once may then be silent for this long.
_SILENCE_SECONDS = 120
_LAST_LINES_SECONDS = 30
# Ray raises RuntimeError for a bad status, such as a proxy's. The last two mean a strange answer.
_FAILURES = (OSError, RuntimeError, ValueError, KeyError)


class LostContactError(Exception):
    """The server no longer answers, which says nothing about the job."""


class Job:
    """One job on the cluster at `address`. It has its ID from the start, so that it can be found
    even if the answer to its submission is lost."""

    def __init__(self, address: str) -> None:
        self.id = f"raysubmit_{uuid.uuid4().hex[:16]}"
        self.address = address if "://" in address else f"http://{address}"
        if not self.address.startswith(("http://", "https://")):
            raise InputError(
                f"--address is the dashboard's URL, such as http://127.0.0.1:8265, not {address}."
            )
        try:
            self._client = jobs_client(self.address, CONNECT_SECONDS)
        except AuthenticationError as error:
            raise InputError(
                f"{self.address} refused the token, or got none. {token_advice(error)}"
            ) from None
        except _FAILURES:
            raise InputError(f"Cannot reach a Ray Jobs server at {self.address}.") from None
        self._client.seconds = _SILENCE_SECONDS

    def command(self, verb: str) -> str:
        """A `ray job` command for it. Unlike `--address`, this variable beats RAY_ADDRESS."""
        return f"RAY_API_SERVER_ADDRESS={shlex.quote(self.address)} ray job {verb} {self.id}"

    def cluster_cpus(self) -> float:
        with self._before_submitting("list its nodes"):
            nodes = [node for node in self._client.nodes() if node["state"] == "ALIVE"]
        return sum(node["resources_total"].get("CPU", 0) for node in nodes)

    def upload(self, archive: Path) -> str:
        with self._before_submitting("take the job's files"):
            return self._client.upload(archive)

    def submit(self, arguments: list[str], files: str, variables: dict[str, str]) -> None:
        with _in_contact():
            self._client.submit_job(
                submission_id=self.id,
                entrypoint=shlex.join(["python", "-m", "dmfg_rllib", *arguments]),
                runtime_env={"working_dir": files, "env_vars": variables},
            )

    def follow(self) -> tuple[int, str]:
        """Print the job's log until it ends. Returns its exit status and Ray's last word on it.

        Only the status tells the end: a dead tunnel can close the log, or leave it open for ever.
        """
        log_is_whole = Event()
        log = Thread(target=lambda: asyncio.run(self._print_log(log_is_whole)), daemon=True)
        log.start()
        with _in_contact():
            while not (info := self._client.get_job_info(self.id)).status.is_terminal():
                time.sleep(1)
        log.join(_LAST_LINES_SECONDS)
        if not log_is_whole.is_set():
            print(f"The log was cut off. See it all with: {self.command('logs')}", file=sys.stderr)
        if info.status == JobStatus.SUCCEEDED:
            return 0, "succeeded"
        status = info.driver_exit_code or 1
        reason = "" if info.driver_exit_code else f": {info.message}"
        return status if status > 0 else 128 - status, f"{info.status.value.lower()}{reason}"

    async def _print_log(self, is_whole: Event) -> None:
        try:
            async for lines in self._client.tail_job_logs(self.id):
                print(lines, end="", file=sys.stderr, flush=True)
        except Exception:  # aiohttp has errors of its own; `follow` reports the loss
            return
        is_whole.set()

    @contextmanager
    def _before_submitting(self, task: str) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise InputError(
                f"No job was submitted, since {self.address} did not {task}: {error}"
            ) from None


@contextmanager
def _in_contact() -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise LostContactError(error) from None
