"""Each algorithm on one transition, with networks simple enough to work out on paper."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from dmfg_rllib.agents import rules
from dmfg_rllib.agents.losses import Batch, Timestep, losses
from dmfg_rllib.agents.policy import Policy
from dmfg_rllib.agents.policy_spec import PolicySpec
from dmfg_rllib.agents.sampling import sample, sharpen
from dmfg_rllib.agents.settings import LearningSettings
from dmfg_rllib.envs.spaces import describe
from dmfg_rllib.envs.spec import Kind

KIND = Kind(name="a", team="a", type="a", observation=describe(spaces.Box(0, 9, (1,))), actions=2)


def row(*values):
    return torch.tensor([[values]], dtype=torch.float32)


def one(value):
    return torch.tensor([[value]])


# o[t] = 1 and o[t+1] = 2. The first entries of m[t-1] and m[t] are 0.2 and 0.6.
def batch(discount=0.5, forbidden=None, probability=0.5):
    return Batch(
        now=Timestep(row(1), row(0.2, 0.8), None),
        action=one(0),
        probability=one(probability),
        mean=row(0.6, 0.4),
        reward=one(3.0),
        discount=one(discount),
        later=Timestep(row(2), row(0.6, 0.4), forbidden),
    )


def value(observations, mean):
    """o + 10 mean[0], or o alone without a mean field."""
    return observations + 10 * mean[..., :1].sum(-1, keepdim=True)


def q_network(observations, mean):
    return torch.cat([value(observations, mean), torch.zeros_like(observations)], -1)


def target_q(observations, mean):
    """Twice the value for action 0, and log 3 less for action 1, so pi = (3/4, 1/4)."""
    return 2 * value(observations, mean) - row(0, math.log(3))


def f(observations, last_mean):
    """Half (0, 1) and half "as before": mu[t] = (0.1, 0.9), and mu[t+1] = (0.3, 0.7)."""
    return row(-1e9, 0, 0)


def policy(algo, networks=None, **settings):
    given = {
        "q_network": q_network,
        "critic": value,
        "actor": lambda observations, mean: row(math.log(3), 0) + 0 * value(observations, mean),
        "mean_field_network": f,
    }
    design = PolicySpec(algo, LearningSettings(**settings), KIND, (2,))
    return Policy(design, given | (networks or {}), torch.tensor(1.0))


@pytest.mark.parametrize(
    ("algo", "settings", "acts_on", "learns_on", "bootstraps_on"),
    [
        ("dmfg-ql", {}, 0.1, 0.1, 0.3),
        ("mfq", {}, 0.2, 0.6, 0.6),
        ("mfq", {"matched": True}, 0.2, 0.2, 0.6),
        ("il", {}, 0, 0, 0),
        ("dmfg-ql", {"hindsight": True}, 0.1, 0.6, 0.3),
        ("mfq", {"matched": True, "hindsight": True}, 0.2, 0.2, 0.6),
        # 2 (m - 0.5)
        ("dmfg-ql", {"mean_field_gain": 2}, -0.8, -0.8, -0.4),
        ("mfq", {"mean_field_gain": 2}, -0.6, 0.2, 0.2),
        ("il", {"mean_field_gain": 2}, 0, 0, 0),
    ],
)
def test_q_learning_and_its_time_steps(algo, settings, acts_on, learns_on, bootstraps_on):
    agent = policy(algo, **settings)
    assert agent.logits(row(1), row(0.2, 0.8), None).tolist() == [
        [[pytest.approx(1 + 10 * acts_on), 0]]
    ]
    q = 1 + 10 * learns_on
    next_value = 2 * (2 + 10 * bootstraps_on) - math.log(3) / 4
    assert losses(agent, target_q, batch())["q_network"] == pytest.approx(
        (3 + 0.5 * next_value - q) ** 2 / 2
    )
    assert losses(agent, target_q, batch(discount=0))["q_network"] == pytest.approx(
        (3 - q) ** 2 / 2, abs=1e-6
    )


def test_the_target_respects_masks_and_double_q():
    only_second = torch.tensor([[[True, False]]])
    loss = losses(policy("il"), target_q, batch(forbidden=only_second))["q_network"]
    assert loss == pytest.approx((3 + 0.5 * (4 - math.log(3)) - 1) ** 2 / 2)
    second = 1 / (1 + math.exp(2))  # by the Q network's (2, 0)
    loss = losses(policy("il", double_q=True), target_q, batch())["q_network"]
    assert loss == pytest.approx((3 + 0.5 * (4 - second * math.log(3)) - 1) ** 2 / 2)


@pytest.mark.parametrize(
    ("algo", "settings", "now", "later"),
    [
        ("dmfg-ac", {}, 0.1, 0.3),
        ("dmfg-ac", {"hindsight": True}, 0.1, 0.3),
        ("mfac", {}, 0.2, 0.6),
        ("mfac", {"mean_field_gain": 2}, -0.6, 0.2),
    ],
)
def test_actor_critic_and_its_time_steps(algo, settings, now, later):
    agent = policy(algo, entropy_bonus=0.1, **settings)
    error = 3 + 0.5 * (2 + 10 * later) - (1 + 10 * now)
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    found = losses(agent, None, batch(probability=0.75))
    assert found["critic"] == pytest.approx(error**2 / 2)
    assert found["actor"] == pytest.approx(-(error + 0.1 * entropy))
    # The action has become 1.5 times as likely, and the gain stops at 1.2.
    assert losses(agent, None, batch(probability=0.5))["actor"] == pytest.approx(
        -(1.2 * error + 0.1 * entropy)
    )


@pytest.mark.parametrize(
    ("algo", "sees", "expected"), [("dmfg-ac", False, 1), ("dmfg-ac", True, 2), ("mfac", True, 3)]
)
def test_the_actor_gets_the_mean_field_only_if_asked(algo, sees, expected):
    agent = policy(algo, {"actor": q_network}, actor_sees_mean_field=sees)
    assert agent.logits(row(1), row(0.2, 0.8), None)[0, 0, 0] == pytest.approx(expected)


def test_advantages_are_normalised_for_each_policy_alone():
    advantages = torch.tensor([[1.0, 3.0], [10.0, 0.0]])
    torch.testing.assert_close(
        rules.normalised(advantages), torch.tensor([[-1.0, 1.0], [1.0, -1.0]])
    )


def test_the_policy_gradient():
    logits = row(math.log(3), 0).requires_grad_()
    rules.actor_loss(logits, one(0), one(0.75), one(2.0), None, 0).backward()
    # -A (one_hot(a) - pi)
    assert logits.grad.tolist() == [[[pytest.approx(-0.5), pytest.approx(0.5)]]]


@pytest.mark.parametrize("algo", ["dmfg-ql", "dmfg-ac"])
def test_f_learns_towards_the_observed_mean_and_from_nothing_else(algo):
    logits = row(0, 0, 0).requires_grad_()
    agent = policy(algo, {"mean_field_network": lambda observations, mean: logits})
    found = losses(agent, target_q if algo == "dmfg-ql" else None, batch())
    # mu = (1/3, 1/3) + (0.2, 0.8) / 3
    assert found.pop("mean_field_network").item() == pytest.approx(
        -(0.6 * math.log(0.4) + 0.4 * math.log(0.6))
    )
    assert not any(loss.requires_grad for loss in found.values())


def test_a_prediction_is_a_distribution_in_each_block():
    design = PolicySpec("dmfg-ql", LearningSettings(), KIND, (2, 3))
    networks = {"mean_field_network": lambda observations, mean: row(0, -1e9, 0, 0, 0, 0, 0)}
    prediction = Policy(design, networks, None).predict(None, row(0.2, 0.8, 1, 0, 0))
    assert prediction[0, 0].tolist() == pytest.approx([0.6, 0.4, 0.5, 0.25, 0.25])


def test_boltzmann_prefers_the_best_action_and_sampling_follows_it():
    agent = Policy(policy("il").design, {}, torch.tensor(0.5))
    logits = agent.boltzmann(
        torch.tensor([math.log(3) / 2, 0, 9]), torch.tensor([False, False, True])
    )
    actions, probabilities = sample(logits.expand(20_000, 3), np.random.default_rng(0))
    assert np.bincount(actions, minlength=3) / 20_000 == pytest.approx([0.75, 0.25, 0], abs=0.01)
    assert probabilities == pytest.approx(np.where(actions == 0, 0.75, 0.25))
    assert sharpen(logits, 0.5).softmax(-1).tolist() == pytest.approx([0.9, 0.1, 0])
    assert sharpen(logits, 0).softmax(-1).tolist() == [1, 0, 0]
