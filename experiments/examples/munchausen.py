"""Munchausen Q-learning (Vieillard, Pietquin and Geist, 2020) on the predicted mean field.

dmfg train battle --algo munchausen:Munchausen --set learning.alpha=0.5
"""

from pydantic import Field

from dmfg_rllib import Categorical, QLearning


class Munchausen(QLearning):
    """Each reward gains the log-probability of its action, which keeps a policy near the last."""

    class Settings(QLearning.Settings):
        alpha: float = Field(0.9, ge=0, le=1)
        """The weight of the log-probability."""
        least_bonus: float = Field(-1.0, le=0)
        """The floor of tau log pi, which is unbounded for an unlikely action."""

    def target(self, networks, batch):
        """With pi the Boltzmann policy of the target network at the temperature tau:

        y = r + alpha max(tau log pi(a[t]), least_bonus) + d sum_a pi(a) (Q(a) - tau log pi(a))

        The sum is taken at the step that ends the trajectory. Values are [..., samples].
        """
        tau = networks.temperature

        def policy_at(step):
            q = networks.run("q_network", step, target=True)
            return q, Categorical(q / tau).masked(step.forbidden)

        _, now = policy_at(batch.steps[0])
        bonus = tau[..., 0] * now.log_probability(batch.actions[0])
        q, later = policy_at(batch.steps[-1])
        soft_value = later.expectation(q) + tau[..., 0] * later.entropy()
        bonus = self.settings.alpha * bonus.clamp_min(self.settings.least_bonus)
        return batch.returns(soft_value) + bonus
