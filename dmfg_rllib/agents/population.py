"""All the policies of a run, acting in a batch of games."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from dmfg_rllib.agents.devices import to_device
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.kernels.sparse import take_rows
from dmfg_rllib.kernels.stacked_rows import StackedRows
from dmfg_rllib.mean_field.neighbourhood import Neighbourhood
from dmfg_rllib.policies.experience import Timestep


def places_of(stack: Stack, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `chosen` among the stack's places, end to end, and how many each policy has."""
    places = stack.group.places(*chosen.shape)
    wanted = chosen.take(places)
    return places[wanted], wanted.sum(axis=1)


def timestep_of(
    stack: Stack,
    step: Step,
    mean_fields: np.ndarray,
    places: np.ndarray,
    sizes: np.ndarray | None = None,
) -> Timestep:
    """What the agents at `places` have before them, on the stack's device."""
    kind, forbidden = stack.spec.kind, None
    if step.forbidden is not None:
        forbidden = to_device(take_rows(step.forbidden, places)[..., : kind.actions], stack.device)
    if stack.spec.estimator.size:
        mean_field = to_device(take_rows(mean_fields, places), stack.device)
    else:
        mean_field = torch.empty(*places.shape, 0, device=stack.device)
    rows = StackedRows(step.observations.take(places), kind.inputs, sizes)
    return Timestep(rows, mean_field, forbidden)


@dataclass
class Population:
    stacks: Sequence[Stack]
    neighbourhood: Neighbourhood

    @torch.inference_mode()
    def choose(
        self,
        step: Step,
        mean_fields: np.ndarray,
        seats: np.ndarray,
        rng: np.random.Generator,
        explore: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions [games, agents], and their probabilities. Only those at `seats` mean anything."""
        actions, probabilities = np.zeros(seats.shape, np.int32), np.ones(seats.shape, np.float32)
        for stack in self.stacks:
            places, sizes = places_of(stack, seats)
            if places.size:
                now = timestep_of(stack, step, mean_fields, places, sizes)
                distribution = stack.distribution(now, sizes, explore and not stack.group.frozen)
                actions.ravel()[places], probabilities.ravel()[places] = distribution.sample(rng)
        return actions, probabilities

    def act(self, step: Step, seats: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Play as in the execution phase."""
        return self.choose(step, self.neighbourhood.observe(step), seats, rng, explore=False)[0]
