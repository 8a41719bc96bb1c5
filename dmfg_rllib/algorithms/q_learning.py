"""Q-learning with a Boltzmann policy, and the paper's three algorithms that use it."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dmfg_rllib.algorithms.rule import UpdateRule, value_loss
from dmfg_rllib.mean_field.estimators import LastObserved, NoMeanField
from dmfg_rllib.policies.distributions import Categorical, pick
from dmfg_rllib.policies.experience import Experience, Timestep, Trajectories
from dmfg_rllib.policies.networks import Networks, NetworkSpec


class QLearning(UpdateRule):
    class Settings(UpdateRule.Settings):
        temperature: float = Field(0.02, gt=0)
        """Q-learning: the Boltzmann policy is proportional to exp(Q / temperature), with Q in
        scaled rewards."""
        initial_temperature: float | None = Field(None, gt=0)
        """Q-learning: if set, the temperature starts here and moves geometrically to
        `temperature`."""
        anneal_steps: int = Field(100_000, ge=1)
        """Q-learning: how many of an agent's own steps that takes."""
        n_step: int = Field(1, ge=1, le=100)
        """Q-learning: steps of real reward in a target. The end of a round cuts it short."""
        samples_per_step: float = Field(1.0, gt=0, le=1000)
        """Q-learning: samples trained on for each step that an agent takes."""
        replay_size: int = Field(16_384, ge=2)
        """Q-learning: observations kept for each agent. With `auto`, or unset, fewer in a crowd."""
        target_every: int = Field(10, ge=1)
        """Q-learning: updates between copies of the Q network to its target."""
        double_q: bool = False
        """Q-learning: take the policy in the target from the Q network, not from the target
        network."""

        def unused(self) -> dict[str, str]:
            constant = {"anneal_steps": "learning.initial_temperature is not set"}
            return super().unused() | ({} if self.initial_temperature else constant)

    def networks(self) -> dict[str, NetworkSpec]:
        return {"q_network": self.network(self.outputs, target_every=self.settings.target_every)}

    def experience(self) -> Experience:
        settings = self.settings
        return Experience(settings.n_step, settings.replay_size, settings.samples_per_step)

    def temperature(self, steps: np.ndarray) -> np.ndarray:
        """initial^(1 - p) final^p, as an agent's progress p goes from 0 to 1."""
        final = self.settings.temperature
        initial = self.settings.initial_temperature or final
        return initial * (final / initial) ** np.minimum(steps / self.settings.anneal_steps, 1)

    def act(self, networks: Networks, step: Timestep) -> Tensor:
        return networks.run("q_network", step) / networks.temperature

    def losses(self, networks: Networks, batch: Trajectories) -> dict[str, Tensor]:
        """Q(o[t], a[t], mu[t]) moves towards the target."""
        with torch.no_grad():
            target = self.target(networks, batch)
        q = pick(networks.run("q_network", batch.steps[0]), batch.actions[0])
        return {"q_network": value_loss(q, target)}

    def target(self, networks: Networks, batch: Trajectories) -> Tensor:
        """y [...] = the n-step return that ends in sum_a pi(a) Q_target(o[t+n], a, mu[t+n])."""
        later = batch.steps[-1]
        q = preferences = networks.run("q_network", later, target=True)
        if self.settings.double_q:
            preferences = networks.run("q_network", later)
        policy = Categorical(preferences / networks.temperature).masked(later.forbidden)
        return batch.returns(policy.expectation(q))


class DMFGQL(QLearning):
    """Q-learning on a mean field that each agent predicts."""

    class Settings(QLearning.Settings):
        hindsight: bool = False
        """DMFG-QL: learn on the m[t] that came, as MFQ does, and still act on the prediction."""

    @property
    def learns_in_hindsight(self) -> bool:
        return self.settings.hindsight


class MFQ(QLearning):
    """Q-learning that acts on m[t-1] and learns on m[t]."""

    class Settings(QLearning.Settings):
        matched: bool = False
        """MFQ: learn on the mean action that the agent acted on, m[t-1], and not on m[t]."""

    estimator = LastObserved

    @property
    def learns_in_hindsight(self) -> bool:
        return not self.settings.matched


class IL(QLearning):
    """Independent Q-learning."""

    estimator = NoMeanField
