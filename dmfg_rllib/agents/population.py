"""All the policies of a run, acting in a batch of games."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from dmfg_rllib.agents.losses import Timestep
from dmfg_rllib.agents.sampling import sample, sharpen
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.kernels.stacked_rows import StackedRows
from dmfg_rllib.mean_field.neighbourhood import Neighbourhood
from dmfg_rllib.mean_field.shares import mean_of


def places_of(stack: Stack, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `chosen` among the stack's places, end to end, and how many each policy has."""
    places = stack.group.places(*chosen.shape)
    wanted = chosen.take(places)
    return places[wanted], wanted.sum(axis=1)


def gather(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    """From [games, agents, k] to [*places, k]."""
    return array.reshape(-1, array.shape[-1]).take(places, axis=0)


def timestep_of(
    stack: Stack,
    step: Step,
    counts: np.ndarray,
    places: np.ndarray,
    sizes: np.ndarray | None = None,
) -> Timestep:
    forbidden = None
    if step.forbidden is not None:
        forbidden = torch.from_numpy(
            gather(step.forbidden, places)[..., : stack.design.kind.actions]
        )
    mean = mean_of(counts, stack.design.blocks, places)
    rows = StackedRows(step.observations.take(places), stack.design.kind.inputs, sizes)
    return Timestep(rows, mean, forbidden).to(stack.device)


@dataclass
class Population:
    stacks: Sequence[Stack]
    neighbourhood: Neighbourhood

    @torch.inference_mode()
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
        for stack in self.stacks:
            places, sizes = places_of(stack, seats)
            if not places.size:
                continue
            now = timestep_of(stack, step, counts, places, sizes)
            logits = stack.select(stack.everyone, sizes).logits(
                now.observations, now.last_mean, now.forbidden
            )
            if not explore or stack.group.frozen:
                logits = sharpen(logits, stack.design.learning.execution_noise)
            actions.ravel()[places], probabilities.ravel()[places] = sample(logits, rng)
        return actions, probabilities

    def act(self, step: Step, seats: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Play as in the execution phase."""
        return self.choose(step, self.neighbourhood.count(step), seats, rng, explore=False)[0]
