"""An RLlib Learner for some of the stacks: all of them in the driver, or one shard's."""

from collections.abc import Callable, Mapping
from typing import Any

from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from dmfg_rllib.learning.design import Arrays
from dmfg_rllib.learning.replay import Fragment
from dmfg_rllib.learning.trainer import Trainer
from dmfg_rllib.rllib.modules import PopulationModule
from dmfg_rllib.rllib.threads import make_pool
from dmfg_rllib.runs.blueprint import Blueprint
from dmfg_rllib.runs.checkpoint import Part, write_part
from dmfg_rllib.runs.storage import Folder


class StackLearner(TorchLearner):
    """It owns its policies' weights, optimiser state and replay. No gradient leaves it."""

    def __init__(self, *, config: Any, blueprint: Blueprint, stacks: list[int]) -> None:
        super().__init__(config=config.unseeded())
        self._blueprint = blueprint
        self._groups = {at: blueprint.groups[at] for at in stacks}
        self.pool = make_pool(blueprint.settings.threads)

    def build(self) -> None:
        blueprint, seed = self._blueprint, self._blueprint.settings.seed
        blueprint.require_memory(blueprint.learner_bytes(self._groups.values()), "A learner")
        self._module = PopulationModule(model_config={"groups": self._groups})
        for stack in self.module.stacks.values():
            stack.initialise(seed)
        self.trainers = {
            at: Trainer(stack, seed, blueprint.rows_per_round)
            for at, stack in self.module.stacks.items()
            if not stack.group.frozen
        }
        self._is_built = True

    def _each_trainer(self, work: Callable[[int, Trainer], Any]) -> dict[int, Any]:
        results = self.pool.map(work, self.trainers, self.trainers.values())
        return dict(zip(self.trainers, results, strict=True))

    def store(self, fragments: dict[int, Fragment]) -> None:
        self._each_trainer(lambda at, trainer: trainer.store(fragments[at]))

    def update(self) -> dict[int, Arrays]:
        """Train each policy on as many samples as it has earned. Returns sums by stack."""
        return self._each_trainer(lambda at, trainer: trainer.learn())

    def compute_loss_for_module(self, **kwargs: Any) -> None:
        raise NotImplementedError("Losses are computed for whole stacks; see learning.losses.")

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, dict[str, Arrays]]:
        states = [trainer.get_state() for trainer in self.trainers.values()]
        training = {policy: state for each in states for policy, state in each.items()}
        return {"weights": self.module.get_state(), "training": training}

    def set_state(self, state: Mapping[str, Mapping[str, Arrays]]) -> None:
        self.module.set_state(state["weights"])
        if "training" in state:
            for trainer in self.trainers.values():
                trainer.set_state(state["training"])

    def write_parts(self, folder: Folder) -> list[Part]:
        """Stack by stack, so that saving takes little memory."""
        with_replay = self._blueprint.settings.checkpoint.replay
        parts = [
            write_part(folder, "weights", at, stack.by_policy())
            for at, stack in self.module.stacks.items()
        ]
        return parts + [
            write_part(folder, "training", at, trainer.get_state(with_replay))
            for at, trainer in self.trainers.items()
        ]
