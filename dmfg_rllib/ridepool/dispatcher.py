"""Vehicles scoring their options with their own policies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from dmfg_rllib.agents.devices import on_host
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.kernels.stacked_rows import StackedRows
from dmfg_rllib.mean_field.shares import mean_of
from dmfg_rllib.ridepool.city import City
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.events import DayLog
from dmfg_rllib.ridepool.myopic import myopic_scores, play_myopic
from dmfg_rllib.ridepool.observations import (
    FEATURES,
    as_rows,
    mean_field_counts,
    option_states,
    places_in,
)
from dmfg_rllib.ridepool.options import Options


class View(NamedTuple):
    """One batch, as the vehicles see it."""

    options: Options
    states: np.ndarray  # [options, features]
    counts: np.ndarray  # [vehicles, width]: the mean field


class Dispatcher:
    def __init__(self, city: City, stacks: Sequence[Stack], price: float = 0.0) -> None:
        self.city, self.stacks = city, stacks
        self._price, self._places = price, places_in(city)
        self._learners = [stack for stack in stacks if stack.design.algo != "co"]

    def view(self, day: Day) -> View:
        return View(day.options(), option_states(day, self._places), mean_field_counts(day))

    def scores(self, day: Day, view: View, rng: np.random.Generator, explore: bool) -> np.ndarray:
        """accepted + gamma V(x, mu), plus noise. There is no V after the day's last batch.

        The noise is Gumbel's at the policy's temperature, so a vehicle with no rival for its
        requests follows the Boltzmann policy over its scores.
        """
        scores = myopic_scores(view.options, self._price)
        for stack in self._learners:
            settings = stack.design.learning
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
    policy, design = stack.select(stack.everyone, sizes), stack.design
    states = StackedRows(as_rows(view.states.take(rows, axis=0), design.algo), FEATURES, sizes)
    last_mean = mean_of(view.counts, design.blocks).numpy().take(view.options.vehicle[rows], axis=0)
    mean_field = policy.mean_field(states, torch.from_numpy(last_mean).to(stack.device))
    values = on_host(policy.networks["q_network"](states, policy.as_input(mean_field)))[..., 0]
    units = stack.reward_units
    return units.value_offset[:, 0].repeat(sizes) + units.value_unit[:, 0].repeat(sizes) * values
