"""Every use of Ray's private names, for the minor version that pyproject.toml pins."""

import io
import os
import secrets
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from ray._private import ray_constants, services, utils
from ray._private.authentication import authentication_token_setup as tokens
from ray.train._internal.checkpoint_manager import _TrainingResult
from ray.tune.registry import ENV_CREATOR, _global_registry
from ray.tune.trainable.trainable import _DICT_CHECKPOINT_FILE_NAME
from ray.util import log_once

# `Trainable.restore` unpickles this file if a checkpoint has one.
PICKLED_CHECKPOINT = _DICT_CHECKPOINT_FILE_NAME
# Where a config keeps `train_batch_size_per_learner`.
BATCH_SIZE = "_train_batch_size_per_learner"
LEARNER_CLASS = "_learner_class"
# What RLlib and Tune write into a config for themselves.
BOOKKEEPING = ("_is_frozen", "_prior_exploration_config", "__stdout_file__", "__stderr_file__")


class AlgorithmOverrides:
    """It comes before `Algorithm` among a class's bases."""

    @staticmethod
    def _get_env_id_and_creator(env_specifier: Any, config: Any) -> tuple[Any, None]:
        return env_specifier, None

    def _setup_logdir(self) -> None:
        # Outside Tune, RLlib would leave an empty folder in ~/ray_results for every algorithm.
        if is_trial(self):
            # Tune would move into the trial's folder, and so break relative paths in settings.
            with chdir(Path.cwd()):
                super()._setup_logdir()  # type: ignore[misc]


@contextmanager
def _changed(values: MutableMapping[str, Any], **changes: Any) -> Iterator[None]:
    before = {name: values[name] for name in changes if name in values}
    values.update(changes)
    try:
        yield
    finally:
        for name in changes.keys() - before.keys():
            values.pop(name, None)
        values.update(before)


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
    # If Ray renamed these, setting them would silently protect nothing.
    if not (hasattr(ray_constants, "ENABLE_RAY_CLUSTER") and hasattr(services, "start_api_server")):
        raise RuntimeError("This version of Ray cannot be kept to this machine.")
    with (
        _changed(os.environ, **variables),
        _changed(vars(ray_constants), ENABLE_RAY_CLUSTER=False),
        _changed(vars(services), start_api_server=lambda *args, **kwargs: (None, None)),
    ):
        yield


def make_token() -> None:
    """Ray keeps a private cluster's token in the home directory, and fails if that is read-only."""
    try:
        tokens.ensure_token_if_auth_enabled()
    except RuntimeError:
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
        tokens.AuthenticationTokenLoader.instance().reset_cache()


def is_trial(trainable: Any) -> bool:
    return trainable._storage is not None


def set_iteration(trainable: Any, iteration: int) -> None:
    trainable._iteration = iteration


def has_option(config: Any, name: str) -> bool:
    return hasattr(config, name) or hasattr(config, f"_{name}")


def set_modules(multi_module: Any, modules: Mapping[str, Any]) -> None:
    multi_module._rl_modules = modules


def set_built(learner: Any, module: Any) -> None:
    """What `Learner.build` leaves behind, which itself would make an optimiser for each policy."""
    learner._module, learner._is_built = module, True


def save_result(trainable: Any, checkpoint: Any) -> _TrainingResult:
    """What `Trainable.save` returns."""
    return _TrainingResult(checkpoint=checkpoint, metrics=dict(trainable._last_result or {}))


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


def set_up_runner_group(group: Any, config: Any, local_runner: Any) -> Any:
    """What `EnvRunnerGroup.__init__` sets, which itself would start Ray."""
    # Here, so that `dmfg submit` does not spend seconds on importing RLlib.
    from ray.rllib.utils.actor_manager import FaultTolerantActorManager

    group._remote_config, group._local_env_runner = config, local_runner
    group._ignore_ray_errors_on_env_runners, group._num_env_runners_dropped_lifetime = False, 0
    group._worker_manager = FaultTolerantActorManager(init_id=1)
    return group._worker_manager


def jobs_client(address: str, timeout: float) -> Any:
    """Ray's own has no timeout, and lets the environment override the address that it is given."""
    from ray.job_submission import JobSubmissionClient  # training need not wait for this import

    class Client(JobSubmissionClient):
        seconds = timeout

        def _do_request(self, *args: str, data: bytes | None = None, **kwargs: Any) -> Any:
            # The timeout holds for each block of a stream, but for the whole of a `bytes`.
            body = data and io.BytesIO(data)
            return super()._do_request(*args, data=body, timeout=self.seconds, **kwargs)

        def nodes(self) -> list[dict[str, Any]]:
            answer = self._do_request("GET", "/api/v0/nodes", params={"limit": 10_000})
            answer.raise_for_status()
            return answer.json()["data"]["result"]["result"]

        def upload(self, archive: Path) -> str:
            """Returns the URI by which a job names it."""
            return self._upload_package_if_needed(str(archive), False, is_file=True)

    with _changed(os.environ, RAY_API_SERVER_ADDRESS=address):
        return Client(address)
