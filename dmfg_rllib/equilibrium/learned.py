"""The exploitability of trained agents. Unlike the solver, this needs torch."""

import numpy as np
import torch

from dmfg_rllib.agents.devices import on_host
from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.equilibrium.assessment import exploitability
from dmfg_rllib.equilibrium.crowd import observations
from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.population import population_exploitability
from dmfg_rllib.equilibrium.tables import Floats
from dmfg_rllib.kernels.stacked_rows import StackedRows
from dmfg_rllib.policies.experience import Timestep


def exploitability_of(game: FiniteGame, spec: GameSpec, population: Population) -> dict[str, float]:
    """The population's exploitability, and a uniform policy's for scale.

    Each agent is asked for its policy in every state. As its last mean field it is given the
    population's exact distribution of states one step earlier, and the uniform one at first.
    """
    kind_of = np.array(spec.kind_of)
    last = np.full(game.initial.shape, 1 / game.num_states)

    def policies(time: int, mean_field: Floats) -> dict[str, Floats]:
        tables = np.zeros((len(kind_of), game.num_states, max(game.num_actions)))
        for stack in population.stacks:
            for seats in stack.group.seats.T:
                seen = np.roll(last, -kind_of[seats[0]], axis=0)
                if len(stack.spec.blocks) < len(last):  # pooled
                    seen = np.average(last, axis=0, weights=np.bincount(kind_of))
                table = _table(game, stack, time, seen.ravel())
                tables[seats, :, : table.shape[-1]] = table
        last[:] = mean_field
        return {
            kind.name: tables[kind_of == number, :, : kind.actions]
            for number, kind in enumerate(spec.kinds)
        }

    uniform = {
        kind.name: np.full((game.policy_steps, game.num_states, kind.actions), 1 / kind.actions)
        for kind in spec.kinds
    }
    return {
        "exploitability": population_exploitability(game, policies),
        "uniform_exploitability": float(exploitability(game, uniform)),
    }


@torch.no_grad()
def _table(game: FiniteGame, stack: Stack, time: int, last_mean: Floats) -> Floats:
    """[policies, states, actions]."""
    states = np.tile(np.arange(game.num_states), (len(stack.everyone), 1))
    rows = StackedRows(observations(game, states, time), stack.spec.kind.inputs)
    mean = torch.tensor(last_mean, dtype=torch.float32, device=stack.device).expand(
        *states.shape, -1
    )
    return on_host(stack.distribution(Timestep(rows, mean)).inputs.double().softmax(-1))
