"""How much a mean field tells about an agent's return, beyond its own view and action.

    python experiments/paper/information.py runs/battle-parts/runs/dmfg-ql/seed-{1..5}

For each run of dmfg-ql, one network for the first team is fitted to the returns of its self-play,
once with each mean field. The table has the share of their variance explained in held-out games.
"""

import itertools
import sys
from contextlib import closing

import numpy as np
import torch
from torch import nn

from dmfg_rllib.agents.population import places_of, timestep_of
from dmfg_rllib.evaluation.matches import course, seeds_for
from dmfg_rllib.evaluation.players import open_match
from dmfg_rllib.kernels.sparse import take_rows
from dmfg_rllib.studies.statistics import estimate

GAMES, HELD_OUT, GAMMA = 400, 80, 0.93
# The fight is over by then, and so many more steps leave out only 3% of a return's weight.
STEPS, STEPS_AFTER = 40, 50
EPOCHS, BATCH = 3, 256


@torch.no_grad()
def samples_of(run):
    """Columns with a row for each action of the first team."""
    game, [player] = open_match(run, [], {}, trust=False)
    stack, neighbourhood = player.population.stacks[0], player.population.neighbourhood
    kind, rng = stack.spec.kind, np.random.default_rng(0)
    with closing(game.build(GAMES)) as games:
        steps = course(games, [player], np.zeros((1, 1), int), seeds_for(0, 1, GAMES), rng)
        played = list(itertools.islice(steps, STEPS + STEPS_AFTER))
    rewards = np.stack([step.rewards for step, _ in played])
    rows = []
    for time, ((step, actions), (later, _)) in enumerate(itertools.pairwise(played[: STEPS + 1])):
        places, sizes = places_of(stack, step.acting)
        now = timestep_of(stack, step, neighbourhood.observe(step), places, sizes)
        returns = np.tensordot(GAMMA ** np.arange(len(played) - time - 1), rewards[time + 1 :], 1)
        networks = stack.select(stack.everyone, sizes)
        row = {
            "game": places // step.acting.shape[1],
            "view": step.observations.take(places).dense(kind.inputs),
            "action": np.eye(kind.actions)[actions.take(places)],
            "return": take_rows(returns[..., None], places),
            "none": now.mean_field[:, :0],
            "m[t-1]": now.mean_field,
            "mu[t]": stack.spec.estimator.estimate(networks, now),
            "m[t]": take_rows(neighbourhood.observe(later), places),
        }
        rows.append({name: torch.as_tensor(each).float() for name, each in row.items()})
    return {name: torch.cat([row[name] for row in rows]) for name in rows[0]}


def standardised(values):
    return (values - values.mean(0)) / (values.square().mean(0) - values.mean(0) ** 2 + 1e-4).sqrt()


def explained(samples, mean_field):
    torch.manual_seed(0)
    inputs = torch.cat([samples["view"], samples["action"], standardised(samples[mean_field])], 1)
    returns, held_out = standardised(samples["return"]), samples["game"] < HELD_OUT
    network = nn.Sequential(
        nn.Linear(inputs.shape[1], 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)
    )
    rows = (~held_out).nonzero()[:, 0]
    batches = torch.cat([rows[torch.randperm(len(rows))] for _ in range(EPOCHS)]).split(BATCH)
    adam = torch.optim.Adam(network.parameters(), 2e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(adam, 1, 0, len(batches))
    for batch in batches:
        adam.zero_grad()
        nn.functional.mse_loss(network(inputs[batch]), returns[batch]).backward()
        adam.step()
        schedule.step()
    errors = network(inputs[held_out]).detach() - returns[held_out]
    return float(1 - errors.square().mean() / returns[held_out].var())


if __name__ == "__main__":
    torch.set_num_threads(1)
    names = ("none", "m[t-1]", "mu[t]", "m[t]")
    shares = np.array(
        [[explained(each, name) for name in names] for each in map(samples_of, sys.argv[1:])]
    )
    for name, column in zip(names, shares.T, strict=True):
        gain = estimate(column - shares[:, 0])
        print(
            f"{name}: {column.mean():.1%}, {gain.mean:+.1%} ({gain.low:+.1%} to {gain.high:+.1%})"
        )
