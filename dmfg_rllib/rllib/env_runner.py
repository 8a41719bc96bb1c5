"""An RLlib EnvRunner that plays many games as arrays."""

from functools import cached_property
from typing import Any

import ray
from ray.rllib.env.env_runner import EnvRunner

from dmfg_rllib.agents.extensions import Playing, PlaysItself
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.rollout import Rollout, Round
from dmfg_rllib.config.memory import require_memory, runner_bytes
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.envs.array_game import LONGEST_GAME
from dmfg_rllib.randomness import stream
from dmfg_rllib.rllib.modules import PopulationModule


class ArrayEnvRunner(EnvRunner):
    """It acts on a copy of the weights, so the learners can work while it plays."""

    def __init__(
        self, *, config: Any, run_spec: RunSpec | None = None, worker_index: int = 0
    ) -> None:
        super().__init__(config=config.unseeded(), worker_index=worker_index)
        self._run_spec = run_spec = run_spec or config.resolve()
        self._steps_in_vain = 0  # since a learner last got one
        device = "cpu" if worker_index else run_spec.settings.device
        groups = dict(enumerate(run_spec.groups))
        self.module = PopulationModule(model_config={"groups": groups, "device": device})

    @cached_property
    def rollout(self) -> Playing:
        """Made on first use: a driver with remote runners may never play."""
        game, count = self._run_spec.practice_game, self._run_spec.games_at_once
        stacks = list(self.module.stacks.values())
        if isinstance(game, PlaysItself):
            return game.rollout(stacks, count)
        self.env = game.build(count)
        return Rollout(self.env, Population(stacks, self._run_spec.neighbourhood()))

    def sample(
        self, *, number: int, new_games: int, weights: dict[int, Arrays] | None = None
    ) -> Round:
        """Play round `number`. Its random stream is its own, whatever was restarted before it.

        A remote runner gets its weights with each request, and so cannot miss an update.
        """
        if weights is not None:
            self.module.assign(weights)
        settings = self._run_spec.settings
        rng = stream(settings.seed, "rollout", self.worker_index, number)
        played = self.rollout.play(settings.round_steps, new_games, rng)
        self._require_progress(played)
        return played.packed() if self.worker_index else played

    def _require_progress(self, played: Round) -> None:
        """Refuse an endless game if it keeps the run from ever reaching a limit."""
        settings, rollout = self._run_spec.settings, self.rollout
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
        rollout, settings = vars(self).get("rollout"), self._run_spec.settings
        if (
            isinstance(rollout, Rollout)
            and rollout.games.count == 1
            and not rollout.games.repeatable
        ):
            rollout.make_way(settings.round_steps, stream(settings.seed, "making way", number))

    def assert_healthy(self) -> None:
        assert self.rollout.in_play <= self._run_spec.games_at_once

    def node(self) -> str:
        """Its node's address, once it is ready to play."""
        require_memory(self._run_spec, runner_bytes(self._run_spec), "A runner")
        self.assert_healthy()
        return ray.util.get_node_ip_address()

    def get_spaces(self) -> dict[str, tuple]:
        return {
            policy: (group.spec.kind.observation_space, group.spec.kind.action_space)
            for group in self._run_spec.groups
            for policy in group.policies
        }

    def get_weights(self, policies: list[str] | None = None) -> dict[str, Arrays]:
        return self.module.get_state(policies)

    def stop(self) -> None:
        if "rollout" in vars(self):
            self.rollout.close()
