"""Run a method until it has an equilibrium, or cannot go on."""

import math
from collections.abc import Callable
from itertools import islice

import numpy as np

from dmfg_rllib.equilibrium import algorithm1, proximal, tables
from dmfg_rllib.equilibrium.assessment import PerType, starting_point
from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.solution import Outcome, Solution
from dmfg_rllib.equilibrium.tables import Floats
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.validation import MOST_COUNT

METHODS = {"proximal": proximal.iterates, "algorithm-1": algorithm1.iterates}


def solve(
    game: FiniteGame,
    *,
    method: str = "proximal",
    tolerance: float = 1e-5,
    max_iterations: int = 5000,
    start_q: PerType | None = None,
    start_mean_field: PerType | None = None,
    on_iteration: Callable[[int, float], None] | None = None,
) -> Solution:
    """Look for an equilibrium of `game`.

    "proximal" stops once the exploitability is below `tolerance`; failing that, it returns the
    best point it saw. "algorithm-1" runs until it stops changing or repeats itself, and returns
    its last point. Neither reports convergence with an exploitability above the tolerance.

    `start_q` [T, S, A] is zero by default, and `start_mean_field` [S] the initial distribution.
    `on_iteration` is given the number and the exploitability of each iteration.
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if not 0 < tolerance < math.inf:
        raise InputError(f"The tolerance must be a positive number, not {tolerance!r}.")
    if not 1 <= max_iterations <= MOST_COUNT:
        raise InputError(
            f"The iteration limit must be from 1 to {MOST_COUNT:,}, not {max_iterations!r}."
        )

    points = METHODS[method](game, _start_q(game, start_q), starting_point(game, start_mean_field))
    result = previous = next(points)
    repeats = algorithm1.RepeatFinder(previous) if method == "algorithm-1" else None
    residuals, exploitabilities, period, stopped = [], [], None, False
    for iterate in islice(points, max_iterations):
        residuals.append(iterate.distance(previous))
        exploitabilities.append(iterate.assessment.exploitability)
        previous = iterate
        if on_iteration is not None:
            on_iteration(len(residuals), exploitabilities[-1])
        if repeats is None:
            result = min(result, iterate, key=lambda each: each.assessment.error)
            stopped = result.assessment.error < tolerance
        else:
            result, period = iterate, repeats.period(iterate, residuals[-1])
            stopped = period is not None
        if stopped:
            break

    cycle_length = None if period == 1 else period
    names = game.type_names
    return Solution(
        q=dict(zip(names, result.q, strict=True)),
        policy=dict(zip(names, result.policies, strict=True)),
        mean_field={name: result.mean_field[:, kind].copy() for kind, name in enumerate(names)},
        exploitability=result.assessment.exploitability,
        outcome=_outcome(stopped, cycle_length, result.assessment.error < tolerance),
        cycle_length=cycle_length,
        residuals=np.array(residuals),
        exploitabilities=np.array(exploitabilities),
    )


def _outcome(stopped: bool, cycle_length: int | None, certified: bool) -> Outcome:
    if not stopped:
        return "iteration limit"
    if cycle_length is not None:
        return "cycle"
    return "converged" if certified else "not an equilibrium"


def _start_q(game: FiniteGame, given: PerType | None) -> list[Floats]:
    if given is None:
        return [np.zeros((game.policy_steps, game.num_states, count)) for count in game.num_actions]
    what = "The starting Q"
    return [
        tables.numbers(table, (game.time_axis, game.state_axis, actions), what)
        for table, actions in zip(game.per_type(given, what), game.action_axes, strict=True)
    ]
