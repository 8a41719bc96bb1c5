"""The threads on which stacks learn and games are played."""

from concurrent.futures import ThreadPoolExecutor

import ray
import torch

from dmfg_rllib.rllib import internals


def make_pool(threads: int | None) -> ThreadPoolExecutor:
    """Whole tasks run side by side, each on one core: the products are too small to divide."""
    if threads is None:
        in_actor = ray.is_initialized() and ray.get_runtime_context().get_actor_id() is not None
        assigned = ray.get_runtime_context().get_assigned_resources() if in_actor else {}
        threads = max(int(assigned.get("CPU", 1)), 1) if in_actor else internals.local_cpus()
    torch.get_num_threads()  # fixes the caller's own setting before the workers change theirs
    return ThreadPoolExecutor(threads, "dmfg", initializer=torch.set_num_threads, initargs=(1,))
