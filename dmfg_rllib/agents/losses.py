"""The loss of each network of a policy on one batch: two rules times a source of mean field."""

from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from dmfg_rllib.agents import rules
from dmfg_rllib.agents.networks import Network
from dmfg_rllib.agents.policy import Policy


@dataclass(frozen=True, slots=True)
class Timestep:
    """What an agent had before it when it chose the action of some step t."""

    observations: Any  # o[t]
    last_mean: Tensor  # m[t-1]
    forbidden: Tensor | None

    def to(self, device: torch.device) -> "Timestep":
        if device == self.last_mean.device:
            return self
        forbidden = None if self.forbidden is None else self.forbidden.to(device)
        return Timestep(self.observations, self.last_mean.to(device), forbidden)


@dataclass(frozen=True, slots=True)
class Batch:
    """Samples [policies, samples], each from a step t to the step t + n that ends its target."""

    now: Timestep
    action: Tensor
    probability: Tensor  # of that action, when it was taken
    mean: Tensor  # m[t]
    reward: Tensor  # the discounted sum over the n steps
    discount: Tensor
    later: Timestep

    def to(self, device: torch.device) -> "Batch":
        return Batch(**{part.name: getattr(self, part.name).to(device) for part in fields(self)})


def losses(policy: Policy, target_q: Network | None, batch: Batch) -> dict[str, Tensor]:
    """Losses [policies] by network name. No loss has a gradient in another network."""
    design, now, later = policy.design, batch.now, batch.later
    found = {}
    if design.source == "predicted":
        prediction = policy.predict(now.observations, now.last_mean)
        found["mean_field_network"] = rules.mean_field_loss(
            prediction, batch.mean, len(design.blocks)
        )
        mean_t = prediction.detach()
    else:
        mean_t = policy.mean_field(now.observations, now.last_mean)
    mean_t = policy.as_input(batch.mean if design.learns_in_hindsight else mean_t)
    with torch.no_grad():
        mean_tn = policy.as_input(policy.mean_field(later.observations, later.last_mean))

    if target_q is None:
        return found | _actor_critic(policy, batch, mean_t, mean_tn)
    return found | _q_learning(policy, target_q, batch, mean_t, mean_tn)


def _q_learning(
    policy: Policy, target_q: Network, batch: Batch, mean_t: Tensor, mean_tn: Tensor
) -> dict[str, Tensor]:
    """Q(o[t], a[t], mean_t) moves towards r + d sum_a pi(a) Q_target(o[t+n], a, mean_tn)."""
    q_network, later = policy.networks["q_network"], batch.later
    with torch.no_grad():
        q_tn = preferences = target_q(later.observations, mean_tn)
        if policy.design.learning.double_q:
            preferences = q_network(later.observations, mean_tn)
        value_tn = rules.expected_value(q_tn, policy.boltzmann(preferences, later.forbidden))
    q_t = rules.taken(q_network(batch.now.observations, mean_t), batch.action)
    return {
        "q_network": rules.value_loss(q_t, rules.td_target(batch.reward, batch.discount, value_tn))
    }


def _actor_critic(
    policy: Policy, batch: Batch, mean_t: Tensor, mean_tn: Tensor
) -> dict[str, Tensor]:
    """V(o[t], mean_t) moves towards r + d V(o[t+n], mean_tn); its error is the advantage."""
    critic, settings, now = policy.networks["critic"], policy.design.learning, batch.now
    with torch.no_grad():
        value_tn = critic(batch.later.observations, mean_tn).squeeze(-1)
    target = rules.td_target(batch.reward, batch.discount, value_tn)
    value_t = critic(now.observations, mean_t).squeeze(-1)
    advantage = target - value_t.detach()
    if settings.normalise_advantages:
        advantage = rules.normalised(advantage)
    logits = policy.actor(now.observations, mean_t, now.forbidden)
    limits = (settings.ratio_clip, settings.entropy_bonus)
    return {
        "critic": rules.value_loss(value_t, target),
        "actor": rules.actor_loss(logits, batch.action, batch.probability, advantage, *limits),
    }
