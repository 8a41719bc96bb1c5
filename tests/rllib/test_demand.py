"""What an autoscaler is asked for while a run waits, and that nothing is asked for afterwards."""

import _thread
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import ray
import yaml
from helpers import dmfg, small_config, wait_for
from ray._private.ray_constants import AUTOSCALER_RESOURCE_REQUEST_CHANNEL
from ray.autoscaler.sdk import request_resources
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.experimental.internal_kv import _internal_kv_get

from dmfg_rllib.errors import InputError
from dmfg_rllib.rllib import cluster

pytestmark = pytest.mark.usefixtures("local_ray")  # of 4 CPUs


def asked_for():
    """As the autoscaler reads it."""
    status, total = get_cluster_status(ray.get_runtime_context().gcs_address), {}
    for group in status.resource_demands.placement_group_demand:
        for each in group.bundles_by_count:
            for name, amount in each.bundle.items():
                total[name] = total.get(name, 0) + amount * each.count
    return total


@pytest.fixture(autouse=True)
def _only_another_jobs_request_remains():
    request_resources(num_cpus=7)
    request = _internal_kv_get(AUTOSCALER_RESOURCE_REQUEST_CHANNEL)
    assert request
    yield
    wait_for(lambda: not asked_for() and ray.available_resources().get("CPU") == 4)
    assert _internal_kv_get(AUTOSCALER_RESOURCE_REQUEST_CHANNEL) == request


@pytest.fixture(autouse=True)
def _ctrl_c_works():
    """A shell starts a background command with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@contextmanager
def once_asked_for(resources, then):
    def watch():
        try:
            wait_for(lambda: asked_for() == resources, seconds=60, pause=0.1)
        finally:
            then()

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        yield
        watching.result()


def test_busy_cpus_are_asked_for_and_used_once_free():
    others = ray.util.placement_group([{"CPU": 4}])
    assert others.wait(60)
    with once_asked_for({"CPU": 1}, then=lambda: ray.util.remove_placement_group(others)):
        small_config(runners=1, cluster_wait_seconds=120).build_algo().stop()


def test_a_wait_in_vain_is_refused():
    with pytest.raises(InputError, match="5 CPUs are needed for it, and the cluster has 4"):
        cluster.require_free_cpus(5, "it", 0.5)


@pytest.mark.parametrize(
    ("command", "settings", "resources"),
    [
        ("train", {"runners": 5}, {"CPU": 5}),
        ("tune", {"runners": 5, "tune": {"space": {"seed": [1]}}}, {"CPU": 6}),
        ("tune", {"device": "cuda", "tune": {"space": {"seed": [1]}}}, {"CPU": 1, "GPU": 1}),
        ("study", {"threads": 5, "games": 1, "study": {"algos": ["il"], "seeds": 1}}, {"CPU": 5}),
    ],
)
def test_what_is_missing_is_asked_for_until_ctrl_c(command, settings, resources, tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text(yaml.safe_dump({"game": "battle", "cluster_wait_seconds": 120} | settings))
    with once_asked_for(resources, then=_thread.interrupt_main):
        assert dmfg(command, file, "--out", tmp_path / "out").status == 130
