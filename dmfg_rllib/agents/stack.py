"""The weights of one group of policies."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dmfg_rllib.agents.assignment import Group
from dmfg_rllib.agents.devices import Tensors, on_host, to_device, write
from dmfg_rllib.agents.networks import StackedNetwork
from dmfg_rllib.agents.policy import DISTRIBUTION_INPUTS, NETWORKS, TIMESTEP, Policy
from dmfg_rllib.agents.policy_spec import Arrays, PolicySpec
from dmfg_rllib.agents.reward_units import RewardUnits
from dmfg_rllib.errors import InputError
from dmfg_rllib.kernels.observation_units import ObservationUnits
from dmfg_rllib.policies.distributions import ActionDistribution
from dmfg_rllib.policies.experience import Timestep
from dmfg_rllib.policies.networks import Networks
from dmfg_rllib.randomness import stream


def make_buffers(spec: PolicySpec, policies: int) -> Arrays:
    """What policies have beside their networks, each [policies, ...]."""
    buffers = {"temperature": np.ones((policies, 1, 1), np.float32)}
    if (first := spec.rule.temperature(np.zeros(policies))) is not None:
        buffers["temperature"][:, 0, 0] = first
    if spec.learning.standardise_observations:
        buffers |= ObservationUnits.unknown(policies, spec.kind.inputs)._asdict()
    if spec.learning.reward_scale is None:
        buffers |= RewardUnits.scaling_by(1, policies)._asdict()
    return buffers


class Stack:
    def __init__(self, group: Group, device: str = "cpu") -> None:
        """All weights start at zero, to be initialised or loaded."""
        self.group, self.spec, self.device = group, group.spec, torch.device(device)
        self.everyone = np.arange(len(group.policies))
        # What runs the forward passes. Under RLlib an RLModule takes its place.
        self.module: Any = Policy(self.spec)
        self.networks = {
            name: StackedNetwork(spec, self.spec.kind.input_shape, len(self.everyone), self.device)
            for name, spec in self.spec.networks.items()
        }
        self.targets: dict[str, StackedNetwork] = {}  # a trainer adds these
        self.buffers = buffers = make_buffers(self.spec, len(self.everyone))
        self.temperature = buffers["temperature"]
        self.observation_units = self._units(ObservationUnits)
        self.reward_units = self._units(RewardUnits)
        # Everything that acting needs, each [policies, ...], on the same memory as the networks:
        # weight by weight, and in the few pieces that are quickest to copy.
        self.weights: Tensors = {name: torch.from_numpy(each) for name, each in buffers.items()}
        self.storage = self.weights.copy()
        for name, network in self.networks.items():
            self.weights |= {f"{name}.{key}": each for key, each in network.weights.items()}
            self.storage |= {f"{name}.{key}": each for key, each in network.storage.items()}

    def _units(self, kind: Any) -> Any:
        """None if the policies have no such units of their own."""
        arrays = [self.buffers[name] for name in kind._fields if name in self.buffers]
        return kind(*arrays) if arrays else None

    def initialise(self, seed: int) -> "Stack":
        """A policy's first weights depend on the seed and its ID, not on who shares its stack."""
        for member, policy in enumerate(self.group.policies):
            for name, network in self.networks.items():
                network.initialise(member, int(stream(seed, policy, name).integers(2**63)))
        return self

    def select(self, members: np.ndarray, sizes: np.ndarray | None = None) -> Networks:
        """For rows [members, samples], or for ragged ones of these `sizes`."""
        return _Selection(self, members, sizes)

    def distribution(
        self, step: Timestep, sizes: np.ndarray | None = None, explore: bool = False
    ) -> ActionDistribution:
        """Of all its policies' actions, at a step whose `mean_field` is m[t-1]."""
        forward = self.module.forward_exploration if explore else self.module.forward_inference
        outputs = forward({NETWORKS: self.select(self.everyone, sizes), TIMESTEP: step})
        return self.spec.rule.distribution(outputs[DISTRIBUTION_INPUTS])

    def views(self, member: int) -> dict[str, nn.Module]:
        return {name: network.view(member) for name, network in self.networks.items()}

    def assign(self, storage: Tensors | Arrays) -> None:
        """Take all the weights of a stack of the same group."""
        for name, tensor in self.storage.items():
            write(tensor, storage[name])

    def get_member(self, member: int) -> Arrays:
        return copy_member(self.weights, member)

    def by_policy(self) -> dict[str, Arrays]:
        return {policy: self.get_member(at) for at, policy in enumerate(self.group.policies)}

    def load(self, weights: Mapping[str, Arrays]) -> None:
        """Take the weights of those of this stack's policies that `weights` has."""
        for member, policy in enumerate(self.group.policies):
            if policy in weights:
                load_member(self.weights, member, weights[policy], policy)


class _Selection(Networks):
    """The networks of some members of a stack. Observations are `StackedRows`."""

    def __init__(self, stack: Stack, members: np.ndarray, sizes: np.ndarray | None) -> None:
        self._stack, self._members, self._sizes = stack, members, sizes

    def run(self, name: str, step: Timestep, target: bool = False) -> Tensor:
        stack, rows, mean_field = self._stack, step.observation, step.mean_field
        network = (stack.targets if target else stack.networks)[name]
        if stack.observation_units:
            rows = rows.standardised(stack.observation_units, self._members)
        if mean_field.shape[-1] and not network.spec.mean_size:
            mean_field = mean_field[..., :0]
        return network.select(self._members)(rows, mean_field)

    def buffer(self, name: str) -> Tensor:
        values = self._stack.buffers[name][self._members]
        if self._sizes is not None:
            values = values[:, 0].repeat(self._sizes, axis=0)
        return to_device(values, self._stack.device)


def copy_member(stacked: Tensors, member: int) -> Arrays:
    return {name: on_host(tensor[member]).copy() for name, tensor in stacked.items()}


def load_member(stacked: Tensors, member: int, saved: Arrays, policy: str) -> None:
    """Write one policy's arrays into its slices: all of them, or none if any does not fit."""
    for name in sorted(stacked.keys() | saved.keys()):
        needed = tuple(stacked[name].shape[1:]) if name in stacked else "absent"
        given = tuple(saved[name].shape) if name in saved else "absent"
        if needed != given:
            raise InputError(
                f"The weights for policy '{policy}' do not fit its algorithm, networks or mean "
                f"field: {name} is {given} there and {needed} here."
            )
    for name, tensor in stacked.items():
        write(tensor[member], saved[name])
