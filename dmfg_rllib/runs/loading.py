"""Trained policies back from a run: one agent alone, or the whole population."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from dmfg_rllib.errors import InputError
from dmfg_rllib.games.neighbourhood import Layout, Neighbourhood
from dmfg_rllib.learning.design import Arrays
from dmfg_rllib.learning.observation_units import ObservationUnits
from dmfg_rllib.learning.plan import Group, PolicyPlan, design_of, plan_groups
from dmfg_rllib.learning.population import Population
from dmfg_rllib.learning.reward_units import RewardUnits
from dmfg_rllib.learning.settings import LearningSettings
from dmfg_rllib.learning.stack import Stack
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.loaded_policy import LoadedPolicy


def load_population(checkpoint: Checkpoint, execution_noise: float | None = None) -> Population:
    """This imports the code that the run names: check `named_code` first."""
    mean_field, weights = checkpoint.settings.mean_field, checkpoint.states("weights")
    policies = checkpoint.policies
    if execution_noise is not None:
        policies = {
            policy: _changed(plan, execution_noise=execution_noise)
            for policy, plan in policies.items()
        }
    groups = plan_groups(checkpoint.spec, mean_field.pooled, policies)
    stacks = [Stack(group) for group in groups]
    for stack in stacks:
        stack.load(weights)
    return Population(stacks, Neighbourhood(checkpoint.spec, mean_field))


def _changed(plan: PolicyPlan, **learning: Any) -> PolicyPlan:
    return plan.model_copy(update={"learning": plan.learning.model_copy(update=learning)})


def borrowed_weights(policies: dict[str, PolicyPlan]) -> dict[str, Arrays]:
    """The first weights of the policies that have `weights_from`."""
    runs = {plan.weights_from for plan in policies.values() if plan.weights_from}
    borrowed = {}
    for run in sorted(runs):
        source = Checkpoint.open(run)
        weights = source.states("weights")
        for policy, plan in policies.items():
            if plan.weights_from == run:
                theirs, *others = dict.fromkeys(map(source.policy_of, plan.agents))
                if others:
                    raise InputError(
                        f"The agents that share '{policy}' had different policies in {run}, such "
                        f"as '{theirs}' and '{others[0]}', and one policy can take only one set of "
                        "weights. Give them their own policies, or use set_weights."
                    )
                if (algo := source.policies[theirs].algo) != plan.algo:
                    raise InputError(
                        f"'{theirs}' in {run} is {algo}; give '{policy}' that algo too."
                    )
                trained_as = source.policies[theirs]
                if (gain := trained_as.learning.mean_field_gain) != plan.learning.mean_field_gain:
                    raise InputError(
                        f"'{theirs}' in {run} has the learning.mean_field_gain {gain}; "
                        f"give '{policy}' that too."
                    )
                inputs = source.spec.kind(source.spec.seat(plan.agents[0])).inputs
                units = _fixed_units(trained_as.learning, plan.learning, inputs)
                borrowed[policy] = units | weights[theirs]
    return borrowed


def _fixed_units(theirs: LearningSettings, mine: LearningSettings, inputs: int) -> Arrays:
    """Borrowed weights keep their units, also those that were trained without statistics."""
    units: Arrays = {}
    if mine.standardise_observations:
        units |= ObservationUnits.unchanging(inputs)._asdict()
    if mine.reward_scale is None and theirs.reward_scale:
        units |= RewardUnits.scaling_by(theirs.reward_scale)._asdict()
    return units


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
    design = design_of(spec, layout, plan)
    if not trust:
        named = {head.custom for head in design.heads.values() if isinstance(head.custom, str)}
        checkpoint.require_trust(named, "pass trust=True; or pass the classes yourself")
    seat = spec.seat(agent)
    stack = Stack(Group(design, (policy,), np.array([[seat]]), frozen=True))
    stack.load(checkpoint.states("weights"))
    return LoadedPolicy(stack, spec, layout, np.random.default_rng(seed))
