"""Joining a Ray cluster, or starting one that stays on this machine."""

import os
import re
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from urllib.parse import urlsplit

import ray

from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.rllib import internals

CONNECT_SECONDS = 10

Bundles = list[dict[str, float]]


def loopback_only() -> AbstractContextManager[None]:
    """While Ray has not started, keep it from looking for this machine's outside address."""
    elsewhere = ray.is_initialized() or os.environ.get("RAY_ADDRESS")
    return nullcontext() if elsewhere else internals.private_node()


@contextmanager
def _children_outliving_hangup() -> Iterator[None]:
    """Processes that are started in here block SIGHUP, as Ray's block Ctrl-C. A terminal sends it
    to them all, and the driver still needs them to save."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def start_ray(**options: Any) -> None:
    """Join the cluster that RAY_ADDRESS names, as inside a job. Otherwise start a private Ray,
    which listens on loopback only and contacts nothing. `options` go to `ray.init`."""
    if ray.is_initialized():
        return
    options = {"logging_level": "ERROR", **options}
    if os.environ.get("RAY_ADDRESS", "local") == "local":
        internals.make_token()
        # Without address="local", Ray would pick up the stale address of a killed `ray start`.
        with internals.private_node(), _children_outliving_hangup():
            ray.init(address="local", include_dashboard=False, **options)
        return
    try:
        # Ray itself would retry a dead address for minutes.
        address = urlsplit(f"//{os.environ['RAY_ADDRESS'].rpartition('://')[2]}")
        if address.port:
            socket.create_connection(
                (address.hostname, address.port), timeout=CONNECT_SECONDS
            ).close()
        ray.init(**options)
    except (OSError, ValueError) as error:
        refused = isinstance(error, ray.exceptions.AuthenticationError)
        reason = token_advice(error) if refused else error
        raise InputError(
            f"Cannot join the Ray cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']}: {reason}"
        ) from None


def token_advice(error: Any) -> str:
    """Ray's reason in short. It answers a missing token and one that is not wanted alike."""
    reason = re.split(r"\. |\n", error.message)[0].rstrip(".")
    return (
        f"{reason}. Put the cluster's token in RAY_AUTH_TOKEN, or its file in RAY_AUTH_TOKEN_PATH. "
        "If the cluster has no token, set RAY_AUTH_MODE=disabled instead."
    )


def require_cpus(
    needed: float,
    purpose: str,
    wait_seconds: float = 0,
    *,
    together: float = 1,
    device: str = "cpu",
) -> float:
    """Start Ray, and refuse work that it would leave waiting for ever. Returns its CPUs.

    One process takes `together` of the CPUs and the device, and the others one CPU each. They may
    be busy: a task or trial that waits its turn is itself a demand that an autoscaler sees.
    """
    _start_for(needed, purpose)
    first = {"CPU": together} | ({} if device == "cpu" else {"GPU": 1})

    def fits_a_node() -> bool:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return any(all(node.get(name, 0) >= first[name] for name in first) for node in nodes)

    def fits() -> bool:
        return _cpus() >= needed and fits_a_node()

    if wait_seconds and not fits():
        with _demand([first, *_one_cpu_each(needed - together)]):
            _await(fits, wait_seconds)
    _refuse_above(cpus := _cpus(), needed, purpose, "the cluster")
    gpus = gpus_for(device)
    if not fits_a_node():
        raise InputError(
            f"{together:g} CPUs{' and a GPU' if gpus else ''} on one node are needed for "
            f"{purpose}, and no node of the cluster has that."
        )
    return cpus


def require_free_cpus(needed: int, purpose: str, wait_seconds: float) -> None:
    """Start Ray, and refuse actors of one CPU each that it cannot start in time."""
    _start_for(needed, purpose)
    if ray.util.get_current_placement_group() is not None:  # a Tune trial has its CPUs already
        return
    if wait_seconds:
        with _demand(_one_cpu_each(needed)) as is_met:
            if _await(is_met, wait_seconds):
                return
    _refuse_above(_cpus(), needed, purpose, "the cluster")
    # Actors that have just been stopped take a moment to give theirs back.
    if not _await(lambda: _free_cpus() >= needed, 5):
        raise InputError(
            f"{needed:g} CPUs are needed for {purpose}, and {_free_cpus():g} are free. Stop what "
            "holds the others, or set cluster_wait_seconds to wait for them."
        )


def gpus_for(device: str) -> dict[str, int]:
    """What a task must ask Ray for, which hides the GPUs from one that does not."""
    if device == "cpu":
        return {}
    if not ray.cluster_resources().get("GPU"):
        raise InputError("device is 'cuda', but Ray finds no GPU. Set device=cpu.")
    return {"GPU": 1}


def _start_for(needed: float, purpose: str) -> None:
    if not ray.is_initialized() and os.environ.get("RAY_ADDRESS", "local") == "local":
        _refuse_above(internals.local_cpus(), needed, purpose, "this machine")
    start_ray()


def _cpus() -> float:
    return ray.cluster_resources().get("CPU", 0)


def _free_cpus() -> float:
    return ray.available_resources().get("CPU", 0)


def _one_cpu_each(count: float) -> Bundles:
    return [{"CPU": 1}] * int(count)


@contextmanager
def _demand(bundles: Bundles) -> Iterator[Callable[[], bool]]:
    """Ask an autoscaler for these, beside what is busy. Yields how to tell that they were free.

    Ray withdraws a placement group even if this process is killed. `request_resources` would
    outlive it, and replace the request of every other job.
    """
    group = ray.util.placement_group(bundles)
    try:
        ready = group.ready()
        yield lambda: bool(ray.wait([ready], timeout=0)[0])
    finally:
        ray.util.remove_placement_group(group)


def _await(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return met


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
