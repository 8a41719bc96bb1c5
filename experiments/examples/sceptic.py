"""An estimator that learns how far to believe the last mean field, from the rule's loss alone.

dmfg train battle --algo sceptic:ScepticQL --set learning.trust_lr=0.01
"""

import torch
from pydantic import Field

from dmfg_rllib import MeanFieldEstimator, NetworkSpec, QLearning


class Sceptic(MeanFieldEstimator):
    """mu = w m[t-1] + (1 - w) uniform, where w = sigmoid(trust(o[t], m[t-1])) is [..., 1]."""

    class Settings(MeanFieldEstimator.Settings):
        trust_lr: float = Field(2e-3, ge=0)
        """Adam's step size for the trust network."""

    def networks(self):
        return {"trust": NetworkSpec(self.width, 1, hidden=(16,), lr=self.settings.trust_lr)}

    def estimate(self, networks, step):
        uniform = torch.cat([step.mean_field.new_full([size], 1 / size) for size in self.blocks])
        return uniform.lerp(step.mean_field, networks.run("trust", step).sigmoid())


class ScepticQL(QLearning):
    estimator = Sceptic
