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
from dmfg_rllib.mean_field.neighbourhood import Layout, Neighbourhood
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
    network: Callable[..., torch.nn.Module] | None = None,
    mean_field_network: Callable[..., torch.nn.Module] | None = None,
    trust: bool = False,
) -> "LoadedPolicy":
    """One agent's policy from a run or a checkpoint, without Ray and without the game.

    If the agent was trained with your own networks, pass their classes, or pass `trust=True` to
    import the ones that the run names.
    """
    checkpoint = Checkpoint.open(run)
    spec, policy = checkpoint.spec, checkpoint.policy_of(agent)
    plan, layout = checkpoint.policies[policy], Layout(spec, checkpoint.settings.mean_field.pooled)
    passed = {"network": network, "mean_field_network": mean_field_network}
    plan = _changed(plan, **{key: code for key, code in passed.items() if code})
    design = policy_spec_of(spec, layout, plan)
    if not trust:
        named = {head.custom for head in design.heads.values() if isinstance(head.custom, str)}
        checkpoint.require_trust(named, "pass trust=True; or pass the classes yourself")
    seat = spec.seat(agent)
    stack = Stack(Group(design, (policy,), np.array([[seat]]), frozen=True))
    checkpoint.read_weights(stack.load)
    return LoadedPolicy(stack, spec, layout, np.random.default_rng(seed))
