"""A stack must behave as separate agents would."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import changed_policies, small_config
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.policy.sample_batch import SampleBatch

from dmfg_rllib.agents.population import Population, places_of, timestep_of
from dmfg_rllib.agents.rollout import Rollout
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.agents.trainer import Trainer
from dmfg_rllib.rllib.learner import StackLearner
from dmfg_rllib.rllib.policy_module import PolicyModule

CPU = torch.device("cpu")
ALGORITHMS = ["dmfg-ql", "dmfg-ac", "mfq", "mfac", "il"]


def setting(algo="dmfg-ql", **settings):
    """A trainer for red, and a way to play a round."""
    run_spec = small_config(algo, **settings).resolve()
    stacks = [Stack(group).initialise(0) for group in run_spec.groups]
    rollout = Rollout(run_spec.settings.game.build(4), Population(stacks, run_spec.neighbourhood()))
    rng = np.random.default_rng(0)
    return Trainer(stacks[0], 0, run_spec.rows_per_round), lambda: rollout.play(
        16, 99, rng
    ).fragments[0]


class StockLearner(TorchLearner):
    """RLlib's own update, with torch's Adam and RLlib's clipping for each network, and our loss."""

    compute_loss_for_module = StackLearner.compute_loss_for_module

    def configure_optimizers_for_module(self, module_id, config):
        module = self.module[module_id]
        for name, network in module.spec.networks.items():
            weights = [each for each in getattr(module, name).parameters() if each.numel()]
            self.register_optimizer(
                module_id=module_id,
                optimizer_name=name,
                optimizer=torch.optim.Adam(weights, lr=network.lr),
                params=weights,
            )


class Alone:
    """A copy of one agent's module, which a stock learner trains on RLlib's columns."""

    def __init__(self, stack, member):
        given, self.updates = PolicyModule.view(stack, member), 0
        config = AlgorithmConfig().training(
            grad_clip=stack.spec.learning.grad_clip, grad_clip_by="global_norm"
        )
        config.policies = {"default_policy": PolicySpec()}
        self.learner = StockLearner(config=config, module=copy.deepcopy(given).as_multi_rl_module())
        self.learner.build()
        self.module = self.learner.module["default_policy"]
        self.module.set_state(given.get_state())

    def update(self, batch, at):
        if self.updates % self.module.spec.learning.target_every == 0:
            self.module.update_targets()
        self.updates += 1
        columns = {
            "actions": batch.actions[0, at],
            "action_logp": batch.probabilities[0, at].log(),
            "rewards": batch.rewards[0, at],
            "terminateds": batch.discounts[0, at] == 0,
        }
        for prefix, step in zip(("", "new_"), batch.steps, strict=True):
            columns[f"{prefix}obs"] = step.observation.dense("cpu")[at].view(-1, 13, 13, 5)
            columns[f"{prefix}mean_field"] = step.mean_field[at]
        samples = SampleBatch({name: each.numpy() for name, each in columns.items()})
        self.learner.update(batch=samples.as_multi_agent())


@pytest.mark.parametrize(
    ("algo", "learning"),
    [
        *((algo, {}) for algo in (*ALGORITHMS, "munchausen:Munchausen", "sceptic:ScepticQL")),
        ("dmfg-ql", {"network": "toys:Cnn", "mean_field_network": "toys:Cnn"}),
        ("dmfg-ac", {"reward_scale": None, "standardise_observations": True}),
    ],
)
def test_the_stacked_update_equals_a_stock_learners_update_of_each_module(algo, learning, examples):
    common = {"hidden": [8, 8], "grad_clip": 0.05, "target_every": 2, "advantage_steps": 1}
    trainer, play = setting(algo, learning=common | {"lr_decay_steps": None} | learning)
    trainer.store(play())
    trainer.learn()  # so that there are units, and then a fresh start for Adam
    trainer.set_state({})
    trainer.store(play())
    before = trainer.stack.by_policy()
    agents, rng = [Alone(trainer.stack, member) for member in range(3)], np.random.default_rng(0)
    # Agents sit out in turn, so their step counts, momenta and target copies drift apart.
    for members in map(np.array, ([0, 1, 2], [0, 2], [1], [0, 1, 2], [0], [0, 1, 2])):
        batch = trainer.replay.sample(members, rng.integers(50, size=(len(members), 16)), CPU)
        trainer.update(members, batch)
        for at, member in enumerate(members):
            agents[member].update(batch, at)
    for member, agent in enumerate(agents):
        for name, view in trainer.stack.views(member).items():
            torch.testing.assert_close(
                view.state_dict(), getattr(agent.module, name).state_dict(), atol=2e-5, rtol=0
            )
    assert len(changed_policies(before, trainer.stack.by_policy())) == 3


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_changing_one_agents_data_changes_no_other_agents_weights(algo):
    _, play = setting(algo)
    fragments = [play() for _ in range(4)]

    def tampered(fragment):
        rows = slice(fragment.sizes[0], fragment.sizes[0] + fragment.sizes[1])
        columns = {name: column.copy() for name, column in fragment.columns.items()}
        columns["reward"][rows] *= 1000
        columns["acts"][rows][::3] = False  # it also takes fewer steps
        return replace(fragment, columns=columns)

    weights = []
    for change in (lambda fragment: fragment, tampered):
        trainer, _ = setting(algo)
        for fragment in fragments:
            trainer.store(change(fragment))
            trainer.learn()
        weights.append(trainer.stack.by_policy())
    assert changed_policies(*weights) == {"red_1"}


def test_a_change_beyond_view_and_neighbourhood_leaves_an_agents_distribution_alone():
    run_spec = small_config(game={"map_size": 28, "team_size": 25}).resolve()
    stack, games, spec = (
        Stack(run_spec.groups[0]).initialise(0),
        run_spec.settings.game.build(3),
        run_spec.spec,
    )
    games.begin([5, 5, 5])
    actions = np.full((3, 50), 6)
    actions[1, spec.seat("red_24")] = 8  # far from red_0
    actions[1, spec.seat("blue_0") :] = 7
    actions[2, spec.seat("red_1")] = 13  # a miss by its neighbour: only the mean field differs
    step = games.step(actions)
    places, sizes = places_of(stack, step.acting)
    now = timestep_of(stack, step, run_spec.neighbourhood().observe(step), places, sizes)
    logits = stack.distribution(now, sizes, explore=True).inputs
    usual, far_change, near_change = logits[:3]
    assert (usual - far_change).abs().max() < 1e-6
    assert (usual - near_change).abs().max() > 1e-4


def test_each_step_is_trained_on_as_often_as_asked():
    trainer, play = setting(learning={"samples_per_step": 2.5})
    fragment = play()
    trainer.store(fragment)
    assert trainer.learn()["samples"].tolist() == [fragment.steps / 3 * 2.5 // 16 * 16] * 3


def test_the_temperature_moves_geometrically_with_an_agents_own_steps():
    trainer, play = setting(
        learning={"initial_temperature": 1, "temperature": 0.01, "anneal_steps": 120}
    )
    trainer.store(play())  # 15 steps in each of 4 games
    trainer.learn()
    assert trainer.stack.temperature.ravel() == pytest.approx([0.1] * 3)


def test_step_sizes_fall_with_an_agents_own_steps():
    trainer, play = setting(learning={"lr": 0.01, "lr_decay_steps": 20})
    trainer.store(play())  # 60 steps each
    before = trainer.stack.weights["q_network.bias_1"].clone()
    trainer.update(
        trainer.stack.everyone,
        trainer.replay.sample(trainer.stack.everyone, np.tile(np.arange(16), (3, 1)), CPU),
    )
    # Adam's first step moves each weight that has a gradient by the step size.
    moved = (trainer.stack.weights["q_network.bias_1"] - before).abs().amax(dim=(1, 2))
    assert moved.tolist() == pytest.approx([0.01 / (1 + 60 / 20)] * 3, rel=1e-3)


def test_a_shared_actor_takes_each_step_once_in_batches_that_mix_its_agents(monkeypatch):
    trainer, play = setting("mfac", agents={"red": {"policy": "red"}}, learning={"batch_size": 10})
    fragment, batches = play(), []
    acted = fragment.columns["acts"]
    fragment.columns["probability"][acted] = np.arange(180)  # 60 steps of each agent in turn
    monkeypatch.setattr(
        trainer, "update", lambda _, batch: batches.append(batch.probabilities[0]) or {}
    )
    trainer.store(fragment)
    trainer.learn()
    assert sorted(torch.cat(batches, 1)[0].tolist()) == list(range(180))
    assert all(len((batch // 60).unique()) == 3 for batch in batches)
