"""Ride-pooling as a game to train on, evaluate and film."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field, field_validator

from dmfg_rllib.errors import InputError
from dmfg_rllib.games.batch import Games
from dmfg_rllib.games.settings import GameSettings
from dmfg_rllib.games.spaces import describe
from dmfg_rllib.games.spec import GameSpec, Kind
from dmfg_rllib.learning.population import Population
from dmfg_rllib.learning.stack import Stack
from dmfg_rllib.randomness import stream
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.dispatcher import Dispatcher
from dmfg_rllib.ridepool.districts import Districts
from dmfg_rllib.ridepool.events import DayLog
from dmfg_rllib.ridepool.metrics import measure
from dmfg_rllib.ridepool.observations import FEATURES, mean_field_width
from dmfg_rllib.ridepool.rollout import FleetRollout
from dmfg_rllib.ridepool.scenario import load_city, split_days
from dmfg_rllib.ridepool.settings import RidePoolSettings

if TYPE_CHECKING:
    from PIL.Image import Image

logger = logging.getLogger(__name__)

_OWN_VALUES: dict[str, Any] = {
    "gamma": 0.97,
    "reward_scale": 0.15,
    "hidden": [32],
    "lr": 4e-3,
    "batch_size": 60,
    "samples_per_step": 12,
    "target_every": 5,
    "mean_field_hidden": [16],
}
# One network that learns from every vehicle can be deeper, and needs less replay.
_SHARED_VALUES: dict[str, Any] = {
    "gamma": 0.98,
    "reward_scale": 0.25,
    "hidden": [32, 32],
    "lr": 2e-3,
    "batch_size": 4,
    "samples_per_step": 4,
}


class RidePoolGame(RidePoolSettings, GameSettings):
    algorithms: ClassVar[tuple[str, ...]] = ("dmfg-ql", "il", "neuradp", "co")

    price: float = Field(0.0, ge=0)
    """`co` only: the requests that a vehicle would give up to save one minute of driving."""

    @field_validator("city")
    @classmethod
    def _absolute(cls, city: str | None) -> str | None:
        """A run finds its city from any working directory."""
        return city and str(Path(city).expanduser().absolute())

    def as_played_by(self, other: GameSettings) -> "RidePoolGame":
        return self.model_copy(update=other.model_dump(include={"price"}))

    def settled(self) -> "RidePoolGame":
        """Checked against the city, and with the days written out, so that the run records them."""
        city = load_city(self)
        train_days, test_days = split_days(city, self)
        fitted: dict[str, Any] = {"train_days": train_days, "test_days": test_days}
        if "districts" not in self.model_fields_set:
            fitted["districts"] = districts = min(self.districts, city.streets.nodes)
            fitted["nearby_districts"] = min(self.nearby_districts, districts)
        game = self.model_copy(update=fitted)
        Districts(city.streets, game.districts, game.nearby_districts)  # refuses too many
        return game

    @cached_property
    def spec(self) -> GameSpec:
        vehicle = Kind(
            name="vehicle",
            team="fleet",
            type="vehicle",
            observation=describe(spaces.Box(-np.inf, np.inf, (FEATURES,))),
            actions=1,
            states=mean_field_width(self),
        )
        return GameSpec(
            agents=tuple(f"vehicle_{n}" for n in range(self.vehicles)),
            kind_of=(0,) * self.vehicles,
            kinds=(vehicle,),
            contest="none",
        )

    def build(self, count: int) -> Games:
        raise InputError("Vehicles are matched centrally, so ride-pool has no actions to step.")

    def defaults(self, algo: str) -> dict[str, Any]:
        if algo == "co":
            fleet = {"policy": "fleet", "frozen": True}
            return {"games_at_once": 1, "learning": {"hidden": [1]}, "agents": {"*": fleet}}
        if not self.train_days:
            raise InputError(
                f"{algo} needs a day to train on, and the city has no full day besides the test "
                "days. Import more days, or set game.train_days."
            )
        shared = algo == "neuradp"
        values = _SHARED_VALUES if shared else _OWN_VALUES
        gamma = values["gamma"] ** (self.batch_seconds / 60)  # one horizon, whatever the batch
        return {
            "games_at_once": 1,
            "round_steps": 60,
            "iteration_rounds": 24,
            "learning": values | {"gamma": gamma, "temperature": 0.02, "execution_noise": 0},
            "agents": {"*": {"policy": "fleet"}} if shared else {},
        }

    def default_length(self) -> dict[str, Any]:
        return {"games": 16}

    def _dispatcher(self, stacks: Sequence[Stack]) -> Dispatcher:
        if self.city is None:
            logger.warning("This city is synthetic. For real demand, set game.city.")
        return Dispatcher(load_city(self), stacks, self.price)

    def rollout(self, stacks: Sequence[Stack], count: int) -> FleetRollout:
        dispatcher, days = self._dispatcher(stacks), self.train_days
        return FleetRollout(
            dispatcher, lambda seed: Day(dispatcher.city, self, days[seed % len(days)], seed), count
        )

    def play_test_days(self, population: Population, seed: int) -> Iterator[DayLog]:
        """Under one seed, every dispatcher's fleet starts from the same places."""
        dispatcher = self._dispatcher(population.stacks)
        if not (days := split_days(dispatcher.city, self)[1]):
            raise InputError(
                "Every full day of the city is a training day. Import another, or evaluate on one "
                "of them by setting game.test_days to it and game.train_days to []."
            )
        for day in days:
            yield dispatcher.play(Day(dispatcher.city, self, day, seed), stream(seed, "noise"))

    def judge(self, population: Population, seed: int) -> dict[str, Any]:
        """The test days' metrics. `reward`, which tuning maximises, is per vehicle and day."""
        metrics = measure(self.play_test_days(population, seed))
        city = load_city(self)
        days = split_days(city, self)[1]
        facts = {"city": city.name, "test_days": [day.isoformat() for day in days]}
        priced = any(stack.design.algo == "co" for stack in population.stacks)
        return {
            **facts,
            **({"price": self.price} if priced else {}),
            **metrics,
            "reward": metrics["served"] / (self.vehicles * len(days)),
        }

    def film(self, population: Population, seed: int) -> Iterator["Image"]:
        from dmfg_rllib.ridepool.replay import frames

        algos = dict.fromkeys(stack.design.algo for stack in population.stacks)
        yield from frames(next(self.play_test_days(population, seed)), " and ".join(algos))
