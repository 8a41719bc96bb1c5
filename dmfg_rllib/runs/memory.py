"""The memory that a run will need, so that one too large is refused before it allocates."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from dmfg_rllib.errors import InputError
from dmfg_rllib.learning.design import Design, Head
from dmfg_rllib.learning.devices import require_device
from dmfg_rllib.learning.networks import make_checked
from dmfg_rllib.learning.plan import Group
from dmfg_rllib.learning.trainer import replay_capacity
from dmfg_rllib.runs.blueprint import Blueprint


def require_machine(blueprint: Blueprint) -> None:
    """Refuse a run whose driver this machine cannot hold."""
    # A GPU holds the learner's five copies of the weights, and the runner's.
    require_device(blueprint.settings.device, 6 * _weight_bytes(blueprint.groups))
    require_memory(blueprint, driver_bytes(blueprint), "This run")


def require_memory(blueprint: Blueprint, needed: int, who: str) -> None:
    if needed > (available := _available_memory()):
        raise InputError(
            f"{who} needs about {needed / 2**30:,.1f} GiB of memory for "
            f"{len(blueprint.spec.agents):,} agents, and {available / 2**30:,.1f} GiB is "
            "available. Use fewer agents, a smaller learning.replay_size, learning.hidden, "
            "learning.batch_size or games_at_once, or more shards on a cluster."
        )


def driver_bytes(blueprint: Blueprint) -> int:
    if blueprint.settings.shards:
        return runner_bytes(blueprint) + _weight_bytes(blueprint.groups)
    return runner_bytes(blueprint) + learner_bytes(blueprint, blueprint.groups)


def runner_bytes(blueprint: Blueprint) -> int:
    rows = len(blueprint.spec.agents) * (blueprint.settings.round_steps + 1)
    per_game = blueprint.practice_game.bytes_per_game() + 3 * rows * _row_bytes(blueprint)
    return _weight_bytes(blueprint.groups) + blueprint.games_at_once * per_game


def learner_bytes(blueprint: Blueprint, groups: Iterable[Group]) -> int:
    total, largest_update, row_bytes = 0, 0, _row_bytes(blueprint)
    for group in groups:
        total += _weight_bytes([group])
        if not group.frozen:
            # Gradients, two moments and a target network, and the replay.
            rows = len(group.policies) * replay_capacity(group, blueprint.rows_per_round)
            total += 4 * _weight_bytes([group]) + rows * row_bytes
            units = sum(sum(head.hidden) + 2 * head.outputs for head in group.design.heads.values())
            samples = group.seats.size * group.design.learning.batch_size
            largest_update = max(largest_update, samples * (16 * units + 4 * row_bytes))
    return total + 2 * largest_update


def _row_bytes(blueprint: Blueprint) -> int:
    return 8 * blueprint.settings.game.typical_entries() + 2 * blueprint.mean_field_width + 32


def _weight_bytes(groups: Iterable[Group]) -> int:
    return sum(4 * _weights(group.design) * len(group.policies) for group in groups)


def _weights(design: Design) -> int:
    def count(head: Head) -> int:
        if head.custom is not None:
            return sum(
                each.numel() for each in make_checked(head, design.kind.input_shape).parameters()
            )
        sizes = (design.kind.inputs + head.mean_size, *head.hidden, head.outputs)
        return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes))

    return sum(map(count, design.heads.values()))


def _available_memory() -> int:
    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # not in a container, or one without a limit
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available
