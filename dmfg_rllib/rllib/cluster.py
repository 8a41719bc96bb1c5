"""Joining a Ray cluster, or starting one that stays on this machine."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.autoscaler.sdk import request_resources

from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.rllib import internals


@contextmanager
def loopback_only() -> Iterator[None]:
    """While Ray has not started, keep it from looking for this machine's outside address."""
    if ray.is_initialized() or os.environ.get("RAY_ADDRESS"):
        yield
    else:
        with internals.private_node():
            yield


def start_ray(**options: Any) -> None:
    """Join the cluster that RAY_ADDRESS names, as inside a job. Otherwise start a private Ray,
    which listens on loopback only and contacts nothing. `options` go to `ray.init`."""
    if ray.is_initialized():
        return
    options = {"logging_level": "ERROR", **options}
    if os.environ.get("RAY_ADDRESS", "local") == "local":
        # Without address="local", Ray would pick up the stale address of a killed `ray start`.
        with internals.private_node():
            ray.init(address="local", include_dashboard=False, **options)
        return
    try:
        # Ray itself would retry a dead address for minutes.
        address = urlsplit(f"//{os.environ['RAY_ADDRESS'].rpartition('://')[2]}")
        if address.port:
            socket.create_connection((address.hostname, address.port), timeout=3).close()
        ray.init(**options)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']}: {error}"
        ) from None


def require_cpus(needed: float, purpose: str, wait_seconds: float = 0) -> float:
    """Start Ray, and refuse work that it would leave waiting for ever. Returns its CPUs."""
    if not ray.is_initialized() and os.environ.get("RAY_ADDRESS", "local") == "local":
        _refuse_above(internals.local_cpus(), needed, purpose, "this machine")
    start_ray()
    if wait_seconds and ray.cluster_resources().get("CPU", 0) < needed:
        request_resources(num_cpus=int(needed))
    cpus = _await_cpus(ray.cluster_resources, needed, wait_seconds)
    _refuse_above(cpus, needed, purpose, "the cluster")
    return cpus


def require_free_cpus(needed: float, purpose: str, wait_seconds: float) -> None:
    if ray.util.get_current_placement_group() is None:  # a Tune trial has its CPUs already
        # Actors that have just been stopped take a moment to give theirs back.
        free = _await_cpus(ray.available_resources, needed, max(wait_seconds, 5))
        if free < needed:
            raise InputError(
                f"{needed:g} CPUs are needed for {purpose}, and {free:g} are free. Stop what "
                "holds the others, or set cluster_wait_seconds to wait for them."
            )


def gpus_for(device: str) -> dict[str, int]:
    """What a task must ask Ray for, which hides the GPUs from one that does not."""
    if device == "cpu":
        return {}
    if not ray.cluster_resources().get("GPU"):
        raise InputError("device is 'cuda', but Ray finds no GPU. Set device=cpu.")
    return {"GPU": 1}


def _await_cpus(resources: Callable[[], dict[str, float]], needed: float, seconds: float) -> float:
    deadline = time.monotonic() + seconds
    while (cpus := resources().get("CPU", 0)) < needed and time.monotonic() < deadline:
        time.sleep(0.2)
    return cpus


def _refuse_above(cpus: float, needed: float, purpose: str, place: str) -> None:
    if needed > cpus:
        raise InputError(f"{needed:g} CPUs are needed for {purpose}, and {place} has {cpus:g}.")


def actor_class(cls: type) -> Any:
    """Actors spread over the nodes, or keep to their Tune trial's placement group."""
    placed = ray.util.get_current_placement_group() is not None
    return ray.remote(num_cpus=1, scheduling_strategy=None if placed else "SPREAD")(cls)


def real_error(error: BaseException) -> BaseException:
    """The error that was raised inside an actor, if it was our own kind of message."""
    cause = getattr(error, "cause", None)
    return cause if isinstance(cause, InputError | TrainingError | OSError) else error
