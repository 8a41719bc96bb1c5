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
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.replay_buffer import NO_ACTION, Fragment
from dmfg_rllib.agents.rollout import Round
from dmfg_rllib.envs.array_game import SEED_LIMIT, Step
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.dispatcher import Dispatcher, View
from dmfg_rllib.ridepool.observations import FEATURES, as_rows


class Outcome(NamedTuple):
    """What one batch left each vehicle with."""

    states: np.ndarray
    counts: np.ndarray
    accepted: np.ndarray
    terminal: bool

    def as_step(self, algo: str) -> Step:
        """As one game of agents who all act, which is how forecasts are scored."""
        everyone = np.ones((1, len(self.states)), bool)
        return Step(
            observations=as_rows(self.states[None], algo),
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
        self.latest = Outcome(view.states[chosen], view.counts, accepted, self.day.done)
        return self.latest


class FleetRollout:
    def __init__(self, dispatcher: Dispatcher, day_of: Callable[[int], Day], count: int) -> None:
        """It plays up to `count` days side by side. `day_of` makes one from a seed."""
        self._dispatcher, self._day_of, self._count = dispatcher, day_of, count
        self._shifts: list[Shift] = []
        self._vehicles = sum(stack.group.seats.size for stack in dispatcher.stacks)
        self._width = sum(dispatcher.stacks[0].design.blocks)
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
                step = now.as_step(stack.design.algo)
                self._forecasts.score(stack, step, now.counts, following.counts, sums)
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
        # Each is [time, vehicles, ...]. A runner that was given no day has no time steps.
        shape = (len(outcomes), self._vehicles)
        states = np.array([each.states for each in outcomes], np.float32).reshape(*shape, FEATURES)
        counts = np.array([each.counts for each in outcomes], np.uint16).reshape(
            *shape, self._width
        )
        rewards = np.array([each.accepted for each in outcomes], np.float32).reshape(shape)
        terminal = np.array([each.terminal for each in outcomes], bool)
        actions = np.zeros(len(outcomes), np.int32)
        actions[np.cumsum([len(course) for course in courses], dtype=int) - 1] = NO_ACTION

        fragments = {}
        for at, stack in enumerate(self._dispatcher.stacks):
            if stack.group.frozen:
                continue
            seats = stack.group.seats
            vehicle = np.repeat(seats.ravel(), len(outcomes))
            time = np.tile(np.arange(len(outcomes)), seats.size)
            columns = {
                "reward": rewards[time, vehicle],
                "terminal": terminal[time],
                "action": actions[time],
                "probability": np.ones(len(time), np.float32),
            }
            if stack.design.source != "none":
                columns["counts"] = counts[time, vehicle]
            sizes = np.full(len(seats), len(time) // len(seats))
            seen = as_rows(states[time, vehicle], stack.design.algo)
            fragments[at] = Fragment(sizes, seen, columns)
        return fragments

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
