"""Running a `dmfg` command on a cluster, through the Ray Jobs API."""

import asyncio
import shlex
import sys
import time
from pathlib import Path
from typing import Any

import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from dmfg_rllib.errors import InputError

_CONNECT_SECONDS = 3
_HOW_TO_AUTHENTICATE = (
    "Put the cluster's token in RAY_AUTH_TOKEN, or its file in RAY_AUTH_TOKEN_PATH."
)


class _Client(JobSubmissionClient):
    def _do_request(self, method: str, endpoint: str, **kwargs: Any) -> requests.Response:
        # Ray sets no timeout, so an address that drops packets would hang for minutes.
        timeout = (_CONNECT_SECONDS, _CONNECT_SECONDS if "version" in endpoint else 300)
        return super()._do_request(method, endpoint, **{"timeout": timeout} | kwargs)

    def cpus(self) -> float:
        answer = self._do_request("GET", "/api/v0/nodes", params={"limit": 10_000})
        nodes = answer.json()["data"]["result"]["result"]
        return sum(
            node["resources_total"].get("CPU", 0) for node in nodes if node["state"] == "ALIVE"
        )


class Jobs:
    def __init__(self, address: str) -> None:
        self.address = address if "://" in address else f"http://{address}"
        if not self.address.startswith(("http://", "https://")):
            raise InputError(
                f"--address is the dashboard's URL, such as http://127.0.0.1:8265, not {address}."
            )
        try:
            self._client = _Client(self.address)
        except AuthenticationError:
            raise InputError(
                f"{self.address} refused the token, or got none. {_HOW_TO_AUTHENTICATE}"
            ) from None
        except (OSError, RuntimeError, ValueError, KeyError):
            raise InputError(f"Cannot reach a Ray Jobs server at {self.address}.") from None

    def cpus(self) -> float:
        return self._client.cpus()

    def submit(self, arguments: list[str], files: Path, variables: dict[str, str]) -> str:
        return self._client.submit_job(
            entrypoint=shlex.join(["python", "-m", "dmfg_rllib", *arguments]),
            runtime_env={"working_dir": str(files), "env_vars": variables},
        )

    def follow(self, job: str) -> tuple[int, str]:
        """Print the job's log until it ends. Returns its exit status and Ray's last word on it."""

        async def stream() -> None:
            async for lines in self._client.tail_job_logs(job):
                print(lines, end="", file=sys.stderr, flush=True)

        asyncio.run(stream())
        while not (info := self._client.get_job_info(job)).status.is_terminal():
            time.sleep(1)
        if info.status == JobStatus.SUCCEEDED:
            return 0, "succeeded"
        status = info.driver_exit_code or 1
        reason = "" if info.driver_exit_code else f": {info.message}"
        return status if status > 0 else 128 - status, f"{info.status.value.lower()}{reason}"
