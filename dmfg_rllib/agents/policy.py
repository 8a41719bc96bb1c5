"""From networks to action probabilities. It serves one policy and a stack of them alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dmfg_rllib.agents.networks import Network
from dmfg_rllib.agents.policy_spec import PolicySpec
from dmfg_rllib.agents.sampling import forbid
from dmfg_rllib.kernels.softmax import softmax
from dmfg_rllib.mean_field.shares import uniform


def _blend(logits: Tensor, last_mean: Tensor) -> Tensor:
    own, as_before = softmax(logits).split_with_sizes([last_mean.shape[-1], 1], -1)
    return torch.addcmul(own, as_before, last_mean)


@dataclass(frozen=True, slots=True)
class Policy:
    design: PolicySpec
    networks: Mapping[str, Network]
    temperature: Tensor

    def predict(self, observations: Any, last_mean: Tensor) -> Tensor:
        """mu[t] = f(o[t], m[t-1]), a distribution in each block.

        The network shares each block between its k actions and one more outcome, "as before":
        mu = p[:k] + p[k] m[t-1]. So its narrow hidden layers need not learn to copy m[t-1].
        """
        logits, blocks = (
            self.networks["mean_field_network"](observations, last_mean),
            self.design.blocks,
        )
        if len(set(blocks)) == 1:
            size = blocks[0]
            return _blend(logits.reshape(-1, size + 1), last_mean.reshape(-1, size)).view_as(
                last_mean
            )
        pieces = logits.split([size + 1 for size in blocks], -1), last_mean.split(list(blocks), -1)
        return torch.cat(list(map(_blend, *pieces)), -1)

    def mean_field(self, observations: Any, last_mean: Tensor) -> Tensor:
        """The mean field that the agent acts on at step t: mu[t], m[t-1] or nothing."""
        if self.design.source == "predicted":
            return self.predict(observations, last_mean)
        return last_mean[..., :0] if self.design.source == "none" else last_mean

    def as_input(self, mean_field: Tensor) -> Tensor:
        """gain (m - uniform). Shares of many actions are faint beside an observation's ones."""
        gain = self.design.learning.mean_field_gain
        if gain is None or not mean_field.shape[-1]:
            return mean_field
        return (mean_field - uniform(self.design.blocks, mean_field.device)).mul_(gain)

    def boltzmann(self, q_values: Tensor, forbidden: Tensor | None) -> Tensor:
        return forbid(q_values / self.temperature, forbidden)

    def actor(self, observations: Any, mean_field: Tensor, forbidden: Tensor | None) -> Tensor:
        seen = mean_field if self.design.learning.actor_sees_mean_field else mean_field[..., :0]
        return forbid(self.networks["actor"](observations, seen), forbidden)

    def logits(self, observations: Any, last_mean: Tensor, forbidden: Tensor | None) -> Tensor:
        """The logits of the training policy, from o[t] and m[t-1]."""
        if self.design.acts_on_mean_field:
            return self.logits_given(
                observations, self.mean_field(observations, last_mean), forbidden
            )
        return self.logits_given(observations, last_mean[..., :0], forbidden)

    def logits_given(
        self, observations: Any, mean_field: Tensor, forbidden: Tensor | None
    ) -> Tensor:
        mean_field = self.as_input(mean_field)
        if self.design.rule == "q-learning":
            return self.boltzmann(self.networks["q_network"](observations, mean_field), forbidden)
        return self.actor(observations, mean_field, forbidden)
