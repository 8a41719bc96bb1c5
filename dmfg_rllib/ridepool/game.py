"""Ride-pooling as a game to train on, evaluate and film."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from pydantic import Field, field_validator

from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.algorithms.catalogue import LearningSettings, rule_of
from dmfg_rllib.algorithms.q_learning import QLearning
from dmfg_rllib.envs.array_game import ArrayGame
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.envs.spec import Agents, GameSpec
from dmfg_rllib.errors import InputError
from dmfg_rllib.mean_field.neighbourhood import MeanFieldSettings
from dmfg_rllib.randomness import stream
from dmfg_rllib.ridepool.city import files_of
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.dispatcher import Dispatcher
from dmfg_rllib.ridepool.districts import Districts
from dmfg_rllib.ridepool.events import DayLog
from dmfg_rllib.ridepool.metrics import measure
from dmfg_rllib.ridepool.observations import FEATURES, mean_field_width
from dmfg_rllib.ridepool.rollout import FleetRollout
from dmfg_rllib.ridepool.scenario import load_city, spare_days, split_days
from dmfg_rllib.ridepool.settings import RidePoolSettings
from dmfg_rllib.settings_model import as_name

if TYPE_CHECKING:
    from PIL.Image import Image

logger = logging.getLogger(__name__)

# States are scaled already, and a vehicle has one action.
_AS_GIVEN: dict[str, Any] = {"standardise_observations": False, "crowd_damping": False}
_ALL_VALUES = _AS_GIVEN | {"n_step": 1, "temperature": 0.02, "execution_noise": 0}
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
    "target_every": 10,
}


class RidePoolGame(RidePoolSettings, GameSettings):
    ranking = {"service_rate": 1}  # noqa: RUF012
    path_settings = ("city",)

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

    def holding_out(self) -> dict[str, Any]:
        days = self.model_dump(include={"train_days", "validation_days", "test_days"})
        if spare := spare_days(load_city(self), self):
            return days | {"validation_days": spare}
        kept = [day for day in self.train_days if day != max(self.train_days)]
        if not kept:
            raise InputError(
                "Tuning, and evaluation during training, need a day to train on, one to validate "
                "on and one to test on, and too few days are left for that. Import more days, or "
                "name an unused one in game.validation_days."
            )
        return days | {"train_days": kept, "validation_days": [max(self.train_days)]}

    @property
    def validation_is_open(self) -> bool:
        return "validation_days" not in self.model_fields_set

    def for_validation(self) -> "RidePoolGame | None":
        days = spare_days(load_city(self), self)
        return (
            self.model_copy(update={"validation_days": days, "test_days": days}) if days else None
        )

    def seen_in(self, training: GameSettings) -> str | None:
        if not isinstance(training, RidePoolGame):
            return None
        city = load_city(self)
        if not (seen := set(split_days(city, self)[1]) & set(training.train_days)):
            return None
        with suppress(InputError):  # a city that is gone may be this one, moved
            if not city.overlaps(load_city(training)):
                return None
        return f"{min(seen)}, one of game.{self._scored}"

    @property
    def _scored(self) -> str:
        validating = self.validation_days and self.validation_days == self.test_days
        return "validation_days" if validating else "test_days"

    def data_files(self) -> list[Path]:
        days = [*self.train_days, *self.test_days]
        return files_of(Path(self.city), days) if self.city else []

    def make_spec(self) -> GameSpec:
        seen, states = spaces.Box(-np.inf, np.inf, (FEATURES,)), mean_field_width(self)
        fleet = Agents("vehicle", self.vehicles, seen, spaces.Discrete(1), states, team="fleet")
        return GameSpec.of(fleet, contest="none")

    def build(self, count: int) -> ArrayGame:
        raise InputError("Vehicles are matched centrally, so ride-pool has no actions to step.")

    def defaults(self, algo: str) -> dict[str, Any]:
        if not issubclass(rule_of(algo), QLearning) or algo == "mfq":
            raise InputError(
                f"{as_name(algo)} is no algorithm for ride-pool. Choose from: dmfg-ql, il, "
                "neuradp, co, or your own subclass of QLearning."
            )
        if algo == "co":
            fleet = {"policy": "fleet", "frozen": True}
            learning = _AS_GIVEN | {"hidden": [1], "reward_scale": 1.0}
            return {"games_at_once": 1, "learning": learning, "agents": {"*": fleet}}
        if not self.train_days:
            raise InputError(
                f"{algo} needs a day to train on, and the city has no full day besides the test "
                "and validation days. Import more days, or set game.train_days."
            )
        shared = algo == "neuradp"
        values = _SHARED_VALUES if shared else _OWN_VALUES
        gamma = values["gamma"] ** (self.batch_seconds / 60)  # one horizon, whatever the batch
        return {
            "games_at_once": 1,
            "round_steps": 60,
            "iteration_rounds": 24,
            "learning": _ALL_VALUES | values | {"gamma": gamma},
            "agents": {"*": {"policy": "fleet"}} if shared else {},
        }

    def unused_settings(self, algos: set[str]) -> dict[str, str]:
        of_actions = ("learning.double_q", "learning.crowd_damping")
        unused = dict.fromkeys(of_actions, "vehicles are matched centrally, and choose no action")
        for name in MeanFieldSettings.model_fields:
            unused[f"mean_field.{name}"] = "game.nearby_districts sets ride-pool's mean field"
        if "co" not in algos:
            unused["game.price"] = "only co puts a price on driving"
        if algos == {"co"}:
            unused |= {f"learning.{n}": "co does not learn" for n in LearningSettings.model_fields}
        return unused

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
                "Every full day of the city is a training or validation day, so none is left to "
                "test on. Import another, and name it in game.test_days."
            )
        for day in days:
            yield dispatcher.play(Day(dispatcher.city, self, day, seed), stream(seed, "noise"))

    def judge(self, population: Population, seed: int) -> dict[str, Any]:
        """The test days' metrics. `reward`, which tuning maximises, is per vehicle and day."""
        metrics = measure(self.play_test_days(population, seed))
        city = load_city(self)
        days = split_days(city, self)[1]
        facts = {"city": city.name, self._scored: [day.isoformat() for day in days]}
        priced = any(stack.spec.algo == "co" for stack in population.stacks)
        return {
            **facts,
            **({"price": self.price} if priced else {}),
            **metrics,
            "reward": metrics["served"] / (self.vehicles * len(days)),
        }

    def film(self, population: Population, seed: int) -> Iterator["Image"]:
        from dmfg_rllib.ridepool.film import frames

        algos = dict.fromkeys(as_name(stack.spec.algo) for stack in population.stacks)
        yield from frames(next(self.play_test_days(population, seed)), " and ".join(algos))
