"""What a run's settings come to: its policies, its stacks and the memory that they need."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from dmfg_rllib.errors import InputError
from dmfg_rllib.games.neighbourhood import Neighbourhood
from dmfg_rllib.learning.design import Design, Head
from dmfg_rllib.learning.devices import require_device
from dmfg_rllib.learning.networks import make_checked
from dmfg_rllib.learning.plan import Group, plan_groups, plan_policies
from dmfg_rllib.learning.trainer import replay_capacity
from dmfg_rllib.runs.settings import Settings


class Blueprint:
    """Making one checks the settings against the game, and allocates nothing large."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.spec = settings, settings.game.spec
        self.practice_game = settings.practice_game()
        self.policies = plan_policies(self.spec, settings.algo, settings.learning, settings.agents)
        for algo in {plan.algo for plan in self.policies.values()} - set(settings.game.algorithms):
            choices = ", ".join(settings.game.algorithms)
            raise InputError(
                f"{algo} is no algorithm for {settings.game.label}. Choose from: {choices}."
            )
        if settings.shards > len(self.policies):
            raise InputError(
                f"shards is {settings.shards}, above the {len(self.policies)} policies."
            )
        if settings.shards and settings.device != "cpu":
            raise InputError("Shards learn on the CPU. Set shards=0 to use a GPU, or device=cpu.")
        if (
            settings.agent_steps
            and all(plan.frozen for plan in self.policies.values())
            and settings.algo != "co"
        ):
            raise InputError("agent_steps counts the steps of learners, and all agents are frozen.")
        self.groups = plan_groups(
            self.spec, settings.mean_field.pooled, self.policies, settings.shards
        )
        self._width = self.neighbourhood().layout.width
        self.games_at_once = min(settings.games_at_once, settings.games or settings.games_at_once)
        # When the remote runners are late, the driver's own round arrives on top of theirs.
        self.rows_per_round = (
            settings.games_at_once * (settings.round_steps + 1) * (settings.runners + 1)
        )

    def neighbourhood(self) -> Neighbourhood:
        return Neighbourhood(self.spec, self.settings.mean_field)

    def _row_bytes(self) -> int:
        return 8 * self.settings.game.typical_entries() + 2 * self._width + 32

    def weight_bytes(self, groups: Iterable[Group]) -> int:
        return sum(4 * _weights(group.design) * len(group.policies) for group in groups)

    def runner_bytes(self) -> int:
        rows = len(self.spec.agents) * (self.settings.round_steps + 1)
        per_game = self.practice_game.bytes_per_game() + 3 * rows * self._row_bytes()
        return self.weight_bytes(self.groups) + self.games_at_once * per_game

    def learner_bytes(self, groups: Iterable[Group]) -> int:
        total = largest_update = 0
        for group in groups:
            total += self.weight_bytes([group])
            if not group.frozen:
                # Gradients, two moments and a target network, and the replay.
                rows = len(group.policies) * replay_capacity(group, self.rows_per_round)
                total += 4 * self.weight_bytes([group]) + rows * self._row_bytes()
                units = sum(
                    sum(head.hidden) + 2 * head.outputs for head in group.design.heads.values()
                )
                samples = group.seats.size * group.design.learning.batch_size
                largest_update = max(largest_update, samples * (16 * units + 4 * self._row_bytes()))
        return total + 2 * largest_update

    def driver_bytes(self) -> int:
        learning = self.weight_bytes if self.settings.shards else self.learner_bytes
        return self.runner_bytes() + learning(self.groups)

    def require_machine(self) -> None:
        """Refuse a run whose driver this machine cannot hold."""
        # A GPU holds the learner's five copies of the weights, and the runner's.
        require_device(self.settings.device, 6 * self.weight_bytes(self.groups))
        self.require_memory(self.driver_bytes())

    def require_memory(self, needed: int, who: str = "This run") -> None:
        if needed > (available := _available_memory()):
            raise InputError(
                f"{who} needs about {needed / 2**30:,.1f} GiB of memory for "
                f"{len(self.spec.agents):,} agents, and {available / 2**30:,.1f} GiB is available. "
                "Use fewer agents, a smaller learning.replay_size, learning.hidden, "
                "learning.batch_size or games_at_once, or more shards on a cluster."
            )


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
