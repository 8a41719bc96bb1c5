"""What trained agents do with the same situations: how they differ, and what they attend to."""

import itertools
from contextlib import closing
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.agents.extensions import PlaysItself
from dmfg_rllib.agents.policy import Policy
from dmfg_rllib.agents.population import Population, places_of, timestep_of
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.evaluation.matches import course, seeds_for
from dmfg_rllib.evaluation.players import Contender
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
            mean_fields = population.neighbourhood.observe(step)
            for stack in population.stacks:
                for name, distance in _distances(stack, step, mean_fields, rng).items():
                    found.setdefault(name, []).append(distance)
    return {name: float(np.mean(distances)) for name, distances in found.items()}


def _distances(
    stack: Stack, step: Step, mean_fields: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    places, _ = places_of(stack, step.acting)
    if not len(places):
        return {}
    shared = np.tile(rng.permutation(places)[:_SITUATIONS_A_STEP], (len(stack.everyone), 1))
    now, networks = timestep_of(stack, step, mean_fields, shared), stack.select(stack.everyone)
    policy, mean_field = Policy(stack.spec), stack.spec.estimator.estimate(networks, now)

    def answers(mean_field: Tensor) -> Tensor:
        distribution: Any = policy.distribution_at(networks, policy.believing(now, mean_field))
        return distribution.sharpened(stack.spec.learning.execution_noise).probabilities()

    def distance(one: Tensor, other: Tensor) -> float:
        return float((one - other).abs().sum(-1).mean() / 2)

    usual, found = answers(mean_field), {}
    if len(usual) > 1:
        found["disagreement"] = distance(usual, usual.roll(int(rng.integers(1, len(usual))), 0))
    if stack.spec.rule.acts_on_mean_field and stack.spec.estimator.size and shared.shape[1] > 1:
        found["mean_field_use"] = distance(usual, answers(mean_field.roll(1, 1)))
    return found
