"""Each algorithm on one transition, with networks simple enough to work out on paper."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from dmfg_rllib import Categorical, Networks, Timestep, Trajectories
from dmfg_rllib.agents.policy import Policy
from dmfg_rllib.agents.policy_spec import PolicySpec
from dmfg_rllib.algorithms.catalogue import LearningSettings
from dmfg_rllib.envs.spaces import describe
from dmfg_rllib.envs.spec import Kind

KIND = Kind(name="a", team="a", type="a", observation=describe(spaces.Box(0, 9, (1,))), actions=2)


def row(*values):
    return torch.tensor([[values]], dtype=torch.float32)


def one(value):
    return torch.tensor([[value]])


# o[t] = 1 and o[t+1] = 2. The first entries of m[t-1] and m[t] are 0.2 and 0.6.
def batch(discount=0.5, forbidden=None, probability=0.5):
    return Trajectories(
        steps=[Timestep(row(1), row(0.2, 0.8)), Timestep(row(2), row(0.6, 0.4), forbidden)],
        actions=one(0)[None],
        probabilities=one(probability)[None],
        rewards=one(3.0)[None],
        discounts=one(discount)[None],
        taken=one(True)[None],
        mean_fields=[row(0.6, 0.4)],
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


class OnPaper(Networks):
    """An agent whose networks are plain functions."""

    def __init__(self, algo, networks=None, blocks=(2,), buffers=None, **settings):
        self.functions = {
            "q_network": q_network,
            "critic": value,
            "actor": lambda seen, mean: row(math.log(3), 0) + 0 * value(seen, mean),
            "mean_field_network": f,
        } | (networks or {})
        self.buffers = {"temperature": [1.0]} | (buffers or {})
        self.spec = PolicySpec(
            algo, LearningSettings(**{"reward_scale": 1} | settings), KIND, blocks
        )

    def run(self, name, step, target=False):
        mean = step.mean_field[..., : self.spec.networks[name].mean_size]
        return (target_q if target else self.functions[name])(step.observation, mean)

    def buffer(self, name):
        return torch.tensor(self.buffers[name])

    def logits(self, *step):
        batch = {"networks": self, "timestep": Timestep(*step)}
        return Policy(self.spec).forward_exploration(batch)["action_dist_inputs"]

    def losses(self, trajectories):
        batch = {"networks": self, "trajectories": trajectories}
        return Policy(self.spec).forward_train(batch)["losses"]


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
    agent = OnPaper(algo, **settings)
    assert agent.logits(row(1), row(0.2, 0.8), None).tolist() == [
        [[pytest.approx(1 + 10 * acts_on), 0]]
    ]
    q = 1 + 10 * learns_on
    next_value = 2 * (2 + 10 * bootstraps_on) - math.log(3) / 4
    assert agent.losses(batch())["q_network"] == pytest.approx((3 + 0.5 * next_value - q) ** 2 / 2)
    assert agent.losses(batch(discount=0))["q_network"] == pytest.approx((3 - q) ** 2 / 2, abs=1e-6)


def test_the_target_respects_masks_and_double_q():
    only_second = torch.tensor([[[True, False]]])
    loss = OnPaper("il").losses(batch(forbidden=only_second))["q_network"]
    assert loss == pytest.approx((3 + 0.5 * (4 - math.log(3)) - 1) ** 2 / 2)
    second = 1 / (1 + math.exp(2))  # by the Q network's (2, 0)
    loss = OnPaper("il", double_q=True).losses(batch())["q_network"]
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
    agent = OnPaper(algo, entropy_bonus=0.1, **settings)
    error = 3 + 0.5 * (2 + 10 * later) - (1 + 10 * now)
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    found = agent.losses(batch(probability=0.75))
    assert found["critic"] == pytest.approx(error**2 / 2)
    assert found["actor"] == pytest.approx(-(error + 0.1 * entropy))
    # The action has become 1.5 times as likely, and the gain stops at 1.2.
    assert agent.losses(batch(probability=0.5))["actor"] == pytest.approx(
        -(1.2 * error + 0.1 * entropy)
    )


@pytest.mark.parametrize(
    ("algo", "sees", "expected"), [("dmfg-ac", False, 1), ("dmfg-ac", True, 2), ("mfac", True, 3)]
)
def test_the_actor_gets_the_mean_field_only_if_asked(algo, sees, expected):
    agent = OnPaper(algo, {"actor": q_network}, actor_sees_mean_field=sees)
    assert agent.logits(row(1), row(0.2, 0.8), None)[0, 0, 0] == pytest.approx(expected)


def test_advantages_are_normalised_for_each_policy_alone():
    # Both policies have the ratios 1 and 2. Their advantages become (-1, 1) and (1, -1).
    step, ones = Timestep(torch.zeros(2, 2, 1), torch.zeros(2, 2, 2)), torch.ones(1, 2, 2)
    rewards, probabilities = torch.tensor([[[1.0, 3.0], [10.0, 0.0]]]), ones * row(0.75, 0.375)
    given = Trajectories([step] * 2, 0 * ones.long(), probabilities, rewards, ones, ones, [])
    agent = OnPaper("mfac", normalise_advantages=True, ratio_clip=None, entropy_bonus=0)
    assert agent.losses(given)["actor"].tolist() == pytest.approx([-0.5, 0.5], abs=1e-5)


def test_the_policy_gradient():
    logits = row(math.log(3), 0).requires_grad_()
    agent = OnPaper("mfac", {"actor": lambda *_: logits}, entropy_bonus=0)
    agent.losses(batch(discount=1 / 4, probability=0.75))["actor"].backward()
    # -A (one_hot(a) - pi), with A = 3 + 8 / 4 - 3
    assert logits.grad.tolist() == [[[pytest.approx(-0.5), pytest.approx(0.5)]]]


def test_rewards_are_taken_in_the_policys_own_units():
    units = {"reward_offset": 1.0, "value_offset": -30.0, "value_unit": 4.0}
    agent = OnPaper("mfac", buffers=units, reward_scale=None)
    reward = (3 - 1 + 0.5 * 30) / 4
    assert agent.losses(batch())["critic"] == pytest.approx((reward + 0.5 * 8 - 3) ** 2 / 2)


def test_munchausen_adds_the_log_probability_and_the_entropy(examples):
    agent = OnPaper("munchausen:Munchausen", alpha=0.5)
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    soft_value = 2 * (2 + 3) - math.log(3) / 4 + entropy
    target = 3 + 0.5 * math.log(0.75) + 0.5 * soft_value
    assert agent.losses(batch())["q_network"] == pytest.approx((target - 2) ** 2 / 2)


@pytest.mark.parametrize("algo", ["dmfg-ql", "dmfg-ac"])
def test_f_learns_towards_the_observed_mean_and_from_nothing_else(algo):
    logits = row(0, 0, 0).requires_grad_()
    agent = OnPaper(algo, {"mean_field_network": lambda observations, mean: logits})
    found = agent.losses(batch())
    # mu = (1/3, 1/3) + (0.2, 0.8) / 3
    assert found.pop("mean_field_network").item() == pytest.approx(
        -(0.6 * math.log(0.4) + 0.4 * math.log(0.6))
    )
    assert not any(loss.requires_grad for loss in found.values())


def test_a_prediction_is_a_distribution_in_each_block():
    networks = {"mean_field_network": lambda observations, mean: row(0, -1e9, 0, 0, 0, 0, 0)}
    agent = OnPaper("dmfg-ql", networks, blocks=(2, 3))
    prediction = agent.spec.estimator.estimate(agent, Timestep(None, row(0.2, 0.8, 1, 0, 0)))
    assert prediction[0, 0].tolist() == pytest.approx([0.6, 0.4, 0.5, 0.25, 0.25])


def test_boltzmann_prefers_the_best_action_and_sampling_follows_it():
    networks = {"q_network": lambda *_: torch.tensor([math.log(3) / 2, 0, 9])}
    agent = OnPaper("il", networks, buffers={"temperature": 0.5})
    logits = agent.logits(None, row(0.5, 0.5), torch.tensor([False, False, True]))
    actions, probabilities = Categorical(logits.expand(20_000, 3)).sample(np.random.default_rng(0))
    assert np.bincount(actions, minlength=3) / 20_000 == pytest.approx([0.75, 0.25, 0], abs=0.01)
    assert probabilities == pytest.approx(np.where(actions == 0, 0.75, 0.25))
    policy = Categorical(logits)
    assert policy.sharpened(0.5).probabilities().tolist() == pytest.approx([0.9, 0.1, 0])
    assert policy.sharpened(0).probabilities().tolist() == [1, 0, 0]
