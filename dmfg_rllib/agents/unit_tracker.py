"""Keeping the units of a stack's observations and values up to date with its experience."""

import numpy as np

from dmfg_rllib.agents.fragment import Fragment
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.reward_units import RewardMoments
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.kernels.observation_units import ObservationMoments


class UnitTracker:
    """The moments are part of the training state, and the units part of the weights."""

    def __init__(self, stack: Stack) -> None:
        self._stack, spec, policies = stack, stack.spec, len(stack.everyone)
        self._observations = self._rewards = None
        self.state: Arrays = {}
        if spec.learning.standardise_observations and not stack.group.borrowed:
            self._observations = ObservationMoments(policies, spec.kind.inputs)
            self.state |= self._observations.state
        if spec.learning.reward_scale is None and not stack.group.borrowed:
            self._rewards = RewardMoments(policies, spec.learning.gamma)
            self.state |= self._rewards.state

    def add(self, fragment: Fragment) -> None:
        """Only rows with an action count: a last observation may be missing, or a filler."""
        if not self.state:
            return
        columns, policies = fragment.columns, len(fragment.sizes)
        acted = np.flatnonzero(columns["acts"])
        policy = np.repeat(np.arange(policies), fragment.sizes)[acted]
        if self._observations:
            self._observations.add(
                fragment.observations[acted], np.bincount(policy, None, policies)
            )
        if self._rewards:
            self._rewards.add(policy, columns["reward"][acted + 1], columns["terminal"][acted + 1])
            if fragment.return_lengths is not None:
                self._rewards.add_lengths(fragment.return_lengths)

    def publish(self) -> None:
        """Apart from `add`, so that a save, which stores what has arrived, changes no weights."""
        if self._observations and self._stack.observation_units:
            self._observations.write_to(self._stack.observation_units)
        if self._rewards:
            self._rewards.write_to(self._stack.reward_units)
