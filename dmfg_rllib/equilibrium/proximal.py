"""The default method, which also reaches equilibria that mix actions.

It first tries greedy sweeps, which find a pure equilibrium in a few passes when they find one at
all. Once a sweep fails to help, it takes proximal steps.
"""

import math
from collections.abc import Generator, Iterator
from itertools import accumulate, pairwise

import numpy as np

from dmfg_rllib.equilibrium import flow
from dmfg_rllib.equilibrium.anderson import Anderson
from dmfg_rllib.equilibrium.assessment import Assessment, assess, assess_flow
from dmfg_rllib.equilibrium.game import FiniteGame
from dmfg_rllib.equilibrium.rows import best, greedy, onto_simplex
from dmfg_rllib.equilibrium.solution import Iterate
from dmfg_rllib.equilibrium.tables import Floats, Kernel

MEMORY = 10  # steps from which Anderson acceleration extrapolates
LEAST_PATIENCE, MOST_PATIENCE = 12, 120  # iterations allowed for one proximal step
EASY = 2 / 3  # the reach doubles after a step that needs only this part of them
SLOPE = 1.5  # the inner step is sized to keep |change in residual| / |change in x| near this
ACCURACY = 0.7  # a proximal step is done when its residual is this part of its length
LONGEST_REACH = 1e6  # this far, the anchor no longer matters
WINDFALL = 0.1  # a failed step still counts if it cut the error to this part


def iterates(game: FiniteGame, q: list[Floats], estimate: Floats) -> Iterator[Iterate]:
    """The points visited, from the policy that is nearest to `q`: uniform if that is zero."""
    policies = [onto_simplex(table) for table in q]
    first = current = _iterate(policies, assess(game, policies, estimate))
    yield current
    while game.horizon is not None:
        swept = _greedy_sweep(game, current)
        yield swept
        if swept.assessment.error >= current.assessment.error:
            break
        current = swept
    yield from _ProximalSteps(game, first).run()


def _iterate(policies: list[Floats], judged: Assessment) -> Iterate:
    return Iterate([each.q_best for each in judged.values], judged.mean_field, policies, judged)


def _spread(q: list[Floats]) -> float:
    """The widest gap between two actions in one state, or 0 if that is only rounding."""
    widest = max((table.max(axis=-1, keepdims=True) - table).max() for table in q)
    return widest if widest > 1e-12 * max(np.abs(table).max() for table in q) else 0.0


def _greedy_sweep(game: FiniteGame, last: Iterate) -> Iterate:
    """Go forward in time, best responding to the new mean field and the old future values.

    Unlike H, a sweep lets each step see what the earlier ones have just done.
    """
    policies = [np.empty_like(table) for table in last.q]

    def respond(time: int, kind: int, rewards: Floats, transitions: Kernel) -> Floats:
        q = rewards
        if transitions is not None:
            q = flow.back_up(q, transitions, best(last.q[kind][time + 1]), game.discount)
        policies[kind][time] = greedy(q)
        return policies[kind][time]

    return _iterate(policies, assess_flow(game, respond, game.initial, game.policy_steps))


class _ProximalSteps:
    """The proximal point method on x, the policies and an endless game's mean field.

    Let A(x) be the advantages Q - V of the policies, and the drift of that mean field. At an
    equilibrium x = project(x + A(x)). A proximal step from an anchor solves the easier equation

        x = project(anchor + reach * A(x)),

    by Anderson acceleration of x -> project(x + step * (A(x) - (x - anchor) / reach)). Since A is
    taken at the new point, these steps settle where explicit ones would circle. The reach grows
    while steps come easily, and shrinks when one fails.
    """

    def __init__(self, game: FiniteGame, first: Iterate) -> None:
        self._game = game
        parts = [*first.policies, first.mean_field[0]] if game.horizon is None else first.policies
        ends = accumulate((part.size for part in parts), initial=0)
        self._layout = [
            (slice(*span), part.shape) for span, part in zip(pairwise(ends), parts, strict=True)
        ]
        self._anchor = np.concatenate(parts, axis=None)
        self._anchor_values = first
        self._anderson = Anderson(self._anchor.size, MEMORY)
        self._scale = 0.0
        self._evaluations = 0

    def run(self) -> Iterator[Iterate]:
        # The first try is in effect Newton's method, which is all that many games need.
        reach, last_good_reach, step = LONGEST_REACH, 2.0, 1.0
        while True:
            step = min(step, reach)
            # Early failures should be cheap; late steps must be long to make progress.
            patience = min(LEAST_PATIENCE + self._evaluations // 4, MOST_PATIENCE)
            iterations = yield from self._try_step(reach, step, patience)
            step *= min(max(SLOPE / (self._anderson.steepest_slope or SLOPE), 0.25), 1.5)
            step = max(step, 1 / LONGEST_REACH)
            if iterations is None:
                reach = max(min(reach / 2, last_good_reach), 1 / LONGEST_REACH)
                continue
            last_good_reach = reach
            if iterations <= EASY * patience:
                reach = min(2 * reach, LONGEST_REACH)

    def _try_step(
        self, reach: float, step: float, patience: int
    ) -> Generator[Iterate, None, int | None]:
        """Move the anchor by one proximal step. Returns the iterations used, or None on failure."""
        point, current = self._anchor, self._anchor_values
        self._anderson.forget()
        windfall, to_beat = None, WINDFALL * current.assessment.error
        for iteration in range(patience):
            moved = point - self._anchor
            image = self._project(point + step * (self._ascent(current) - moved / reach))
            residual = image - point
            error = math.sqrt(residual @ residual) * reach / step
            if iteration == 0:
                first_error = error
            elif error <= ACCURACY * min(math.sqrt(moved @ moved), first_error):
                self._anchor, self._anchor_values = point, current
                return iteration
            point = self._anderson.next_point(image, residual)
            if point is not image:
                point = self._project(point)
            current = self._evaluate(point)
            yield current
            if current.assessment.error < to_beat:
                windfall, to_beat = (point, current), current.assessment.error
        if windfall is not None:
            self._anchor, self._anchor_values = windfall
        return None

    def _ascent(self, at: Iterate) -> Floats:
        """A(x), except for the constant V in each row, which projection removes anyway."""
        q = [each.q_policy for each in at.assessment.values]
        # Values are measured against the first gap seen, so the rewards' units do not matter.
        self._scale = self._scale or _spread(q)
        parts = [table / (self._scale or math.inf) for table in q]
        if self._game.horizon is None:
            parts.append(at.assessment.drift)
        return np.concatenate(parts, axis=None)

    def _evaluate(self, point: Floats) -> Iterate:
        self._evaluations += 1
        policies = self._split(point)
        estimate = policies.pop() if self._game.horizon is None else self._game.initial
        return _iterate(policies, assess(self._game, policies, estimate))

    def _project(self, point: Floats) -> Floats:
        return np.concatenate([onto_simplex(part) for part in self._split(point)], axis=None)

    def _split(self, point: Floats) -> list[Floats]:
        return [point[span].reshape(shape) for span, shape in self._layout]
