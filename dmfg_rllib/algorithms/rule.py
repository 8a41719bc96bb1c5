"""What an update rule decides, and the settings that every rule has."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field
from torch import Tensor

from dmfg_rllib.mean_field.estimator import MeanFieldEstimator
from dmfg_rllib.mean_field.estimators import Predicted
from dmfg_rllib.policies.distributions import ActionDistribution, Categorical
from dmfg_rllib.policies.experience import Experience, Timestep, Trajectories
from dmfg_rllib.policies.networks import Layers, Networks, NetworkSpec
from dmfg_rllib.settings_model import Code, SettingsModel


class UpdateRule(ABC):
    """Its networks, how it acts, which experience it needs, and its loss.

    One object serves many policies, so it keeps no state, and mixes nothing across batch axes
    other than the last.
    """

    class Settings(SettingsModel):
        gamma: float = Field(0.95, ge=0, le=1)
        """The discount for each step."""
        reward_scale: float | None = Field(None, gt=0)
        """Rewards are multiplied by this for learning, but not for reports. Without it, each agent
        divides its rewards by their standard deviation."""
        standardise_observations: bool = True
        """Each agent shifts and scales its observations by their mean and deviation so far. This
        is off by default in the built-in games, and with a network of your own."""
        batch_size: int = Field(256, ge=1, le=1_000_000)
        """Samples for each agent in one update. Unset, 64 if observations have at most 256
        values."""
        lr: float = Field(1e-3, ge=0)
        """Adam's step size for the Q network or the critic."""
        lr_decay_steps: int | None = Field(None, ge=1)
        """All step sizes are divided by 1 + an agent's own steps / this. If you set `lr`, a game's
        default for this does not apply."""
        crowd_damping: bool = True
        """An agent whose reward falls steeply when others act alike takes smaller steps, and
        replays only recent experience. This is off by default in the built-in games."""
        grad_clip: float | None = Field(10.0, gt=0)
        """The largest gradient norm, for each network of each policy."""
        hidden: Layers = (64, 64)
        """Hidden layers of the Q network, or of the actor and the critic."""
        network: Code | None = None
        """Your own torch module in place of those: `network(observation_shape, mean_size,
        outputs)`."""
        execution_noise: float = Field(1.0, ge=0, le=1)
        """Scales a policy's temperature outside training: 1 plays as in training, 0 is greedy."""

        def unused(self) -> dict[str, str]:
            return {"hidden": "learning.network replaces those layers"} if self.network else {}

    estimator: ClassVar[type[MeanFieldEstimator]] = Predicted
    distribution: ClassVar[type[ActionDistribution]] = Categorical
    # At a crowding of k, step sizes are divided by 1 + k^2 / this.
    crowd_tolerance: ClassVar[float] = 16
    # False for a fixed baseline, whose run is finished as soon as it starts.
    learns: ClassVar[bool] = True
    # The one game that it is made for, if it plays no other.
    only_for: ClassVar[str | None] = None

    def __init__(self, settings: Any, action_space: spaces.Discrete, mean_size: int) -> None:
        self.settings, self.mean_size = settings, mean_size
        self.outputs = self.distribution.size(action_space)

    @abstractmethod
    def networks(self) -> dict[str, NetworkSpec]: ...

    @abstractmethod
    def experience(self) -> Experience: ...

    @abstractmethod
    def act(self, networks: Networks, step: Timestep) -> Tensor:
        """The inputs [..., outputs] of its distribution in training, before any mask."""

    @abstractmethod
    def losses(self, networks: Networks, batch: Trajectories) -> dict[str, Tensor]:
        """Losses by name, whose sum is minimised. Each is a mean over the last batch axis."""

    @property
    def acts_on_mean_field(self) -> bool:
        """If not, `act` gets no mean field, and none is estimated for it."""
        return True

    @property
    def learns_in_hindsight(self) -> bool:
        """If so, a batch's first step has the m[t] that came, in the place of the estimate."""
        return False

    def temperature(self, steps: np.ndarray) -> np.ndarray | None:
        """`Networks.temperature` for agents that have taken so many steps, if the rule has one."""
        return None

    def network(self, outputs: int, **changes: Any) -> NetworkSpec:
        """A network as the settings describe it, with `changes` to the fields of its spec."""
        settings = self.settings
        usual = {"mean_size": self.mean_size, "hidden": settings.hidden, "lr": settings.lr}
        # In an agent's own units, random first preferences would be several temperatures large.
        usual |= {"custom": settings.network, "starts_even": settings.reward_scale is None}
        return NetworkSpec(outputs=outputs, **usual | changes)


def value_loss(value: Tensor, target: Tensor) -> Tensor:
    """mean (y - v)^2 / 2, from [..., samples] to [...]."""
    return (target - value).square().mean(-1) / 2
