"""An actor with a critic of the mean field, and the paper's two algorithms that use it."""

import torch
from pydantic import Field
from torch import Tensor

from dmfg_rllib.algorithms.rule import UpdateRule, value_loss
from dmfg_rllib.mean_field.estimators import LastObserved
from dmfg_rllib.policies.experience import Experience, Timestep, Trajectories
from dmfg_rllib.policies.networks import Networks, NetworkSpec


class ActorCritic(UpdateRule):
    """With its default estimator, the prediction, this is DMFG-AC."""

    class Settings(UpdateRule.Settings):
        actor_lr: float = Field(3e-3, ge=0)
        """Actor-critic: Adam's step size for the actor."""
        advantage_steps: int = Field(4, ge=1, le=100)
        """Actor-critic: steps of real reward in the critic's target, and so in the advantage."""
        entropy_bonus: float = Field(0.03, ge=0)
        """Actor-critic: the weight of the policy's entropy. It acts like a temperature."""
        ratio_clip: float | None = Field(0.2, gt=0)
        """Actor-critic: how far the probability of an action may move from what it was when
        taken."""
        normalise_advantages: bool = False
        """Actor-critic: scale each batch's advantages to mean 0 and deviation 1."""
        epochs: int = Field(1, ge=1, le=100)
        """Actor-critic: updates on each batch."""
        actor_sees_mean_field: bool = False
        """Actor-critic: give the actor the mean field that the critic gets."""

    # A step moves an actor's policy less far than a Q-learner's, which a temperature divides.
    crowd_tolerance = 36

    @property
    def acts_on_mean_field(self) -> bool:
        return self.settings.actor_sees_mean_field

    def networks(self) -> dict[str, NetworkSpec]:
        seen = self.mean_size * self.acts_on_mean_field
        return {
            "actor": self.network(self.outputs, mean_size=seen, lr=self.settings.actor_lr),
            "critic": self.network(1, starts_even=False),
        }

    def experience(self) -> Experience:
        return Experience(self.settings.advantage_steps, epochs=self.settings.epochs)

    def act(self, networks: Networks, step: Timestep) -> Tensor:
        return networks.run("actor", step)

    def losses(self, networks: Networks, batch: Trajectories) -> dict[str, Tensor]:
        """V(o[t], mu[t]) moves towards the n-step return that ends in V(o[t+n], mu[t+n]). Its
        error is the advantage A, and the actor's loss is

            -mean(min(rho A, clip(rho, 1 - c, 1 + c) A) + bonus H(pi))

        where rho is pi(a) over the probability that the action had when it was taken. At rho = 1
        the gradient is the plain policy gradient, A grad log pi(a). Values are [..., samples].
        """
        settings, now = self.settings, batch.steps[0]
        with torch.no_grad():
            target = batch.returns(networks.run("critic", batch.steps[-1]).squeeze(-1))
        value = networks.run("critic", now).squeeze(-1)
        advantage = target - value.detach()
        if settings.normalise_advantages:
            deviation, mean = torch.std_mean(advantage, -1, correction=0, keepdim=True)
            advantage = (advantage - mean) / (deviation + 1e-6)

        policy = self.distribution(self.act(networks, now)).masked(now.forbidden)
        ratio = policy.log_probability(batch.actions[0]).exp() / batch.probabilities[0]
        gain = ratio * advantage
        if clip := settings.ratio_clip:
            gain = torch.minimum(gain, ratio.clamp(1 - clip, 1 + clip) * advantage)
        return {
            "critic": value_loss(value, target),
            "actor": -(gain + settings.entropy_bonus * policy.entropy()).mean(-1),
        }


class MFAC(ActorCritic):
    """An actor, and a critic of the last mean field observed."""

    estimator = LastObserved
