"""What an agent believes about its neighbours."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor

from dmfg_rllib.policies.experience import Timestep, Trajectories
from dmfg_rllib.policies.networks import Networks, NetworkSpec
from dmfg_rllib.settings_model import SettingsModel


class MeanFieldEstimator(ABC):
    """It turns the observation and m[t-1] into the mean field that the update rule gets.

    A mean field is [..., width]: one distribution for each kind of neighbour, end to end, whose
    sizes are `blocks`.
    """

    class Settings(SettingsModel):
        mean_field_gain: float | None = Field(None, gt=0)
        """If set, the rule gets this times the mean field's difference from uniform."""

    # Whether the estimate is a prediction of m[t]. A run then reports its error.
    predicts: ClassVar[bool] = False
    # Whether the gradient of the rule's loss reaches the estimator's networks.
    learns_from_rule: ClassVar[bool] = True

    def __init__(self, settings: Any, blocks: tuple[int, ...]) -> None:
        self.settings, self.blocks, self.width = settings, blocks, sum(blocks)

    @property
    def size(self) -> int:
        """The width of the estimate. At 0 no mean field is stored for this policy."""
        return self.width

    def networks(self) -> dict[str, NetworkSpec]:
        return {}

    @abstractmethod
    def estimate(self, networks: Networks, step: Timestep) -> Tensor:
        """[..., size], from a step whose `mean_field` is m[t-1]."""

    def losses(self, estimate: Tensor, batch: Trajectories) -> dict[str, Tensor]:
        """Its own losses by name, given its estimate at the batch's first step. Each is a mean
        over the samples, the last batch axis."""
        return {}
