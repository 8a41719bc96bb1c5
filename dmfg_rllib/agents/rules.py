"""The update rules as pure functions.

Tensors are [policies, samples] or [policies, samples, k], and each loss is [policies], so no
policy's loss holds another's data. `_t` is the step learned from and `_tn` the one that its
target bootstraps from.
"""

import torch
from torch import Tensor

from dmfg_rllib.kernels.softmax import softmax


def taken(per_action: Tensor, actions: Tensor) -> Tensor:
    return per_action.gather(-1, actions.unsqueeze(-1)).squeeze(-1)


def expected_value(q_tn: Tensor, logits_tn: Tensor) -> Tensor:
    """v = sum_a pi(a) Q(a), with pi = softmax(logits)."""
    return (softmax(logits_tn) * q_tn).sum(-1)


def td_target(reward_t: Tensor, discount_t: Tensor, value_tn: Tensor) -> Tensor:
    """y = r + d v, where r sums n discounted rewards and d is gamma^n, or 0 after a death."""
    return reward_t + discount_t * value_tn.detach()


def value_loss(value_t: Tensor, target_t: Tensor) -> Tensor:
    """mean (y - v)^2 / 2."""
    return (target_t - value_t).square().mean(-1) / 2


def mean_field_loss(prediction_t: Tensor, observed_t: Tensor, blocks: int) -> Tensor:
    """The cross-entropy -sum_k m[k] log mu[k], averaged over samples and blocks."""
    return -(observed_t * (prediction_t + 1e-8).log()).sum(-1).mean(-1) / blocks


def normalised(advantage_t: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(advantage_t, -1, correction=0, keepdim=True)
    return (advantage_t - mean) / (deviation + 1e-6)


def actor_loss(
    logits_t: Tensor,
    action_t: Tensor,
    probability_t: Tensor,
    advantage_t: Tensor,
    ratio_clip: float | None,
    entropy_bonus: float,
) -> Tensor:
    """-mean(min(rho A, clip(rho, 1 - c, 1 + c) A) + bonus * H(pi)).

    rho = pi(a) / `probability_t`, the probability that the action had when it was taken. At
    rho = 1 the gradient is the plain policy gradient, A grad log pi(a).
    """
    log_policy = logits_t.log_softmax(-1)
    ratio = taken(log_policy, action_t).exp() / probability_t
    gain = ratio * advantage_t
    if ratio_clip is not None:
        gain = torch.minimum(gain, ratio.clamp(1 - ratio_clip, 1 + ratio_clip) * advantage_t)
    entropy = -(log_policy.exp() * log_policy).sum(-1)
    return -(gain + entropy_bonus * entropy).mean(-1)
