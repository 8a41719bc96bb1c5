"""A cluster without a token, whose real autoscaler adds and removes nodes on this machine."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import requests
import yaml
from helpers import DMFG, TINY, summary, wait_for

pytestmark = pytest.mark.cluster

GCS, DASHBOARD = "127.0.0.1:6379", "http://127.0.0.1:8265"
CONFIG = {
    "cluster_name": "growing",
    "max_workers": 2,
    "idle_timeout_minutes": 0.15,
    "provider": {
        "type": "fake_multinode",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {
            "resources": {"CPU": 1, "object_store_memory": 200_000_000},
            "node_config": {},
            "min_workers": 0,
            "max_workers": 2,
        },
    },
    "auth": {},
    "docker": {},
    "upscaling_speed": 1.0,
    "file_mounts": {},
    "cluster_synced_files": [],
    "initialization_commands": [],
    "setup_commands": [],
    "head_setup_commands": [],
    "worker_setup_commands": [],
    "head_start_ray_commands": [],
    "worker_start_ray_commands": [],
}


def workers():
    nodes = requests.get(f"{DASHBOARD}/api/v0/nodes", timeout=60).json()["data"]["result"]["result"]
    return sum(node["state"] == "ALIVE" for node in nodes) - 1


def is_up():
    with contextlib.suppress(OSError, KeyError, TypeError):
        return workers() == 0


@pytest.fixture(scope="module")
def environment():
    """Ray's own AutoscalingCluster would run `ray stop`, which ends every Ray on the machine."""
    with tempfile.TemporaryDirectory(prefix="dmfg") as home:
        # With this file in its home, a head asks no cloud metadata address about the machine.
        config = Path(home, "ray_bootstrap_config.yaml")
        config.write_text(yaml.safe_dump(CONFIG))
        environment = {name: os.environ[name] for name in os.environ if "RAY_AUTH" not in name} | {
            "HOME": home,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        own = {
            "RAY_AUTH_MODE": "disabled",
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "0",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        }
        options = [f"--autoscaling-config={config}", f"--temp-dir={home}/ray", "--num-cpus=0"]
        command = ["ray", "start", "--head", "--block", "--object-store-memory=200000000", *options]
        with subprocess.Popen(command, env=environment | own, start_new_session=True) as head:
            try:
                wait_for(is_up, pause=0.5)
                yield environment
            finally:
                for pid in psutil.pids():
                    with contextlib.suppress(ProcessLookupError):
                        if os.getsid(pid) == head.pid:
                            os.kill(pid, signal.SIGKILL)


def train(out, runners=1):
    wait = ["--set", f"runners={runners}", "--set", "cluster_wait_seconds=120"]
    return ["train", "battle", "--games", "8", "--out", str(out), *TINY, *wait]


@pytest.mark.parametrize("token", [{}, {"RAY_AUTH_TOKEN": "of-another-cluster"}], ids=str)
@pytest.mark.parametrize("how", ["join", "submit"])
def test_the_refusal_says_how_to_get_in(environment, how, token, tmp_path):
    submit = ["submit", "--address", DASHBOARD, "--"] if how == "submit" else []
    answer = subprocess.run(
        [*DMFG, *submit, *train(tmp_path)],
        env=environment | token | {"RAY_ADDRESS": GCS},
        capture_output=True,
        text=True,
    )
    assert answer.returncode == 2, answer.stderr
    assert "set RAY_AUTH_MODE=disabled" in answer.stderr.splitlines()[-1]


def test_a_job_runs_without_a_token(environment, tmp_path):
    # No runner: these nodes share a folder, where a new one would delete the job's files.
    subprocess.run(
        [*DMFG, "submit", "--address", DASHBOARD, "--", *train(tmp_path, runners=0)],
        env=environment | {"RAY_AUTH_MODE": "disabled"},
        check=True,
    )
    assert summary(tmp_path)["finished"]


def test_it_grows_beside_a_busy_run_and_shrinks_after_a_kill(environment, tmp_path):
    joined = environment | {"RAY_AUTH_MODE": "disabled", "RAY_ADDRESS": GCS}
    endless = [*DMFG, *train(tmp_path / "first"), "--games", "100000000"]
    with subprocess.Popen(endless, env=joined) as first:
        try:
            wait_for((tmp_path / "first" / "summary.json").exists)
            subprocess.run([*DMFG, *train(tmp_path / "second")], env=joined, check=True)
            assert first.poll() is None
        finally:
            first.kill()
    wait_for(lambda: workers() == 0, pause=1)
