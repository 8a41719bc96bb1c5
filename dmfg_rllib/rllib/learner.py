"""An RLlib Learner for some of the stacks: all of them in the driver, or one shard's."""

from collections.abc import Iterable, Mapping
from concurrent.futures import wait
from functools import partial
from typing import Any

from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor

from dmfg_rllib.agents.fragment import Fragment
from dmfg_rllib.agents.policy import total_loss
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.trainer import Loss, Trainer
from dmfg_rllib.config.memory import learner_bytes, require_memory
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.rllib import internals
from dmfg_rllib.rllib.components import Names, chosen
from dmfg_rllib.rllib.modules import PopulationModule
from dmfg_rllib.rllib.threads import make_pool, take_turns
from dmfg_rllib.runs.parts import Part, write_part
from dmfg_rllib.storage import Folder


class StackLearner(TorchLearner):
    """It owns its policies' weights, optimiser state and replay. No gradient leaves it."""

    def __init__(
        self, *, config: Any, run_spec: RunSpec | None = None, stacks: Iterable[int] = ()
    ) -> None:
        super().__init__(config=config.unseeded())
        self._run_spec = run_spec = run_spec or config.resolve()
        self._groups = {at: run_spec.groups[at] for at in stacks or range(len(run_spec.groups))}
        self.pool = make_pool(run_spec.settings.threads)

    def build(self) -> None:
        run_spec, seed = self._run_spec, self._run_spec.settings.seed
        require_memory(run_spec, learner_bytes(run_spec, self._groups.values()), "A learner")
        device = run_spec.settings.device
        module = PopulationModule(model_config={"groups": self._groups, "device": device})
        internals.set_built(self, module)
        for stack in self.module.stacks.values():
            stack.initialise(seed)
        self.trainers = {
            at: Trainer(stack, seed, run_spec.rows_per_round, self._loss_of(stack.group.policies))
            for at, stack in self.module.stacks.items()
            if not stack.group.frozen
        }

    def _loss_of(self, policies: tuple[str, ...]) -> Loss:
        return partial(self.compute_loss_for_module, module_id=policies[0], config=self.config)

    def store(self, fragments: dict[int, Fragment]) -> None:
        for at, trainer in self.trainers.items():
            trainer.receive(fragments[at])

    def update(self) -> dict[int, Arrays]:
        """Train each policy on as many samples as it has earned. Returns sums by stack."""
        return take_turns(self.pool, {at: each.learning() for at, each in self.trainers.items()})

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: dict[str, Any], fwd_out: dict[str, Any]
    ) -> Tensor:
        """It is called once for a whole stack, under the ID of its first policy."""
        return total_loss(fwd_out)

    def get_state(
        self, components: Names = None, *, not_components: Names = None
    ) -> dict[str, dict[str, Arrays]]:
        getters = {"weights": self.module.get_state, "training": self._training_state}
        return {name: getters[name]() for name in chosen(getters, components, not_components)}

    def _training_state(self) -> dict[str, Arrays]:
        states = [trainer.get_state() for trainer in self.trainers.values()]
        return {policy: state for each in states for policy, state in each.items()}

    def set_state(self, state: Mapping[str, Mapping[str, Arrays]]) -> None:
        self.module.set_state(state.get("weights", {}))
        if "training" in state:
            for trainer in self.trainers.values():
                trainer.set_state(state["training"])

    def write_parts(self, folder: Folder) -> list[Part]:
        """Stack by stack, so that saving takes little memory."""
        with_replay = self._run_spec.settings.checkpoint.replay

        def write(holds: str, at: int) -> Part:
            if holds == "weights":
                return write_part(folder, holds, at, self.module.stacks[at].by_policy())
            return write_part(folder, holds, at, self.trainers[at].get_state(with_replay))

        parts = [("weights", at) for at in self.module.stacks]
        parts += [("training", at) for at in self.trainers]
        writing = [self.pool.submit(write, *part) for part in parts]
        wait(writing)  # for all: after a failure the folder is removed, and must stay so
        return [each.result() for each in writing]
