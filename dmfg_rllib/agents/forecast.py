"""How well agents predict their neighbours, on steps that they have not trained on."""

import numpy as np
import torch

from dmfg_rllib.agents.devices import on_host
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.population import timestep_of
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.kernels.sparse import take_rows

GUESSES = ("prediction_error", "last_mean_error", "running_average_error")

# The running average follows about this many samples, so that it keeps up as the others learn.
_MEMORY = 500
# That many games are enough for a curve.
_MOST_GAMES = 16


class Forecasts:
    """Compares three guesses at m[t]: f(o[t], m[t-1]), m[t-1], and the agent's running average."""

    def __init__(self, agents: int, width: int) -> None:
        self._state: Arrays = {
            "average": np.zeros((agents, width), np.float32),
            "seen": np.zeros(agents),
        }

    def get_state(self) -> Arrays:
        return {name: array.copy() for name, array in self._state.items()}

    def set_state(self, state: Arrays) -> None:
        for name, array in self._state.items():
            array[:] = state[name]

    @torch.no_grad()
    def score(
        self, stack: Stack, step: Step, before: np.ndarray, after: np.ndarray, sums: Arrays
    ) -> None:
        """Add to `sums` [agents] each guess's squared distance to m[t], averaged over blocks.

        `before` and `after` are m[t-1] and m[t], as [games, agents, width].
        """
        seats, blocks = stack.group.seats, stack.spec.blocks
        if not stack.spec.estimator.predicts:
            return
        games, agents = step.acting.shape
        places = stack.group.places(min(games, _MOST_GAMES), agents)
        now = timestep_of(stack, step, before, places)
        predicted = stack.spec.estimator.estimate(stack.select(stack.everyone), now)
        by_agent = (seats.size, -1, sum(blocks))
        observed = take_rows(after, places).reshape(by_agent)
        acted, seats = step.acting.take(places).reshape(seats.size, -1), seats.ravel()
        average, seen = self._state["average"], self._state["seen"]
        samples, known = acted.sum(axis=1), seen[seats] > 0

        guesses = (on_host(predicted), on_host(now.mean_field), average[seats])
        for name, guess in zip(GUESSES, guesses, strict=True):
            errors = np.square(guess.reshape(by_agent) - observed).sum(axis=-1) / len(blocks)
            sums[name][seats] += (errors * acted).sum(axis=1) * known
        sums["forecasts"][seats] += samples * known

        seen[seats] = np.minimum(seen[seats], _MEMORY) + samples
        surprise = ((observed - average[seats, None]) * acted[..., None]).sum(axis=1)
        average[seats] += surprise / np.maximum(seen[seats], 1)[:, None]
