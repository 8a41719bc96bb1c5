"""The threads on which stacks learn and games are played."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import ray
import scipy.linalg  # noqa: F401 (the BLAS that Numba calls must be loaded to be limited)
import torch
from threadpoolctl import ThreadpoolController

from dmfg_rllib.rllib import internals


def make_pool(threads: int | None) -> ThreadPoolExecutor:
    """Whole tasks run side by side, each on one core: the products are too small to divide."""
    if threads is None:
        in_actor = ray.is_initialized() and ray.get_runtime_context().get_actor_id() is not None
        assigned = ray.get_runtime_context().get_assigned_resources() if in_actor else {}
        threads = max(int(assigned.get("CPU", 1)), 1) if in_actor else internals.local_cpus()
    torch.get_num_threads()  # fixes the caller's own setting before the workers change theirs
    return ThreadPoolExecutor(threads, "dmfg", initializer=torch.set_num_threads, initargs=(1,))


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager:
    """BLAS has one setting for the whole process, so it is changed only while the pool works."""
    return _libraries().limit(limits=1, user_api="blas")


def take_turns(pool: Executor, tasks: dict[int, Iterator[Any]]) -> dict[int, Any]:
    """Run each task to its end, a piece at a time, and return the last value of each.

    A task queues again after each piece. So all end at about the same time, and a thread that
    comes late, from playing, still finds work.
    """
    running, last = {pool.submit(next, task, None): key for key, task in tasks.items()}, {}
    try:
        while running:
            for piece in wait(running, return_when=FIRST_COMPLETED).done:
                key = running.pop(piece)
                if (value := piece.result()) is not None:
                    last[key], running[pool.submit(next, tasks[key], None)] = value, key
    finally:
        wait(running)
    return {key: last[key] for key in tasks}
