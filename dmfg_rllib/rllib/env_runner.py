"""An RLlib EnvRunner that plays many games as arrays."""

from functools import cached_property
from typing import Any

import ray
from ray.rllib.env.env_runner import EnvRunner

from dmfg_rllib.games.batch import LONGEST_GAME
from dmfg_rllib.learning.design import Arrays
from dmfg_rllib.learning.extensions import Playing, PlaysItself
from dmfg_rllib.learning.population import Population
from dmfg_rllib.learning.rollout import Rollout, Round
from dmfg_rllib.randomness import stream
from dmfg_rllib.rllib.modules import PopulationModule
from dmfg_rllib.runs.blueprint import Blueprint
from dmfg_rllib.runs.memory import require_memory, runner_bytes


class ArrayEnvRunner(EnvRunner):
    """It acts on a copy of the weights, so the learners can work while it plays."""

    def __init__(self, *, config: Any, blueprint: Blueprint, worker_index: int) -> None:
        super().__init__(config=config.unseeded(), worker_index=worker_index)
        self._blueprint = blueprint
        self._steps_in_vain = 0  # since a learner last got one
        device = "cpu" if worker_index else blueprint.settings.device
        groups = dict(enumerate(blueprint.groups))
        self.module = PopulationModule(model_config={"groups": groups, "device": device})

    @cached_property
    def rollout(self) -> Playing:
        """Made on first use: a driver with remote runners may never play."""
        game, count = self._blueprint.practice_game, self._blueprint.games_at_once
        stacks = list(self.module.stacks.values())
        if isinstance(game, PlaysItself):
            return game.rollout(stacks, count)
        self.env = game.build(count)
        return Rollout(self.env, Population(stacks, self._blueprint.neighbourhood()))

    def sample(
        self, *, number: int, new_games: int, weights: dict[int, Arrays] | None = None
    ) -> Round:
        """Play round `number`. Its random stream is its own, whatever was restarted before it.

        A remote runner gets its weights with each request, and so cannot miss an update.
        """
        if weights is not None:
            self.module.assign(weights)
        settings = self._blueprint.settings
        rng = stream(settings.seed, "rollout", self.worker_index, number)
        played = self.rollout.play(settings.round_steps, new_games, rng)
        self._require_progress(played)
        return played.packed() if self.worker_index else played

    def _require_progress(self, played: Round) -> None:
        """Refuse an endless game if it keeps the run from ever reaching a limit."""
        settings, rollout = self._blueprint.settings, self.rollout
        if settings.minutes or not (isinstance(rollout, Rollout) and rollout.games.longest):
            return
        taught = any(fragment.steps for fragment in played.fragments.values())
        self._steps_in_vain = 0 if taught else self._steps_in_vain + settings.round_steps
        if self._steps_in_vain > LONGEST_GAME if settings.agent_steps else settings.games:
            rollout.games.require_end()

    def make_way(self, number: int) -> None:
        """Before other games are played in this process, after `number` rounds.

        A user's game that runs as one copy may be a simulator of which there can be no second.
        """
        rollout, settings = vars(self).get("rollout"), self._blueprint.settings
        if (
            isinstance(rollout, Rollout)
            and rollout.games.count == 1
            and not rollout.games.repeatable
        ):
            rollout.make_way(settings.round_steps, stream(settings.seed, "making way", number))

    def assert_healthy(self) -> None:
        assert self.rollout.in_play <= self._blueprint.games_at_once

    def node(self) -> str:
        """Its node's address, once it is ready to play."""
        require_memory(self._blueprint, runner_bytes(self._blueprint), "A runner")
        self.assert_healthy()
        return ray.util.get_node_ip_address()

    def get_spaces(self) -> dict[str, tuple]:
        return {
            policy: (group.design.kind.observation_space, group.design.kind.action_space)
            for group in self._blueprint.groups
            for policy in group.policies
        }

    def get_weights(self, policies: list[str] | None = None) -> dict[str, Arrays]:
        return self.module.get_state(policies)

    def stop(self) -> None:
        if "rollout" in vars(self):
            self.rollout.close()
