"""Each CPU kernel agrees with the torch code that a GPU runs, and a GPU with the CPU."""

import numpy as np
import pytest
import torch
from helpers import SMALL
from hypothesis import given
from hypothesis import strategies as st

from dmfg_rllib.agents.adam import StackedAdam, step_with_torch
from dmfg_rllib.agents.networks import StackedNetwork
from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.rollout import Rollout
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.agents.trainer import Trainer
from dmfg_rllib.config.layers import as_layer
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import resolve
from dmfg_rllib.kernels.softmax import softmax
from dmfg_rllib.kernels.sparse import Rows
from dmfg_rllib.kernels.stacked_rows import StackedRows
from dmfg_rllib.policies.networks import NetworkSpec

MEMBERS = np.array([0, 2, 3])
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def twins(inputs, mean_size, hidden, outputs):
    head = NetworkSpec(mean_size, outputs, tuple(hidden), lr=0.01)
    networks = [StackedNetwork(head, (inputs,), 4, torch.device("cpu")) for _ in range(2)]
    for network in networks:
        for member in range(4):
            network.initialise(member, seed=member)
    return networks


@given(
    seed=st.integers(0, 10**6),
    inputs=st.integers(1, 40),
    mean_size=st.integers(0, 5),
    hidden=st.lists(st.sampled_from([1, 7, 32, 45, 64]), min_size=1, max_size=3),
    outputs=st.integers(1, 6),
    density=st.floats(0, 1),
    sizes=st.sampled_from([None, (0, 1, 0), (3, 0, 2), (128, 129, 300)]),
)
def test_the_sparse_network_agrees_with_the_dense_one(
    seed, inputs, mean_size, hidden, outputs, density, sizes
):
    rng, shape = np.random.default_rng(seed), (sum(sizes),) if sizes else (3, 5)
    dense = rng.normal(size=(*shape, inputs)) * (rng.random((*shape, inputs)) < density)
    rows = StackedRows(Rows.from_dense(dense), inputs, np.array(sizes) if sizes else None)
    mean, upstream = (
        torch.from_numpy(np.float32(rng.normal(size=(*shape, n)))) for n in (mean_size, outputs)
    )
    ours, theirs = twins(inputs, mean_size, hidden, outputs)
    untracked = ours.select(MEMBERS)(rows, mean)
    ours.track_gradients()
    theirs.track_gradients()
    means = mean.clone().requires_grad_(), mean.clone().requires_grad_()
    answers = ours.select(MEMBERS)(rows, means[0]), theirs.select_dense(MEMBERS)(rows, means[1])
    torch.testing.assert_close(*answers, atol=1e-4, rtol=1e-4)
    assert torch.equal(untracked, answers[0])
    for answer in answers:
        answer.backward(upstream)
    assert theirs.vector.grad.any()
    torch.testing.assert_close(means[0].grad, means[1].grad, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours.vector.grad, theirs.vector.grad, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("grad_clip", [None, 0.5])
def test_both_adam_kernels_take_the_same_steps(grad_clip):
    networks, rng = twins(5, 2, [4], 3), np.random.default_rng(0)
    before = networks[0].vector.clone()
    fused, plain = (StackedAdam(network, grad_clip) for network in networks)
    plain.kernel = step_with_torch
    for members in map(np.array, ([0, 2, 3], [2], [0, 3], [0, 2, 3])):
        gradient = np.float32(rng.normal(size=(len(members), before.shape[1])))
        for network, adam in zip(networks, (fused, plain), strict=True):
            network.vector.grad[members] = torch.from_numpy(gradient)
            adam.step(members, lr_scale=1 / (1 + members))
            assert not network.vector.grad.any()
    torch.testing.assert_close(networks[0].vector, networks[1].vector)
    torch.testing.assert_close(fused.state, plain.state)
    assert (networks[0].vector != before).any(dim=1).tolist() == [True, False, True, True]


@given(seed=st.integers(0, 10**6), width=st.integers(1, 40), scale=st.sampled_from([1, 100, 1e30]))
def test_softmax_agrees_with_torchs(seed, width, scale):
    logits = torch.from_numpy(
        np.float32(np.random.default_rng(seed).normal(0, scale, (2, 3, width)))
    )
    torch.testing.assert_close(softmax(logits), logits.softmax(-1))


@needs_gpu
@pytest.mark.parametrize(
    ("algo", "learning"),
    [
        *((algo, {}) for algo in ("dmfg-ql", "dmfg-ac", "mfq", "mfac", "il")),
        ("mfq", {"network": "toys:Cnn"}),
        ("dmfg-ql", {"hindsight": True, "mean_field_gain": 8}),
        ("dmfg-ac", {"reward_scale": None, "standardise_observations": True}),
        ("munchausen:Munchausen", {}),
        ("sceptic:ScepticQL", {}),
    ],
)
def test_a_gpu_acts_learns_and_restores_as_the_cpu_does(algo, learning, monkeypatch, examples):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    given = {"game": "battle", "algo": algo, "learning": learning} | SMALL
    run_spec, results = RunSpec(resolve(as_layer(given))), []
    for device in ("cpu", "cuda"):
        stacks = [Stack(group, device).initialise(0) for group in run_spec.groups]
        population = Population(stacks, run_spec.neighbourhood())
        rollout, rng = (
            Rollout(run_spec.practice_game.build(4), population),
            np.random.default_rng(0),
        )
        trainer, actions = Trainer(stacks[0], 0, run_spec.rows_per_round), []
        for _ in range(3):
            fragment = rollout.play(16, 99, rng).fragments[0]
            actions.append(fragment.columns["action"])
            trainer.store(fragment)
            assert trainer.learn()["updates"].all()
            state, trainer = trainer.get_state(), Trainer(stacks[0], 0, run_spec.rows_per_round)
            trainer.set_state(state)
        views = {name: view.cpu().state_dict() for name, view in stacks[0].views(1).items()}
        results.append((actions, stacks[0].by_policy(), views))
    torch.testing.assert_close(*results, atol=2e-4, rtol=0)
