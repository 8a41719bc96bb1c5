"""A rule and an estimator as forward passes. They serve one policy and a stack of them alike."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dmfg_rllib.agents.policy_spec import PolicySpec
from dmfg_rllib.mean_field.shares import uniform
from dmfg_rllib.policies.distributions import ActionDistribution
from dmfg_rllib.policies.experience import Lazy, Timestep, Trajectories
from dmfg_rllib.policies.networks import Networks

# A batch holds the networks to run, and a timestep or trajectories. The last key is RLlib's.
NETWORKS, TIMESTEP, TRAJECTORIES = "networks", "timestep", "trajectories"
LOSSES, DISTRIBUTION_INPUTS = "losses", "action_dist_inputs"


class Policy:
    """It has the three passes of an RLModule, and needs no Ray."""

    def __init__(self, spec: PolicySpec) -> None:
        self.spec, self._rule, self._estimator = spec, spec.rule, spec.estimator

    def forward_exploration(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {DISTRIBUTION_INPUTS: self._distribution(batch[NETWORKS], batch[TIMESTEP]).inputs}

    def forward_inference(self, batch: dict[str, Any]) -> dict[str, Any]:
        distribution = self._distribution(batch[NETWORKS], batch[TIMESTEP])
        noise = self.spec.learning.execution_noise
        return {DISTRIBUTION_INPUTS: distribution.sharpened(noise).inputs}

    def forward_train(self, batch: dict[str, Any]) -> dict[str, Any]:
        networks, trajectories = batch[NETWORKS], batch[TRAJECTORIES]
        estimate = self._estimator.estimate(networks, trajectories.steps[0])
        losses = self._estimator.losses(estimate, trajectories)
        if self._rule.learns_in_hindsight:
            estimate = trajectories.mean_fields[0]
        elif not self._estimator.learns_from_rule:
            estimate = estimate.detach()

        def as_believed(time: int) -> Timestep:
            step = trajectories.steps[time]
            with torch.set_grad_enabled(not time):
                belief = self._estimator.estimate(networks, step) if time else estimate
                return self.believing(step, belief)

        steps = Lazy(len(trajectories.steps), as_believed)
        rewards = self._in_own_units(networks, trajectories)
        seen = replace(trajectories, steps=steps, rewards=rewards)
        return {LOSSES: losses | self._rule.losses(networks, seen)}

    def believing(self, step: Timestep, estimate: Tensor) -> Timestep:
        """The step as the rule gets it. A gain makes the shares of many actions less faint."""
        gain = self.spec.learning.mean_field_gain
        if gain and self._estimator.size:
            estimate = (estimate - uniform(self.spec.blocks, estimate.device)) * gain
        return Timestep(step.observation, estimate, step.forbidden)

    def distribution_at(self, networks: Networks, believed: Timestep) -> ActionDistribution:
        inputs = self._rule.act(networks, believed)
        return self._rule.distribution(inputs).masked(believed.forbidden)

    def _distribution(self, networks: Networks, step: Timestep) -> ActionDistribution:
        if self._rule.acts_on_mean_field:
            believed = self.believing(step, self._estimator.estimate(networks, step))
        else:
            believed = Timestep(step.observation, step.mean_field[..., :0], step.forbidden)
        return self.distribution_at(networks, believed)

    def _in_own_units(self, networks: Networks, batch: Trajectories) -> Tensor:
        """The r' of `reward_units`."""
        if scale := self.spec.learning.reward_scale:
            return batch.rewards * scale
        offset = networks.buffer("reward_offset")
        offset = offset + (1 - batch.discounts) * networks.buffer("value_offset")
        return ((batch.rewards - offset) * batch.taken / networks.buffer("value_unit")).float()


def total_loss(outputs: dict[str, Any]) -> Tensor:
    """Policies share no weights, so the sum over them gives each the gradient of its own loss."""
    return torch.stack(list(outputs[LOSSES].values())).sum()
