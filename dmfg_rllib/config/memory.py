"""The memory that a run will need, so that one too large is refused before it allocates."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from dmfg_rllib.agents.assignment import Group
from dmfg_rllib.agents.devices import require_device
from dmfg_rllib.agents.networks import make_checked
from dmfg_rllib.agents.policy_spec import PolicySpec
from dmfg_rllib.agents.trainer import replay_capacity
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.errors import InputError
from dmfg_rllib.policies.networks import NetworkSpec


def require_machine(run_spec: RunSpec) -> None:
    """Refuse a run whose driver this machine cannot hold."""
    # A GPU holds the learner's five copies of the weights, and the runner's.
    require_device(run_spec.settings.device, 6 * _weight_bytes(run_spec.groups))
    require_memory(run_spec, driver_bytes(run_spec), "This run")


def require_memory(run_spec: RunSpec, needed: int, who: str) -> None:
    if needed > (available := _available_memory()):
        raise InputError(
            f"{who} needs about {needed / 2**30:,.1f} GiB of memory for "
            f"{len(run_spec.spec.agents):,} agents, and {available / 2**30:,.1f} GiB is "
            "available. Use fewer agents, a smaller learning.replay_size, learning.hidden, "
            "learning.batch_size or games_at_once, or more shards on a cluster."
        )


def driver_bytes(run_spec: RunSpec) -> int:
    if run_spec.settings.shards:
        return runner_bytes(run_spec) + _weight_bytes(run_spec.groups)
    return runner_bytes(run_spec) + learner_bytes(run_spec, run_spec.groups)


def runner_bytes(run_spec: RunSpec) -> int:
    rows = len(run_spec.spec.agents) * (run_spec.settings.round_steps + 1)
    per_game = run_spec.practice_game.bytes_per_game() + 3 * rows * _row_bytes(run_spec)
    return _weight_bytes(run_spec.groups) + run_spec.games_at_once * per_game


def learner_bytes(run_spec: RunSpec, groups: Iterable[Group]) -> int:
    total, largest_update, row_bytes = 0, 0, _row_bytes(run_spec)
    for group in groups:
        total += _weight_bytes([group])
        if not group.frozen:
            # Gradients, two moments and a target network, and the replay.
            rows = len(group.policies) * replay_capacity(group, run_spec.rows_per_round)
            total += 4 * _weight_bytes([group]) + rows * row_bytes
            units = sum(
                sum(network.hidden) + 2 * network.outputs
                for network in group.spec.networks.values()
            )
            samples = group.seats.size * group.spec.learning.batch_size
            largest_update = max(largest_update, samples * (16 * units + 4 * row_bytes))
    return total + 2 * largest_update


def _row_bytes(run_spec: RunSpec) -> int:
    return 8 * run_spec.settings.game.typical_entries() + 4 * run_spec.mean_field_width + 32


def _weight_bytes(groups: Iterable[Group]) -> int:
    return sum(4 * _weights(group.spec) * len(group.policies) for group in groups)


def _weights(spec: PolicySpec) -> int:
    def count(network: NetworkSpec) -> int:
        if network.custom is not None:
            return sum(
                each.numel() for each in make_checked(network, spec.kind.input_shape).parameters()
            )
        sizes = (spec.kind.inputs + network.mean_size, *network.hidden, network.outputs)
        return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes))

    return sum(map(count, spec.networks.values()))


def _available_memory() -> int:
    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # not in a container, or one without a limit
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available
