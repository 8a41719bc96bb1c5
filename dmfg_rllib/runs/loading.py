"""Trained policies back from a run: one agent alone, or the whole population."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from dmfg_rllib.agents.assignment import Group, PolicySettings, group_policies, policy_spec_of
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.algorithms.catalogue import is_users_code
from dmfg_rllib.mean_field.neighbourhood import Neighbourhood
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.loaded_policy import LoadedPolicy


def load_population(checkpoint: Checkpoint, execution_noise: float | None = None) -> Population:
    """This imports the code that the run names: check `named_code` first."""
    mean_field, policies = checkpoint.settings.mean_field, checkpoint.policies
    if execution_noise is not None:
        policies = {
            policy: _changed(plan, execution_noise=execution_noise)
            for policy, plan in policies.items()
        }
    groups = group_policies(checkpoint.spec, mean_field.pooled, policies)
    stacks = [Stack(group) for group in groups]

    def load(weights: Mapping[str, Arrays]) -> None:
        for stack in stacks:
            stack.load(weights)

    checkpoint.read_weights(load)
    return Population(stacks, Neighbourhood(checkpoint.spec, mean_field))


def _changed(plan: PolicySettings, **learning: Any) -> PolicySettings:
    return plan.model_copy(update={"learning": plan.learning.model_copy(update=learning)})


def load_policy(
    run: str | os.PathLike[str],
    agent: object,
    *,
    seed: int | None = None,
    algo: type | None = None,
    network: Callable[..., torch.nn.Module] | None = None,
    mean_field_network: Callable[..., torch.nn.Module] | None = None,
    trust: bool = False,
) -> "LoadedPolicy":
    """One agent's policy from a run or a checkpoint, without Ray and without the game.

    If the agent was trained with your own algorithm or networks, pass their classes, or pass
    `trust=True` to import the ones that the run names.
    """
    checkpoint = Checkpoint.open(run)
    stack = load_alone(
        checkpoint, agent, trust, algo, network=network, mean_field_network=mean_field_network
    )
    return LoadedPolicy(stack, checkpoint.spec, checkpoint.layout, np.random.default_rng(seed))


def load_alone(
    checkpoint: Checkpoint,
    agent: object,
    trust: bool = False,
    algo: type | None = None,
    **networks: Any,
) -> Stack:
    """A stack of the one policy, with the classes given in place of those that the run names."""
    policy, how = checkpoint.policy_of(agent), "pass trust=True; or pass the classes yourself"
    plan = _changed(
        checkpoint.policies[policy], **{k: code for k, code in networks.items() if code}
    )
    if algo:
        plan = plan.model_copy(update={"algo": algo})
    elif is_users_code(plan.algo) and not trust:
        checkpoint.require_trust({str(plan.algo)}, how)
    spec = policy_spec_of(checkpoint.spec, checkpoint.layout, plan)
    if not trust:
        named = {each.custom for each in spec.networks.values() if isinstance(each.custom, str)}
        checkpoint.require_trust(named, how)
    stack = Stack(Group(spec, (policy,), np.array([[checkpoint.spec.seat(agent)]]), frozen=True))
    checkpoint.read_weights(stack.load)
    return stack
