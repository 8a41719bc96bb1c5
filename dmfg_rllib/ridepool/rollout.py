"""Training days, cut into the fragments that Q-learning takes.

A vehicle's V is a Q function with one action. Row t of its experience holds its state after the
option that it got in batch t, the mean field of that batch, and the requests that it accepted.
So Q(row t) moves towards the score of the option that it gets in batch t + 1.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dmfg_rllib.agents.forecast import Forecasts
from dmfg_rllib.agents.fragment import Columns, Fragment, cut, rows_by_agent
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.rollout import Round
from dmfg_rllib.algorithms.rule import UpdateRule
from dmfg_rllib.envs.array_game import SEED_LIMIT, Step
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.dispatcher import Dispatcher, View
from dmfg_rllib.ridepool.observations import FEATURES, as_rows


class Outcome(NamedTuple):
    """What one batch left each vehicle with."""

    states: np.ndarray
    mean_fields: np.ndarray
    accepted: np.ndarray
    terminal: bool

    def as_step(self, rule: UpdateRule) -> Step:
        """As one game of agents who all act, which is how forecasts are scored."""
        everyone = np.ones((1, len(self.states)), bool)
        return Step(
            observations=as_rows(self.states[None], rule),
            forbidden=None,
            acting=everyone,
            acted=everyone,
            living=everyone,
            rewards=self.accepted[None],
            terminated=everyone & self.terminal,
            signals=np.zeros(everyone.shape, int),
            positions=np.zeros((*everyone.shape, 2)),
            ended=np.array([self.terminal]),
        )


class Shift:
    """A training day in progress. Its seed and its choices are enough to play it again."""

    def __init__(self, day: Day, seed: int) -> None:
        self.day, self.seed = day, seed
        self.choices: list[np.ndarray] = []
        self.accepted = np.zeros(day.settings.vehicles)
        self.latest: Outcome | None = None

    def follow(self, view: View, chosen: np.ndarray) -> Outcome:
        self.day.follow(chosen)
        accepted = view.options.accepted[chosen]
        self.choices.append(chosen.astype(np.int32))
        self.accepted += accepted
        self.latest = Outcome(view.states[chosen], view.mean_fields, accepted, self.day.done)
        return self.latest


class FleetRollout:
    def __init__(self, dispatcher: Dispatcher, day_of: Callable[[int], Day], count: int) -> None:
        """It plays up to `count` days side by side. `day_of` makes one from a seed."""
        self._dispatcher, self._day_of, self._count = dispatcher, day_of, count
        self._shifts: list[Shift] = []
        self._vehicles = sum(stack.group.seats.size for stack in dispatcher.stacks)
        self._width = sum(dispatcher.stacks[0].spec.blocks)
        self._forecasts = Forecasts(self._vehicles, self._width)

    @property
    def in_play(self) -> int:
        return len(self._shifts)

    def close(self) -> None:
        self._shifts.clear()

    def play(self, steps: int, new_games: int, rng: np.random.Generator) -> Round:
        """Start at most `new_games` days, and match up to `steps` batches of every day."""
        seeds = rng.integers(SEED_LIMIT, size=min(new_games, self._count - self.in_play))
        self._shifts += [Shift(self._day_of(seed), seed) for seed in seeds.tolist()]
        courses = [self._advance(shift, steps, rng) for shift in self._shifts]

        sums: Arrays = defaultdict(lambda: np.zeros(self._vehicles))
        game_steps = sum(len(course) - 1 for course in courses)
        sums["steps"] += game_steps
        for course in courses:  # one forecast a round is enough for a curve
            at = rng.integers(len(course) - 1)
            now, following = course[at : at + 2]
            for stack in self._dispatcher.stacks:
                step = now.as_step(stack.spec.rule)
                self._forecasts.score(stack, step, now.mean_fields, following.mean_fields, sums)
        ended = [shift for shift in self._shifts if shift.day.done]
        for shift in ended:
            sums["reward"] += shift.accepted
            sums["survival"] += 1
            self._shifts.remove(shift)
        lengths = [shift.day.batches for shift in ended]
        return Round(self._cut(courses), dict(sums), game_steps, lengths, self.in_play)

    def _advance(self, shift: Shift, steps: int, rng: np.random.Generator) -> list[Outcome]:
        """The day's latest outcome, or its first, and up to `steps` more."""
        day, course = shift.day, [shift.latest] if shift.latest else []
        while len(course) <= steps and not day.done:
            view = self._dispatcher.view(day)
            chosen = day.match(self._dispatcher.scores(day, view, rng, explore=True))
            course.append(shift.follow(view, chosen))
        return course

    def _cut(self, courses: list[list[Outcome]]) -> dict[int, Fragment]:
        outcomes = [outcome for course in courses for outcome in course]
        # Each is [time, 1 game, vehicles, ...]. A runner that was given no day has no time steps.
        shape = (len(outcomes), 1, self._vehicles)

        def stacked(name: str, *width: int) -> np.ndarray:
            values = [getattr(outcome, name) for outcome in outcomes]
            return np.array(values, np.float32).reshape(*shape, *width)

        acts, terminal = np.ones(shape, bool), np.zeros(shape, bool)
        acts[np.cumsum([len(course) for course in courses], dtype=int) - 1] = False
        terminal[[at for at, outcome in enumerate(outcomes) if outcome.terminal]] = True
        columns = Columns(
            acts=acts,
            action=np.zeros(shape, np.int32),
            probability=np.ones(shape, np.float32),
            reward=stacked("accepted"),
            terminal=terminal,
            mean_field=stacked("mean_fields", self._width),
        )
        states, rows = stacked("states", FEATURES), rows_by_agent(acts)
        # Once for each sort of rule, and not for each of a large fleet's many stacks.
        rules = {type(stack.spec.rule): stack.spec.rule for stack in self._dispatcher.stacks}
        seen = {sort: as_rows(states, rule) for sort, rule in rules.items()}
        return {
            at: cut(stack.group, seen[type(stack.spec.rule)], columns.present(), *rows)
            for at, stack in enumerate(self._dispatcher.stacks)
            if not stack.group.frozen
        }

    def get_state(self) -> Arrays:
        choices = [chosen for shift in self._shifts for chosen in shift.choices]
        return self._forecasts.get_state() | {
            "seeds": np.array([shift.seed for shift in self._shifts], np.int64),
            "age": np.array([len(shift.choices) for shift in self._shifts], np.int64),
            "choices": np.array(choices, np.int32).reshape(-1, self._vehicles),
        }

    def set_state(self, state: Arrays) -> None:
        self._forecasts.set_state(state)
        self._shifts = [Shift(self._day_of(seed), seed) for seed in state["seeds"].tolist()]
        choices = np.split(state["choices"].astype(np.int64), state["age"].cumsum())
        for shift, own in zip(self._shifts, choices, strict=False):
            for chosen in own:
                shift.follow(self._dispatcher.view(shift.day), chosen)
