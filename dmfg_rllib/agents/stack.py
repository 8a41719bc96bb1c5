"""The weights of one group of policies."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from dmfg_rllib.agents.assignment import Group
from dmfg_rllib.agents.devices import Tensors, on_host, write
from dmfg_rllib.agents.networks import Network, StackedNetwork
from dmfg_rllib.agents.policy import Policy
from dmfg_rllib.agents.policy_spec import Arrays, PolicySpec
from dmfg_rllib.agents.reward_units import RewardUnits
from dmfg_rllib.errors import InputError
from dmfg_rllib.kernels.observation_units import ObservationUnits
from dmfg_rllib.randomness import stream


def make_buffers(design: PolicySpec, policies: int) -> Arrays:
    """What policies have beside their networks, each [policies, ...]."""
    buffers = {"temperature": np.ones((policies, 1, 1), np.float32)}
    if design.learning.standardise_observations:
        buffers |= ObservationUnits.unknown(policies, design.kind.inputs)._asdict()
    if design.learning.reward_scale is None:
        buffers |= RewardUnits.scaling_by(1, policies)._asdict()
    return buffers


class Stack:
    def __init__(self, group: Group, device: str = "cpu") -> None:
        """All weights start at zero, to be initialised or loaded."""
        self.group, self.design, self.device = group, group.design, torch.device(device)
        self.everyone = np.arange(len(group.policies))
        self.networks = {
            name: StackedNetwork(
                head, self.design.kind.input_shape, len(self.everyone), self.device
            )
            for name, head in self.design.heads.items()
        }
        self.buffers = buffers = make_buffers(self.design, len(self.everyone))
        self.temperature = buffers["temperature"]
        self.observation_units = None
        if self.design.learning.standardise_observations:
            self.observation_units = ObservationUnits(
                *(buffers[n] for n in ObservationUnits._fields)
            )
        if scale := self.design.learning.reward_scale:
            self.reward_units = RewardUnits.scaling_by(scale, len(self.everyone))
        else:
            self.reward_units = RewardUnits(*(buffers[name] for name in RewardUnits._fields))
        # Everything that acting needs, each [policies, ...], on the same memory as the networks:
        # weight by weight, and in the few pieces that are quickest to copy.
        self.weights: Tensors = {name: torch.from_numpy(each) for name, each in buffers.items()}
        self.storage = self.weights.copy()
        for name, network in self.networks.items():
            self.weights |= {f"{name}.{key}": each for key, each in network.weights.items()}
            self.storage |= {f"{name}.{key}": each for key, each in network.storage.items()}

    def initialise(self, seed: int) -> "Stack":
        """A policy's first weights depend on the seed and its ID, not on who shares its stack."""
        settings = self.design.learning
        self.temperature[:] = settings.initial_temperature or settings.temperature
        for member, policy in enumerate(self.group.policies):
            for name, network in self.networks.items():
                network.initialise(member, int(stream(seed, policy, name).integers(2**63)))
        return self

    def select(self, members: np.ndarray, sizes: np.ndarray | None = None) -> Policy:
        """For rows [members, samples], or for ragged ones of these `sizes`."""
        networks = {name: self.selecting(each, members) for name, each in self.networks.items()}
        temperature = self.temperature[members]
        if sizes is not None:
            temperature = temperature[:, 0].repeat(sizes, axis=0)
        return Policy(self.design, networks, torch.from_numpy(temperature).to(self.device))

    def selecting(self, stacked: StackedNetwork, members: np.ndarray) -> Network:
        """The networks of `members`, on observations as the game gives them."""
        network, units = stacked.select(members), self.observation_units
        if units is None:
            return network
        return lambda rows, mean_field: network(rows.standardised(units, members), mean_field)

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
