"""Trained policies back from a run: one agent alone, or the whole population."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.errors import InputError
from dmfg_rllib.games.neighbourhood import Layout, Neighbourhood
from dmfg_rllib.games.spaces import MASK_KEY, encode, has_mask
from dmfg_rllib.games.spec import GameSpec
from dmfg_rllib.learning.design import Arrays
from dmfg_rllib.learning.plan import Group, PolicyPlan, design_of, plan_groups
from dmfg_rllib.learning.policy import Policy, mean_of, sample, sharpen
from dmfg_rllib.learning.population import Population
from dmfg_rllib.learning.stack import Stack
from dmfg_rllib.runs.checkpoint import Checkpoint


def load_population(checkpoint: Checkpoint) -> Population:
    """This imports the code that the run names: check `named_code` first."""
    mean_field, weights = checkpoint.settings.mean_field, checkpoint.states("weights")
    groups = plan_groups(checkpoint.spec, mean_field.pooled, checkpoint.policies)
    stacks = [Stack(group) for group in groups]
    for stack in stacks:
        stack.load(weights)
    return Population(stacks, Neighbourhood(checkpoint.spec, mean_field))


def borrowed_weights(policies: dict[str, PolicyPlan]) -> dict[str, Arrays]:
    """The first weights of the policies that have `weights_from`."""
    runs = {plan.weights_from for plan in policies.values() if plan.weights_from}
    borrowed = {}
    for run in sorted(runs):
        source = Checkpoint.open(run)
        weights = source.states("weights")
        for policy, plan in policies.items():
            if plan.weights_from == run:
                theirs = source.policy_of(plan.agents[0])
                if (algo := source.policies[theirs].algo) != plan.algo:
                    raise InputError(
                        f"'{theirs}' in {run} is {algo}; give '{policy}' that algo too."
                    )
                borrowed[policy] = weights[theirs]
    return borrowed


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
    learning = plan.learning.model_copy(update={key: code for key, code in passed.items() if code})
    design = design_of(spec, layout, plan.model_copy(update={"learning": learning}))
    if not trust:
        named = {head.custom for head in design.heads.values() if isinstance(head.custom, str)}
        checkpoint.require_trust(named, "pass trust=True; or pass the classes yourself")
    seat = spec.seat(agent)
    stack = Stack(Group(design, (policy,), np.array([[seat]]), frozen=True))
    stack.load(checkpoint.states("weights"))
    return LoadedPolicy(stack, spec, layout, np.random.default_rng(seed))


class LoadedPolicy:
    def __init__(
        self, stack: Stack, spec: GameSpec, layout: Layout, rng: np.random.Generator
    ) -> None:
        self._spec, self._layout, self._rng = spec, layout, rng
        self._seat, self._design = int(stack.group.seats[0, 0]), stack.design
        self._policy = Policy(stack.design, stack.views(0), torch.from_numpy(stack.temperature[0]))
        self.observation_space = stack.design.kind.observation_space
        self.action_space = stack.design.kind.action_space

    def act(
        self,
        observation: Any,
        neighbours: Mapping[Any, int] | None = None,
        *,
        explore: bool = False,
        action_mask: Any = None,
    ) -> int:
        """An action, as in `dmfg evaluate`, or as in training with `explore=True`.

        `neighbours` maps each neighbour to its last action (or its state, in a game whose mean
        field is over states). A mask inside the observation is used by itself.
        """
        action, _ = sample(self._logits(observation, neighbours, explore, action_mask), self._rng)
        return int(action[0]) + self._design.kind.first_action

    def probabilities(
        self,
        observation: Any,
        neighbours: Mapping[Any, int] | None = None,
        *,
        explore: bool = False,
        action_mask: Any = None,
    ) -> np.ndarray:
        """The distribution that `act` draws from."""
        return self._logits(observation, neighbours, explore, action_mask).softmax(-1)[0].numpy()

    @torch.no_grad()
    def _logits(
        self, observation: Any, neighbours: Mapping[Any, int] | None, explore: bool, allowed: Any
    ) -> Tensor:
        try:
            inputs = encode(self.observation_space, [observation])
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise InputError(f"The observation does not fit this agent: {error}.") from None
        if not np.isfinite(inputs).all():
            raise InputError("The observation holds NaN or infinity.")
        if allowed is None and has_mask(self.observation_space):
            allowed = observation[MASK_KEY]
        forbidden = None
        if allowed is not None:
            if np.shape(allowed) != (self._design.kind.actions,) or not np.any(allowed):
                raise InputError(f"The action mask must allow one of {self._design.kind.actions}.")
            forbidden = torch.from_numpy(np.equal(allowed, 0))
        shaped = torch.from_numpy(inputs.reshape(1, *self._design.kind.input_shape))
        last_mean = mean_of(self._count(neighbours or {}), self._design.blocks)
        logits = self._policy.logits(shaped, last_mean, forbidden)
        return logits if explore else sharpen(logits, self._design.learning.execution_noise)

    def _count(self, neighbours: Mapping[Any, int]) -> np.ndarray:
        counts = np.zeros((1, self._layout.width), np.uint16)
        for agent, shown in neighbours.items():
            seat = self._spec.seat(agent)
            kind = self._spec.kind(seat)
            signal = shown if kind.states else shown - kind.first_action
            if signal not in range(kind.signals):
                raise InputError(
                    f"'{agent}' has no {'state' if kind.states else 'action'} {shown}."
                )
            counts[0, self._layout.column(self._seat, seat, int(signal))] += seat != self._seat
        return counts
