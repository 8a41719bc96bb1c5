"""The settings of the ride-pool simulator."""

from datetime import date
from itertools import combinations
from typing import Self

from pydantic import Field, model_validator

from dmfg_rllib.settings_model import SettingsModel

MAX_BUNDLES = 2_000_000  # in one batch; each holds a whole route in memory


class RidePoolSettings(SettingsModel):
    city: str | None = Field(default=None, min_length=1)
    """A folder written by `dmfg city import`. Without one, the synthetic city."""
    train_days: list[date] = Field(default=[], max_length=10_000)
    """Days to train on. Without any, every full day that is not a validation or test day."""
    validation_days: list[date] = Field(default=[], max_length=10_000)
    """Days on which tuning, and evaluation during training, choose. Without any, they set one
    aside."""
    test_days: list[date] = Field(default=[], max_length=10_000)
    """Days to evaluate on. Without any, the last full day that has no other use."""
    vehicles: int = Field(default=100, ge=1, le=10_000)
    """Size of the fleet."""
    capacity: int = Field(default=10, ge=1, le=50)
    """Seats in a vehicle."""
    pickup_limit: int = Field(default=580, ge=1, le=3600)
    """Seconds from a request to its latest pickup. A ride may take twice this beyond its direct
    time, waiting included."""
    batch_seconds: int = Field(default=60, ge=10, le=600)
    """Seconds between two batches of requests."""
    nearest_vehicles: int = Field(default=30, ge=1, le=200)
    """How many vehicles a request is offered to."""
    bundle_tries: int = Field(default=150, ge=0, le=2000)
    """Bundles of two or more requests tried for each vehicle in a batch."""
    matching_gap: float = Field(default=0.01, ge=0, le=0.5)
    """The share by which a batch's gain in score may fall short of the best."""
    districts: int = Field(default=64, ge=1, le=1024)
    """Districts that the mean field divides a city into."""
    nearby_districts: int = Field(default=7, ge=1, le=1024)
    """Districts in a vehicle's mean field: its own, then the nearest others."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for one, other in combinations(("train_days", "validation_days", "test_days"), 2):
            if shared := set(getattr(self, one)) & set(getattr(self, other)):
                raise ValueError(f"{min(shared)} is in both {one} and {other}")
        if self.nearby_districts > self.districts:
            raise ValueError("nearby_districts cannot exceed districts")
        if self.vehicles * self.bundle_tries > MAX_BUNDLES:
            raise ValueError(f"vehicles times bundle_tries cannot exceed {MAX_BUNDLES:,}")
        return self
