"""Every use of Ray's private names, for the minor version that pyproject.toml pins."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from ray._private import ray_constants, services, utils
from ray.rllib.utils.actor_manager import FaultTolerantActorManager
from ray.tune.registry import ENV_CREATOR, _global_registry
from ray.tune.trainable.trainable import _DICT_CHECKPOINT_FILE_NAME
from ray.util import log_once

# `Trainable.restore` unpickles this file if a checkpoint has one.
PICKLED_CHECKPOINT = _DICT_CHECKPOINT_FILE_NAME


@contextmanager
def private_node() -> Iterator[None]:
    """A Ray started in here binds to loopback, as it does on a Mac. It gets no API server: even
    without a dashboard, that process asks cloud metadata addresses what machine this is."""
    variables = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Ray would lower its workers' priority, and the driver's threads would starve a runner.
        "RAY_worker_niceness": "0",
    }
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(services, "start_api_server", return_value=(None, None)),
        ):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def silence_own_deprecation() -> None:
    """Every RLModule makes an RLModuleConfig, and RLlib then warns the user about that, once."""
    log_once("RLModule(config=[RLModuleConfig object])")


def local_cpus() -> int:
    """As Ray counts them: within a container's limit."""
    return max(int(utils.get_num_cpus(override_docker_cpu_warning=True)), 1)


def registered_env(name: Any) -> Any:
    """The creator that `tune.register_env` holds under this name, or None."""
    known = isinstance(name, str) and _global_registry.contains(ENV_CREATOR, name)
    return _global_registry.get(ENV_CREATOR, name) if known else None


def set_up_runner_group(group: Any, config: Any, local_runner: Any) -> FaultTolerantActorManager:
    """What `EnvRunnerGroup.__init__` sets, which itself would start Ray."""
    group._remote_config, group._local_env_runner = config, local_runner
    group._ignore_ray_errors_on_env_runners, group._num_env_runners_dropped_lifetime = False, 0
    group._worker_manager = FaultTolerantActorManager(init_id=1)
    return group._worker_manager
