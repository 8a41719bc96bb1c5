"""One policy as an RLModule."""

import copy
import os
from typing import Any, Self

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from dmfg_rllib.agents.devices import on_host
from dmfg_rllib.agents.networks import make_network
from dmfg_rllib.agents.policy import NETWORKS, TIMESTEP, TRAJECTORIES, Policy
from dmfg_rllib.agents.policy_spec import Arrays, PolicySpec
from dmfg_rllib.agents.stack import Stack, make_buffers
from dmfg_rllib.envs.spaces import MASK_KEY, has_mask
from dmfg_rllib.kernels.observation_units import ObservationUnits, standardise_dense
from dmfg_rllib.mean_field.shares import uniform
from dmfg_rllib.policies.experience import Timestep, Trajectories
from dmfg_rllib.policies.networks import Networks
from dmfg_rllib.rllib import internals
from dmfg_rllib.rllib.components import Names, chosen
from dmfg_rllib.rllib.encoding import as_tensor, encode_batch
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.loading import load_alone

internals.silence_own_deprecation()

MEAN_FIELD = "mean_field"


class PolicyModule(TorchRLModule):
    """Its networks are its components: `q_network`, or `actor` and `critic`, and for DMFG
    `mean_field_network`.

    A batch has `obs`, batched as the game gives them, and may have `mean_field` [batch, width],
    the neighbours' last mean action (uniform by default), and `action_mask` [batch, actions]. For
    training it also has RLlib's columns of a transition, `new_mean_field` and `new_action_mask`.

    Our runners and learners instead pass a batch that brings the networks of a whole stack, so
    that one call of the same forward pass serves all its policies.
    """

    def setup(self) -> None:
        self.spec: PolicySpec = self.model_config["spec"]
        self._policy = Policy(self.spec)
        self.targets: dict[str, nn.Module] = {}  # no part of the module's state
        for name, network in self.spec.networks.items():
            self.add_module(name, make_network(network, self.spec.kind.input_shape))
        for name, array in make_buffers(self.spec, 1).items():
            self.register_buffer(name, torch.from_numpy(array[0]))

    @classmethod
    def view(cls, stack: Stack, member: int) -> Self:
        """A module on the stack's own memory: it sees training, and training sees writes to it."""
        kind = stack.spec.kind
        module = cls(
            observation_space=kind.observation_space,
            action_space=kind.action_space,
            model_config={"spec": stack.spec},
        )
        for name, network in stack.views(member).items():
            setattr(module, name, network)
        for name, array in stack.buffers.items():
            setattr(module, name, torch.from_numpy(array[member]))
        return module

    @classmethod
    def from_run(cls, run: str | os.PathLike[str], agent: object, **code: Any) -> Self:
        """An agent's module from a run or a checkpoint. `code` is as for `load_policy`."""
        return cls.view(load_alone(Checkpoint.open(run), agent, **code), 0)

    def encode(self, observations: Any) -> Tensor:
        """A batch of the game's observations as the networks take them."""
        device = next(self.parameters()).device
        inputs = encode_batch(self.observation_space, observations, device)
        if self.spec.learning.standardise_observations:
            units = [getattr(self, name).to(device) for name in ObservationUnits._fields]
            inputs = standardise_dense(inputs, *units)
        return inputs.reshape(-1, *self.spec.kind.input_shape)

    def update_targets(self) -> None:
        """For a learner that trains this module alone. Ours keep the targets of whole stacks."""
        names = [name for name, network in self.spec.networks.items() if network.target_every]
        self.targets = {name: copy.deepcopy(getattr(self, name)) for name in names}

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._act(self._policy.forward_exploration, batch)

    @torch.no_grad()
    def _forward_inference(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._act(self._policy.forward_inference, batch)

    def _act(self, forward: Any, batch: dict[str, Any]) -> dict[str, Any]:
        if NETWORKS in batch:
            return forward(batch)
        networks, step = _Own(self), self._timestep(batch)
        outputs = forward({NETWORKS: networks, TIMESTEP: step})
        if self.spec.estimator.predicts:
            outputs["mean_field_prediction"] = self.spec.estimator.estimate(networks, step)
        return outputs

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        if NETWORKS in batch:
            return self._policy.forward_train(batch)
        if Columns.NEXT_OBS not in batch:  # as when the module itself is called
            return self._forward(batch)
        if not self.targets:
            self.update_targets()
        return self._policy.forward_train(
            {NETWORKS: _Own(self), TRAJECTORIES: self._transitions(batch)}
        )

    def _timestep(self, batch: dict[str, Any], prefix: str = "") -> Timestep:
        raw, mask = batch[prefix + Columns.OBS], batch.get(prefix + MASK_KEY)
        observations = self.encode(raw)
        device = observations.device
        if prefix + MEAN_FIELD in batch:
            mean_field = as_tensor(batch[prefix + MEAN_FIELD], device).float()
        else:
            mean_field = uniform(self.spec.blocks, device).repeat(observations.shape[0], 1)
        if mask is None and has_mask(self.observation_space):
            mask = raw[MASK_KEY]
        return Timestep(
            observations, mean_field, None if mask is None else as_tensor(mask, device) == 0
        )

    def _transitions(self, batch: dict[str, Any]) -> Trajectories:
        """Trajectories of one step."""
        now, later = self._timestep(batch), self._timestep(batch, "new_")
        names = (Columns.ACTIONS, Columns.ACTION_LOGP, Columns.REWARDS, Columns.TERMINATEDS)
        actions, log_probabilities, rewards, ended = (
            as_tensor(batch[name], now.mean_field.device)[None] for name in names
        )
        return Trajectories(
            steps=[now, later],
            actions=actions.long() - self.spec.kind.first_action,
            probabilities=log_probabilities.exp(),
            rewards=rewards.float(),
            discounts=self.spec.learning.gamma * (ended == 0),
            taken=torch.ones_like(ended, dtype=torch.bool),
            mean_fields=[later.mean_field],
        )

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


class _Own(Networks):
    def __init__(self, module: PolicyModule) -> None:
        self._module = module

    def run(self, name: str, step: Timestep, target: bool = False) -> Tensor:
        module = self._module
        network = module.targets[name] if target else getattr(module, name)
        takes_mean_field = module.spec.networks[name].mean_size
        return network(
            step.observation, step.mean_field if takes_mean_field else step.mean_field[..., :0]
        )

    def buffer(self, name: str) -> Tensor:
        return getattr(self._module, name).to(next(self._module.parameters()).device)
