"""All the policies of a run, acting in a batch of games."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from dmfg_rllib.games.batch import Step
from dmfg_rllib.games.neighbourhood import Neighbourhood
from dmfg_rllib.learning.losses import Moment
from dmfg_rllib.learning.policy import mean_of, sample, sharpen
from dmfg_rllib.learning.sparse_layer import StackedRows
from dmfg_rllib.learning.stack import Stack


def all_places(stack: Stack, games: int, agents: int) -> np.ndarray:
    """Flat [games, agents] indices, as [policies, samples]: agent by agent, then game by game."""
    return (stack.group.seats[:, :, None] + agents * np.arange(games)).reshape(
        len(stack.everyone), -1
    )


def places_of(stack: Stack, chosen: np.ndarray) -> np.ndarray:
    """Of those, enough to cover each policy's `chosen`.

    The chosen come first, and rows stop where no policy has any left: the dead cost little.
    """
    places = all_places(stack, *chosen.shape)
    wanted = chosen.take(places)
    first = np.argsort(~wanted, axis=1, kind="stable")[:, : wanted.sum(axis=1).max()]
    return places[stack.everyone[:, None], first]


def gather(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    """From [games, agents, k] to [*places, k]."""
    return array.reshape(-1, array.shape[-1]).take(places, axis=0)


def moment_of(stack: Stack, step: Step, counts: np.ndarray, places: np.ndarray) -> Moment:
    forbidden = None
    if step.forbidden is not None:
        forbidden = torch.from_numpy(
            gather(step.forbidden, places)[..., : stack.design.kind.actions]
        )
    mean = mean_of(gather(counts, places), stack.design.blocks)
    rows = StackedRows(step.observations.take(places), stack.everyone, stack.design.kind.inputs)
    return Moment(rows, mean, forbidden)


@dataclass
class Population:
    stacks: Sequence[Stack]
    neighbourhood: Neighbourhood

    def _stacks_in(self, seats: np.ndarray) -> Iterator[tuple[Stack, np.ndarray]]:
        for stack in self.stacks:
            if (places := places_of(stack, seats)).size:
                yield stack, places

    @torch.no_grad()
    def choose(
        self,
        step: Step,
        counts: np.ndarray,
        seats: np.ndarray,
        rng: np.random.Generator,
        explore: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions [games, agents], and their probabilities. Only those at `seats` mean anything."""
        actions, probabilities = np.zeros(seats.shape, np.int32), np.ones(seats.shape, np.float32)
        for stack, places in self._stacks_in(seats):
            now = moment_of(stack, step, counts, places)
            logits = stack.select(stack.everyone).logits(
                now.observations, now.last_mean, now.forbidden
            )
            if not explore or stack.group.frozen:
                logits = sharpen(logits, stack.design.learning.execution_noise)
            actions.ravel()[places], probabilities.ravel()[places] = sample(logits, rng)
        return actions, probabilities

    def act(self, step: Step, seats: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Play as in the execution phase."""
        return self.choose(step, self.neighbourhood.count(step), seats, rng, explore=False)[0]
