"""All the policies as one MultiRLModule over the stacks."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from typing import Any

from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule

from dmfg_rllib.agents.devices import on_host
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.errors import unknown
from dmfg_rllib.rllib import internals
from dmfg_rllib.rllib.components import Names, chosen
from dmfg_rllib.rllib.policy_module import PolicyModule


class _Views(Mapping[str, PolicyModule]):
    """A policy's module is made when it is first asked for, so an ID costs nothing until then."""

    def __init__(self, stacks: list[Stack]) -> None:
        self.places = {
            policy: (stack, member)
            for stack in stacks
            for member, policy in enumerate(stack.group.policies)
        }
        self.made: dict[str, PolicyModule] = {}

    def __getitem__(self, policy: str) -> PolicyModule:
        if policy not in self.made:
            self.made[policy] = PolicyModule.view(*self.places[policy])
        return self.made[policy]

    def __contains__(self, policy: object) -> bool:
        return policy in self.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


class PopulationModule(MultiRLModule):
    """`model_config["groups"]` maps each stack's number to its group. `"device"` is optional."""

    def setup(self) -> None:
        self.framework = "torch"
        groups, device = self.model_config["groups"], self.model_config.get("device", "cpu")
        self.stacks = {at: Stack(group, device) for at, group in groups.items()}
        for stack in self.stacks.values():
            # Any member's module serves, since each batch brings the whole stack's networks.
            stack.module = PolicyModule.view(stack, 0)
        self._views = _Views(list(self.stacks.values()))
        internals.set_modules(self, self._views)

    def stacked_weights(self) -> dict[int, Arrays]:
        """The form in which weights travel between processes. On the CPU it is no copy."""
        return {
            at: {name: on_host(tensor) for name, tensor in stack.storage.items()}
            for at, stack in self.stacks.items()
        }

    def copy_from(self, source: "PopulationModule", pool: Executor) -> None:
        list(pool.map(lambda at: self.stacks[at].assign(source.stacks[at].storage), self.stacks))

    def assign(self, stacked: dict[int, Arrays]) -> None:
        for at, weights in stacked.items():
            self.stacks[at].assign(weights)

    def handed_out(self) -> list[str]:
        """The policies whose modules a user holds, and may have written to."""
        return list(self._views.made)

    def get_state(
        self,
        components: Names = None,
        *,
        not_components: Names = None,
        inference_only: bool = False,
    ) -> dict[str, Arrays]:
        places = self._views.places
        return {
            policy: places[policy][0].get_member(places[policy][1])
            for policy in chosen(places, components, not_components, "policy")
        }

    def set_state(self, state: Mapping[str, Arrays]) -> None:
        for stack in self.stacks.values():
            stack.load(state)

    def require(self, policies: Any) -> None:
        for policy in policies:
            if policy not in self:
                raise unknown("policy", policy, self.keys())

    def get_checkpointable_components(self) -> list:
        return []

    def add_module(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("A population's policies are fixed when it is built.")

    remove_module = add_module

    def __reduce__(self) -> tuple:
        # A plain copy would part the arrays, the tensors and the views that share memory here.
        return _rebuild, (self.model_config, self.stacked_weights())


def _rebuild(model_config: dict[str, Any], stacked: dict[int, Arrays]) -> PopulationModule:
    module = PopulationModule(model_config=model_config)
    module.assign(stacked)
    return module
