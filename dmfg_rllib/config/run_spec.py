"""What a run's settings come to: its policies and its stacks."""

from dmfg_rllib.agents.assignment import assign_policies, group_policies
from dmfg_rllib.agents.rollout import most_rows
from dmfg_rllib.algorithms.catalogue import learns
from dmfg_rllib.config.settings import Settings
from dmfg_rllib.errors import InputError
from dmfg_rllib.mean_field.neighbourhood import Neighbourhood


class RunSpec:
    """Making one checks the settings against the game, and allocates nothing large."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.spec = settings, settings.game.spec
        self.practice_game = settings.practice_game()
        self.policies = assign_policies(
            self.spec, settings.algo, settings.learning, settings.agents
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
            and learns(settings.algo)
        ):
            raise InputError("agent_steps counts the steps of learners, and all agents are frozen.")
        self.groups = group_policies(
            self.spec, settings.mean_field.pooled, self.policies, settings.shards
        )
        for group in self.groups:
            _ = group.spec.networks  # checks the settings that the algorithm declares
        self.mean_field_width = self.neighbourhood().layout.width
        self.games_at_once = min(settings.games_at_once, settings.games or settings.games_at_once)
        # When the remote runners are late, the driver's own round arrives on top of theirs.
        rows = most_rows(settings.game, settings.round_steps)
        self.rows_per_round = settings.games_at_once * rows * (settings.runners + 1)

    def neighbourhood(self) -> Neighbourhood:
        return Neighbourhood(self.spec, self.settings.mean_field)
