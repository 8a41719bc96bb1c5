"""`dmfg submit` against a stand-in for the Jobs server, which fails at a chosen stage."""

import asyncio
import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from aiohttp import web
from helpers import dmfg

from dmfg_rllib.launch import jobs


class Server:
    """`faults` maps a stage to what happens there: "drop", "silence" or an HTTP status."""

    def __init__(self):
        self.faults, self.job, self.uploaded, self.pause = {}, None, 0, 0
        self.polls = 0

    async def handle(self, request):
        stage = self.stage(request)
        fault = self.faults.get(stage)
        if stage == "submit":
            self.job = (await request.json())["submission_id"]
        if stage == "log":
            return await self.log(request, fault)
        if fault == "drop":
            request.transport.abort()
        elif fault == "silence":
            await asyncio.Event().wait()
        elif fault:
            return web.Response(status=fault)
        elif stage == "upload":
            async for block in request.content.iter_chunked(2**16):
                self.uploaded += len(block)
                await asyncio.sleep(self.pause * len(block) / 2**20)
        return self.answer(stage)

    def stage(self, request):
        if "/packages/" in request.path:
            return "upload" if request.method == "PUT" else "package"
        last = request.path.rpartition("/")[2]
        return {"version": last, "nodes": last, "": "submit", "tail": "log"}.get(last, "status")

    async def log(self, request, fault):
        log = web.WebSocketResponse()
        await log.prepare(request)
        await log.send_str("first line\n")
        if fault == "drop":
            request.transport.abort()
        elif fault == "silence":
            await asyncio.Event().wait()
        return log

    def answer(self, stage):
        self.polls += stage == "status"
        answers = {
            "version": {"version": "4", "ray_version": "2.61.0"},
            "nodes": {"data": {"result": {"result": []}}},
            "submit": {"job_id": self.job, "submission_id": self.job},
            "status": {
                "type": "SUBMISSION",
                "entrypoint": "",
                "status": "FAILED" if self.polls > 1 else "RUNNING",
                "driver_exit_code": 3,
            },
        }
        return web.json_response(answers.get(stage), status=404 if stage == "package" else 200)

    def submit(self, *options):
        return dmfg(
            "submit", "--address", self.address, *options, "--", "train", "battle", "--out", "run"
        )


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "unchecked")
    # Ray keeps the first token that it reads for the rest of the process.
    monkeypatch.setattr(
        "ray.dashboard.modules.dashboard_sdk.get_auth_headers_if_auth_enabled", lambda _: {}
    )
    server, loop = Server(), asyncio.new_event_loop()
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", server.handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    server.address = f"http://127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield server
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_the_address_beats_the_environment_and_so_does_the_printed_command(server, monkeypatch):
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    answer = server.submit()
    assert (answer.status, "first line\nThe job failed." in answer.err) == (3, True), answer.err
    assert os.environ["RAY_API_SERVER_ADDRESS"] == "http://127.0.0.1:1"

    command = re.search("See it: +(.+)", answer.err)[1]
    assert server.job in command
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")
    assert "first line" in subprocess.check_output(command, shell=True, text=True, timeout=120)


def test_an_upload_may_take_longer_than_any_timeout(server, monkeypatch):
    monkeypatch.setattr(jobs, "CONNECT_SECONDS", 2)
    monkeypatch.setattr(jobs, "_SILENCE_SECONDS", 3)
    Path("data").write_bytes(os.urandom(60 * 2**20))
    server.pause = 0.07  # seconds a MiB
    answer = server.submit("--detach", "--include", "data")
    assert (answer.status, answer.out) == (0, f"{server.job}\n"), answer.err
    assert server.uploaded > 60 * 2**20


@pytest.mark.parametrize("fault", ["drop", 502])
@pytest.mark.parametrize("stage", ["nodes", "package", "upload"])
def test_a_loss_before_the_submission_leaves_nothing(server, stage, fault):
    server.faults = {stage: fault}
    answer = server.submit()
    assert (answer.status, "No job was submitted" in answer.err) == (2, True), answer.err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "faults",
    [
        {"submit": "drop"},
        {"log": "drop", "status": "drop"},
        {"status": 502},
        {"log": "silence", "status": "silence"},
    ],
    ids=str,
)
def test_a_later_loss_is_not_the_end_of_the_job(server, faults, monkeypatch):
    monkeypatch.setattr(jobs, "_SILENCE_SECONDS", 3)
    server.faults = faults
    answer = server.submit()
    assert (answer.status, "may still be running" in answer.err) == (75, True), answer.err
    assert f"ray job stop {server.job}" in answer.err
    assert list(Path().glob(".dmfg-job-*"))  # the job looks for it


def test_the_jobs_status_outlasts_its_log(server):
    server.faults = {"log": "drop"}
    answer = server.submit()
    assert (answer.status, "The log was cut off" in answer.err) == (3, True), answer.err


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_that_refuses_or_never_answers(server, listening, monkeypatch):
    monkeypatch.setattr(jobs, "CONNECT_SECONDS", 0.5)
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        if listening:
            other.listen()
        server.address = f"http://127.0.0.1:{other.getsockname()[1]}"
        answer = server.submit()
    assert answer.status == 2
    assert f"Cannot reach a Ray Jobs server at {server.address}" in answer.err
