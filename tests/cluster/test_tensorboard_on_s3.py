"""The command that training prints for its curves, run as it is on a mock of S3."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import boto3
import pytest
import requests
from helpers import TINY, dmfg, wait_for
from moto.server import ThreadedMotoServer

pytestmark = pytest.mark.cluster


def curves():
    with contextlib.suppress(OSError):
        tags = requests.get("http://127.0.0.1:6006/data/plugin/scalars/tags", timeout=60).json()
        return [tag for run in tags.values() for tag in run]
    return []


def test_tensorboard_shows_a_run_behind_a_custom_endpoint(monkeypatch, request):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    request.addfinalizer(server.stop)
    endpoint = "{}:{}".format(*server.get_host_and_port())
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")
    boto3.client("s3", "us-east-1", endpoint_url=f"http://{endpoint}").create_bucket(
        Bucket="curves"
    )

    out = f"s3://curves/run?scheme=http&endpoint_override={endpoint}&region=us-east-1"
    printed = dmfg("train", "battle", "--games", 8, "--out", out, *TINY).err
    command = re.search("Curves: +(.+)", printed)[1]
    with subprocess.Popen(f"exec env {command}", shell=True) as board:
        try:
            wait_for(lambda: "run/games" in curves(), pause=0.5)
        finally:
            board.kill()
