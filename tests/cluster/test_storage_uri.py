"""A run behind s3://, on a mock of S3 that listens on loopback."""

import logging
import subprocess

import pytest
from helpers import DMFG, TINY, dmfg
from moto.server import ThreadedMotoServer
from pyarrow.fs import S3FileSystem

from dmfg_rllib import load_policy
from dmfg_rllib.runs.folder import RunWriter
from dmfg_rllib.runs.storage import Folder

pytestmark = pytest.mark.cluster


@pytest.fixture
def bucket(monkeypatch, request):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "{}:{}".format(*server.get_host_and_port())
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    S3FileSystem(
        scheme="http", endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True
    ).create_dir("results")
    folder = request.node.name  # the mock's servers share their contents
    yield f"s3://results/{folder}?scheme=http&endpoint_override={endpoint}&region=us-east-1"
    server.stop()


def test_train_resume_evaluate_and_load_through_a_uri(bucket):
    train = ["train", "battle", "--out", bucket, *TINY]
    assert dmfg(*train, "--games", 8).status == 0
    assert "never overwritten" in dmfg(*train).err
    other = RunWriter(Folder.at(bucket))
    assert "Another process" in dmfg(*train, "--resume", "--games", 16).err
    other.close()
    assert "16 games" in dmfg(*train, "--resume", "--games", 16).err

    run = Folder.at(bucket)
    assert (run / "checkpoints").names() == ["000001", "000002"]
    assert sum(name.startswith("events.out") for name in run.names()) == 2
    assert dmfg("evaluate", bucket, bucket, "--games", 2, "--json").json["games"] == 2
    assert load_policy(bucket, "red_0").action_space.n == 21


def test_a_study_and_its_report_behind_a_uri(bucket, tmp_path):
    file = tmp_path / "study.yaml"
    file.write_text("{game: battle, games: 8, study: {algos: [mfq, il], seeds: 1, games: 2}}")
    words = ["study", file, "--out", bucket, *TINY]
    subprocess.run([*DMFG, *words], check=True)
    assert "0 of 2 runs" in dmfg(*words).err
    assert dmfg("report", bucket).status == 0
    assert b"between mfq and il" in (Folder.at(bucket) / "report").read("report.html")
