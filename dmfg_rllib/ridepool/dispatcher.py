"""Vehicles scoring their options with their own policies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from dmfg_rllib.agents.devices import on_host, to_device
from dmfg_rllib.agents.policy import Policy
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.kernels.stacked_rows import StackedRows
from dmfg_rllib.policies.experience import Timestep
from dmfg_rllib.ridepool.city import City
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.events import DayLog
from dmfg_rllib.ridepool.myopic import myopic_scores, play_myopic
from dmfg_rllib.ridepool.observations import (
    FEATURES,
    as_rows,
    mean_fields,
    option_states,
    places_in,
)
from dmfg_rllib.ridepool.options import Options


class View(NamedTuple):
    """One batch, as the vehicles see it."""

    options: Options
    states: np.ndarray  # [options, features]
    mean_fields: np.ndarray  # [vehicles, width]


class Dispatcher:
    def __init__(self, city: City, stacks: Sequence[Stack], price: float = 0.0) -> None:
        self.city, self.stacks = city, stacks
        self._price, self._places = price, places_in(city)
        self._learners = [stack for stack in stacks if stack.spec.rule.learns]

    def view(self, day: Day) -> View:
        return View(day.options(), option_states(day, self._places), mean_fields(day))

    def scores(self, day: Day, view: View, rng: np.random.Generator, explore: bool) -> np.ndarray:
        """accepted + gamma V(x, mu), plus noise. There is no V after the day's last batch.

        The noise is Gumbel's at the policy's temperature, so a vehicle with no rival for its
        requests follows the Boltzmann policy over its scores.
        """
        scores = myopic_scores(view.options, self._price)
        for stack in self._learners:
            settings = stack.spec.learning
            rows, sizes = _options_of(stack.group.seats, view.options)
            worth = view.options.accepted[rows].astype(float)
            if day.batch + 1 < day.batches:
                worth += settings.gamma * _values(stack, view, rows, sizes)
            if noise := 1 if explore and not stack.group.frozen else settings.execution_noise:
                worth += (
                    noise * stack.temperature.ravel().repeat(sizes) * rng.gumbel(size=rows.shape)
                )
            scores[rows] = worth
        return scores

    def play(self, day: Day, rng: np.random.Generator) -> DayLog:
        """The rest of a day, as in the execution phase."""
        if not self._learners:
            return play_myopic(day, self._price)
        while not day.done:
            view = self.view(day)
            day.assign(view.options, self.scores(day, view, rng, explore=False))
        return day.log()


def _options_of(seats: np.ndarray, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a stack's options, policy by policy, and how many each policy has."""
    per_vehicle = np.diff(options.first)[seats]
    starts, lengths = options.first[seats.ravel()], per_vehicle.ravel()
    rows = np.arange(lengths.sum()) + np.repeat(starts + lengths - lengths.cumsum(), lengths)
    return rows, per_vehicle.sum(axis=1, dtype=np.int64)


@torch.no_grad()
def _values(stack: Stack, view: View, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """V in requests. It is the Q network's only output."""
    networks, spec = stack.select(stack.everyone, sizes), stack.spec
    states = StackedRows(as_rows(view.states.take(rows, axis=0), spec.rule), FEATURES, sizes)
    last = view.mean_fields.take(view.options.vehicle[rows], axis=0)
    step = Timestep(states, to_device(last, stack.device))
    step = Policy(spec).believing(step, spec.estimator.estimate(networks, step))
    values = on_host(networks.run("q_network", step))[..., 0]
    if (units := stack.reward_units) is None:
        return values / spec.learning.reward_scale
    return units.value_offset[:, 0].repeat(sizes) + units.value_unit[:, 0].repeat(sizes) * values
