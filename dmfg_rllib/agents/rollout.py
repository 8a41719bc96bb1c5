"""Self-play for training: a round of steps in many games, cut into each stack's fragment."""

from collections import defaultdict, deque
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from dmfg_rllib.agents.crowding import crowding_sums
from dmfg_rllib.agents.forecast import Forecasts
from dmfg_rllib.agents.fragment import Columns, Fragment, cut, rows_by_agent
from dmfg_rllib.agents.ledger import MOST_ROWS, Ledger
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.reward_units import return_lengths
from dmfg_rllib.envs.array_game import SEED_LIMIT, ArrayGame, Step
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.kernels.sparse import Rows


@dataclass(frozen=True, slots=True)
class Round:
    fragments: dict[int, Fragment]  # by stack; frozen stacks have none
    sums: Arrays  # [agents] each: steps, surprisal, forecast errors, and the results of games
    game_steps: int
    game_lengths: list[int]  # of the games that ended
    in_play: int  # games that have not

    def packed(self) -> "Round":
        return replace(self, fragments={at: each.packed() for at, each in self.fragments.items()})


def most_rows(game: GameSettings, steps: int) -> int:
    """The rows that a round of so many steps can give one agent from one game."""
    return (steps + 1) * (MOST_ROWS if game.agents_wait else 1)


class Rollout:
    def __init__(self, games: ArrayGame, population: Population) -> None:
        self.games, self.population = games, population
        self._forecasts = Forecasts(len(games.spec.agents), population.neighbourhood.layout.width)
        self._ahead: deque[Round] = deque()
        self._restart(games.begin())

    def _restart(self, step: Step) -> None:
        self._step = step
        # [time, games, agents, width]. Every round reuses it, and starts from its last entry.
        self._mean_fields = self.population.neighbourhood.observe(step)[None]
        self._ahead.clear()
        self._ledger = None
        if step.truncated is not None:
            gammas = np.zeros(len(self.games.spec.agents))
            for stack in self.population.stacks:
                gammas[stack.group.seats] = stack.spec.learning.gamma
            self._ledger = Ledger(self.games.count, gammas)

    @property
    def in_play(self) -> int:
        return int(self.games.running.sum())

    def close(self) -> None:
        self.games.close()

    def play(self, steps: int, new_games: int, rng: np.random.Generator) -> Round:
        """Step every game `steps` times, and start at most `new_games` in idle places."""
        return self._ahead.popleft() if self._ahead else self._play(steps, new_games, rng)

    def make_way(self, steps: int, rng: np.random.Generator) -> None:
        """Finish and close the games. The rounds that this takes are the next that `play` gives."""
        while self.in_play:
            self._ahead.append(self._play(steps, 0, rng))
            self.games.require_end()
        self.close()

    def _play(self, steps: int, new_games: int, rng: np.random.Generator) -> Round:
        games, agents = self.games, len(self.games.spec.agents)
        sums: Arrays = defaultdict(lambda: np.zeros(agents))
        lengths: list[int] = []
        if len(self._mean_fields) != steps + 1:
            self._mean_fields = self._mean_fields[-1:].repeat(steps + 1, axis=0)
        course, mean_fields, choices = [self._step], self._mean_fields, []
        mean_fields[0] = mean_fields[-1]
        idle, running = games.count - self.in_play, []
        for time in range(steps):
            step = self._step
            choices.append(
                self.population.choose(step, mean_fields[time], step.acting, rng, explore=True)
            )
            running.append(games.running)
            starting = min(new_games, idle)
            new_games, idle = new_games - starting, idle - starting
            seeds = rng.integers(SEED_LIMIT, size=starting) if starting else ()
            self._step = games.step(choices[-1][0], seeds)
            course.append(self._step)
            self.population.neighbourhood.observe(self._step, mean_fields[time + 1])
            if (ended := self._step.ended).any():
                idle += int(ended.sum())
                sums["reward"] += games.returns[ended].sum(axis=0)
                sums["survival"] += games.survivors[ended].sum(axis=0)
                lengths += games.age[ended].tolist()

        # One step a round is enough for a curve, and costs little.
        at = int(rng.integers(steps))
        for stack in self.population.stacks:
            self._forecasts.score(stack, course[at], mean_fields[at], mean_fields[at + 1], sums)
        columns = _as_columns(course, mean_fields, choices)
        sums["steps"] += columns.acts.sum(axis=(0, 1))
        sums["surprisal"] -= np.log(np.where(columns.acts, columns.probability, 1)).sum(axis=(0, 1))
        fragments = self._cut(course, columns, np.stack(running), lengths)
        return Round(fragments, dict(sums), int(np.sum(running)), lengths, self.in_play)

    def _cut(
        self, course: list[Step], columns: Columns, running: np.ndarray, lengths: list[int]
    ) -> dict[int, Fragment]:
        observations, table = Rows.stack([step.observations for step in course]), columns.present()
        if self._ledger:
            settled = self._ledger.settle(course, observations, table)
            observations, table, sizes = settled.observations, settled.columns, settled.sizes
            numbers = np.arange(sizes.sum())
        else:
            numbers, sizes = rows_by_agent(columns.acts)

        fragments, of_returns = {}, cache(lambda: return_lengths(course[1:], running, lengths))
        for at, group in enumerate(stack.group for stack in self.population.stacks):
            if not group.frozen:
                fragment, settings = (
                    cut(group, observations, table, numbers, sizes),
                    group.spec.learning,
                )
                if settings.crowd_damping:
                    fragment = replace(fragment, crowding=crowding_sums(group, columns, course[1:]))
                if settings.reward_scale is None:
                    fragment = replace(fragment, return_lengths=of_returns()[group.seats])
                fragments[at] = fragment
        return fragments

    def get_state(self) -> Arrays:
        return self.games.get_state() | self._forecasts.get_state()

    def set_state(self, state: Arrays) -> None:
        self._restart(self.games.set_state(state))
        self._forecasts.set_state(state)


def _as_columns(course: list[Step], mean_fields: np.ndarray, choices: list[tuple]) -> Columns:
    """From T + 1 steps and the T choices between them, each [games, agents]."""
    acts = np.stack([step.acting for step in course])
    acts[-1] = False
    # The last row has no choice of its own, and repeats the one before.
    action, probability = map(np.stack, zip(*choices, choices[-1], strict=True))
    masks = [step.forbidden for step in course if step.forbidden is not None]
    return Columns(
        acts=acts,
        action=action,
        probability=probability,
        reward=np.stack([step.rewards for step in course]),
        terminal=np.stack([step.terminated for step in course]),
        mean_field=mean_fields,
        forbidden=np.stack(masks) if masks else None,
    )
