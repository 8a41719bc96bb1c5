"""All that makes policies alike: their algorithm, their settings and their spaces."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dmfg_rllib.algorithms.catalogue import Algo, LearningSettings, rule_of, settings_of
from dmfg_rllib.algorithms.rule import UpdateRule
from dmfg_rllib.envs.spec import Kind
from dmfg_rllib.mean_field.estimator import MeanFieldEstimator
from dmfg_rllib.policies.experience import Experience
from dmfg_rllib.policies.networks import NetworkSpec

# Weights, optimiser state or sums, by name.
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class PolicySpec:
    algo: Algo
    learning: LearningSettings
    kind: Kind
    blocks: tuple[int, ...]  # the size of each distribution in the mean field

    @cached_property
    def _settings(self) -> tuple[Any, Any]:
        return settings_of(self.algo, self.learning)

    @cached_property
    def estimator(self) -> MeanFieldEstimator:
        return rule_of(self.algo).estimator(self._settings[1], self.blocks)

    @cached_property
    def rule(self) -> UpdateRule:
        return rule_of(self.algo)(self._settings[0], self.kind.action_space, self.estimator.size)

    @cached_property
    def networks(self) -> dict[str, NetworkSpec]:
        return self.rule.networks() | self.estimator.networks()

    @cached_property
    def experience(self) -> Experience:
        return self.rule.experience()
