"""Each policy as an RLModule, and all of them as one MultiRLModule over the stacks."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from dmfg_rllib.agents.devices import on_host
from dmfg_rllib.agents.networks import make_network
from dmfg_rllib.agents.policy import Policy
from dmfg_rllib.agents.policy_spec import Arrays, PolicySpec
from dmfg_rllib.agents.sampling import sharpen
from dmfg_rllib.agents.stack import Stack, make_buffers
from dmfg_rllib.envs.spaces import MASK_KEY, has_mask
from dmfg_rllib.errors import unknown
from dmfg_rllib.kernels.observation_units import ObservationUnits, standardise_dense
from dmfg_rllib.mean_field.shares import uniform
from dmfg_rllib.rllib import internals
from dmfg_rllib.rllib.components import Names, chosen
from dmfg_rllib.rllib.encoding import as_tensor, encode_batch

internals.silence_own_deprecation()


class PolicyModule(TorchRLModule):
    """One policy. Its networks are its components: `q_network`, or `actor` and `critic`, and for
    DMFG `mean_field_network`.

    A batch has `obs`, batched as the game gives them, and may have `mean_field` [batch, width],
    the neighbours' last mean action (uniform by default), and `action_mask` [batch, actions].
    """

    def setup(self) -> None:
        self.design: PolicySpec = self.model_config["design"]
        for name, head in self.design.heads.items():
            self.add_module(name, make_network(head, self.design.kind.input_shape))
        for name, array in make_buffers(self.design, 1).items():
            self.register_buffer(name, torch.from_numpy(array[0]))

    @classmethod
    def view(cls, stack: Stack, member: int) -> "PolicyModule":
        """A module on the stack's own memory: it sees training, and training sees writes to it."""
        kind = stack.design.kind
        module = cls(
            observation_space=kind.observation_space,
            action_space=kind.action_space,
            model_config={"design": stack.design},
        )
        for name, network in stack.views(member).items():
            setattr(module, name, network)
        for name, array in stack.buffers.items():
            setattr(module, name, torch.from_numpy(array[member]))
        return module

    def encode(self, observations: Any) -> Tensor:
        """A batch of the game's observations as the networks take them."""
        device = next(self.parameters()).device
        inputs = encode_batch(self.observation_space, observations, device)
        if self.design.learning.standardise_observations:
            units = [getattr(self, name).to(device) for name in ObservationUnits._fields]
            inputs = standardise_dense(inputs, *units)
        return inputs.reshape(-1, *self.design.kind.input_shape)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        observations, mask = self.encode(batch[Columns.OBS]), batch.get(MASK_KEY)
        device = observations.device
        if "mean_field" in batch:
            last_mean = as_tensor(batch["mean_field"], device).float()
        else:
            last_mean = uniform(self.design.blocks, device).repeat(observations.shape[0], 1)
        if mask is None and has_mask(self.observation_space):
            mask = batch[Columns.OBS][MASK_KEY]
        forbidden = None if mask is None else as_tensor(mask, device) == 0
        policy = Policy(self.design, dict(self.named_children()), self.temperature.to(device))
        outputs = {Columns.ACTION_DIST_INPUTS: policy.logits(observations, last_mean, forbidden)}
        if self.design.source == "predicted":
            outputs["mean_field_prediction"] = policy.predict(observations, last_mean)
        return outputs

    @torch.no_grad()
    def _forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        return self._forward(batch)

    @torch.no_grad()
    def _forward_inference(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        outputs, key = self._forward(batch), Columns.ACTION_DIST_INPUTS
        return outputs | {key: sharpen(outputs[key], self.design.learning.execution_noise)}

    def get_state(
        self,
        components: Names = None,
        *,
        not_components: Names = None,
        inference_only: bool = False,
    ) -> Arrays:
        """A copy: RLlib's own would go on changing with the stack. No component is left out for
        `inference_only`, as in any RLModule that does not declare one."""
        state = self.state_dict()
        kept = chosen({name.partition(".")[0] for name in state}, components, not_components)
        return {
            name: on_host(value).copy()
            for name, value in state.items()
            if name.partition(".")[0] in kept
        }

    def set_state(self, state: Arrays) -> None:
        self.load_state_dict(
            {name: torch.tensor(np.asarray(value)) for name, value in state.items()}
        )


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
        self._rl_modules = _Views(list(self.stacks.values()))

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
        return list(self._rl_modules.made)

    def get_state(
        self,
        components: Names = None,
        *,
        not_components: Names = None,
        inference_only: bool = False,
    ) -> dict[str, Arrays]:
        places = self._rl_modules.places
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
