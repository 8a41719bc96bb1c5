"""A run behind s3://, on a mock of S3 that listens on loopback."""

import logging
import subprocess
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import DMFG, TINY, changed_policies, dmfg, saved, small_config, wait_for
from moto.server import DomainDispatcherApplication, create_backend_app
from pyarrow.fs import FileSystem, LocalFileSystem, S3FileSystem, SubTreeFileSystem
from werkzeug.serving import make_server

from dmfg_rllib import MeanFieldAlgorithm, load_policy
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.launch import training
from dmfg_rllib.runs import lease
from dmfg_rllib.runs.folder import RunWriter
from dmfg_rllib.storage import Folder

pytestmark = pytest.mark.cluster


class Store:
    """Moto, one request at a time: its conditional write is not atomic, as that of S3 is."""

    def __init__(self):
        self._moto, self._turn = DomainDispatcherApplication(create_backend_app), threading.Lock()
        self.refuses, self.loses_answer = lambda request: False, lambda request: False
        self.signatures = []

    def __call__(self, request, respond):
        with self._turn:
            self.signatures.append(request.get("HTTP_AUTHORIZATION"))
            if self.refuses(request):
                respond("403 Forbidden", [("Content-Length", "0")])
            elif self.loses_answer(request):
                list(self._moto(request, lambda *_: None))
                respond("503 Service Unavailable", [("Content-Length", "0")])
            else:
                return list(self._moto(request, respond))
        return []


@pytest.fixture
def store():
    return Store()


@pytest.fixture
def bucket(store, monkeypatch, request):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, store, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"127.0.0.1:{server.port}"
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    S3FileSystem(
        scheme="http", endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True
    ).create_dir("results")
    folder = request.node.name  # the mock's servers share their contents
    yield f"s3://results/{folder}?scheme=http&endpoint_override={endpoint}&region=us-east-1"
    server.shutdown()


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
    file.write_text("{game: battle, games: 8, study: {algos: [mfq, dmfg-ql], seeds: 1, games: 2}}")
    words = ["study", file, "--out", bucket, *TINY]
    subprocess.run([*DMFG, *words], check=True)
    assert "0 of 2 runs" in dmfg(*words).err
    assert dmfg("report", bucket).status == 0
    assert b"between mfq and dmfg-ql" in (Folder.at(bucket) / "report").read("report.html")


def test_an_algorithm_saves_and_restores_through_a_uri(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    algo = small_config().build_algo()
    first, result = algo.get_weights(), algo.save(bucket)
    filesystem, path = FileSystem.from_uri(bucket)
    assert algo.save_to_path(f"{path}/inner", filesystem=filesystem) == f"{path}/inner"
    for restore in (
        lambda: algo.restore(bucket),
        lambda: algo.restore(result),
        lambda: algo.restore(result.checkpoint),
        lambda: algo.restore_from_path(f"{path}/inner", filesystem=filesystem),
    ):
        algo.train()
        restore()
        assert changed_policies(first, algo.get_weights()) == set()
    for each in (
        algo,
        MeanFieldAlgorithm.from_checkpoint(bucket),
        MeanFieldAlgorithm.from_checkpoint(result.checkpoint),
    ):
        assert changed_policies(first, each.get_weights()) == set()
        each.stop()
    assert not list(tmp_path.iterdir())


def test_a_lease_that_is_renewed_without_pause_passes_every_check(bucket, monkeypatch):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.001)
    held = lease.Lease(Folder.at(bucket))
    for number in range(150):
        held.check()
        if number % 15 == 0:
            with pytest.raises(InputError, match="Another process"):
                lease.Lease(Folder.at(bucket))
    held.release()


def test_of_starters_who_all_find_the_lease_free_one_wins(bucket, monkeypatch):
    together, write = threading.Barrier(4), lease.Lease._write

    def write_together(self, version, renewed):
        if renewed and not hasattr(self, "_renewer"):
            place = together.wait(60)
            time.sleep(0.2 * place)  # so that each has looked at its own write before the next
        write(self, version, renewed)

    monkeypatch.setattr(lease.Lease, "_write", write_together)
    with ThreadPoolExecutor(4) as pool:
        for _ in ("no lease", "a released one"):
            starters = [pool.submit(lease.Lease, Folder.at(bucket)) for _ in range(4)]
            [winner] = (each for each in starters if not isinstance(each.exception(), InputError))
            winner.result().release()


def test_a_writer_that_stalled_and_was_replaced_cannot_go_on(bucket, monkeypatch):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 600)
    stalled = lease.Lease(Folder.at(bucket))
    monkeypatch.setattr(lease, "_EXPIRY_SECONDS", 0)
    lease.Lease(Folder.at(bucket)).release()
    with pytest.raises(TrainingError, match="taken over"):
        stalled.check()
    stalled.release()


def test_a_lease_is_won_though_the_answer_is_lost(bucket, store):
    lost = [True]
    store.loses_answer = lambda request: request["REQUEST_METHOD"] == "PUT" and lost and lost.pop()
    held = lease.Lease(Folder.at(bucket))
    held.check()
    held.release()
    assert not lost


def test_the_lease_has_the_uris_keys_and_region_and_the_environments_endpoint(
    bucket, store, monkeypatch
):
    endpoint = bucket.partition("endpoint_override=")[2].partition("&")[0]
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    store.signatures.clear()
    run = Folder.at("s3://mine:se%2Fcret@results/a%20b?scheme=http&region=eu-west-1")
    lease.Lease(run).release()
    assert run.names() == [".lock"]
    assert all("Credential=mine/" in each and "/eu-west-1/" in each for each in store.signatures)


def test_a_run_outlasts_an_outage(bucket, store, monkeypatch, tiny_run):
    monkeypatch.setattr(training, "_RETRY_SECONDS", 0.01)
    saves = set()

    def refuses(request):
        """Everything for a while, from the middle of the first save after the start."""
        if saves or "/000001/training" in request["PATH_INFO"]:
            saves.add(len(saves))
        return 0 < len(saves) < 25

    store.refuses = refuses
    often = ["--set", "checkpoint.every_seconds=0.001"]
    answer = dmfg("train", "battle", "--games", 8, "--out", bucket, *TINY, *often)
    assert (answer.status, "will try again" in answer.err) == (0, True), answer.err
    assert changed_policies(saved(bucket), saved(tiny_run)) == set()


def test_a_checkpoint_that_cannot_be_fetched_is_not_taken_for_damaged(bucket, store):
    train = ["train", "battle", "--out", bucket, *TINY]
    assert dmfg(*train, "--games", 8).status == 0
    store.refuses = lambda request: "/000001/training" in request["PATH_INFO"]
    answer = dmfg(*train, "--resume", "--games", 16)
    assert (answer.status, "Cannot read training" in answer.err) == (2, True), answer.err


def test_a_live_run_behind_a_uri_can_be_read(bucket):
    often = ["--set", "checkpoint.every_seconds=0.3", "--set", "checkpoint.keep=1"]
    command = [*DMFG, "train", "battle", "--minutes", "0.15", "--out", bucket, *TINY, *often]
    with subprocess.Popen(command) as process:
        wait_for(lambda: "summary.json" in Folder.at(bucket).names(), pause=0.2)
        while process.poll() is None:
            with warnings.catch_warnings(record=True, action="always") as told:
                load_policy(bucket, "blue_0")
            assert not any("damaged" in str(each.message) for each in told)
    assert process.returncode == 0


def test_a_store_without_conditional_writes_still_has_a_lease(tmp_path):
    run = Folder.at("run", SubTreeFileSystem(str(tmp_path), LocalFileSystem()))
    writer = RunWriter(run)
    with pytest.raises(InputError, match="Another process"):
        RunWriter(run)
    writer.close()
    RunWriter(run).close()
