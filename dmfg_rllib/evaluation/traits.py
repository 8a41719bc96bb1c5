"""What trained agents do with the same situations: how they differ, and what they attend to."""

import itertools
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.agents.extensions import PlaysItself
from dmfg_rllib.agents.population import Population, places_of, timestep_of
from dmfg_rllib.agents.sampling import sharpen
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.evaluation.matches import course, seeds_for
from dmfg_rllib.evaluation.players import Contender
from dmfg_rllib.kernels.softmax import softmax
from dmfg_rllib.randomness import stream

_GAMES, _STEPS, _SITUATIONS_A_STEP = 4, 40, 16


@torch.no_grad()
def traits_of(game: GameSettings, population: Population, seed: int) -> dict[str, float]:
    """Total variation distances between action distributions, from 0 (alike) to 1, on situations
    from the first steps of self-play.

    disagreement    between two policies of one stack, and so of one kind, in the same situation
    mean_field_use  between one policy's answers with the true mean field and with that of another
                    situation; for DMFG it is the prediction that is swapped
    """
    if isinstance(game, PlaysItself):
        return {}
    rng = stream(seed, "traits")
    found: dict[str, list[float]] = {}
    with closing(game.build(_GAMES)) as games:
        players, seating = [Contender.of("self", population)], np.zeros((1, 1), int)
        steps = course(games, players, seating, seeds_for(seed, 1, games.count), rng)
        for step, _ in itertools.islice(steps, _STEPS):
            counts = population.neighbourhood.count(step)
            for stack in population.stacks:
                for name, distance in _distances(stack, step, counts, rng).items():
                    found.setdefault(name, []).append(distance)
    return {name: float(np.mean(distances)) for name, distances in found.items()}


def _distances(
    stack: Stack, step: Step, counts: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    places, _ = places_of(stack, step.acting)
    if not len(places):
        return {}
    shared = np.tile(rng.permutation(places)[:_SITUATIONS_A_STEP], (len(stack.everyone), 1))
    now, policy = timestep_of(stack, step, counts, shared), stack.select(stack.everyone)
    mean_field = policy.mean_field(now.observations, now.last_mean)

    def answers(mean_field: Tensor) -> Tensor:
        logits = policy.logits_given(now.observations, mean_field, now.forbidden)
        return softmax(sharpen(logits, stack.design.learning.execution_noise))

    def distance(one: Tensor, other: Tensor) -> float:
        return float((one - other).abs().sum(-1).mean() / 2)

    usual, found = answers(mean_field), {}
    if len(usual) > 1:
        found["disagreement"] = distance(usual, usual.roll(int(rng.integers(1, len(usual))), 0))
    if stack.design.acts_on_mean_field and shared.shape[1] > 1:
        found["mean_field_use"] = distance(usual, answers(mean_field.roll(1, 1)))
    return found
