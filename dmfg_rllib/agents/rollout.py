"""Self-play for training: a round of steps in many games, cut into each stack's fragment."""

from collections import defaultdict, deque
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from dmfg_rllib.agents.crowding import crowding_sums
from dmfg_rllib.agents.forecast import Forecasts
from dmfg_rllib.agents.ledger import MOST_ROWS, Ledger
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.population import Population, gather
from dmfg_rllib.agents.replay_buffer import NO_ACTION, Fragment
from dmfg_rllib.agents.reward_units import return_lengths
from dmfg_rllib.agents.stack import Stack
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
        self._arrive(step)
        self._ahead.clear()
        self._ledger = None
        if step.truncated is not None:
            gammas = np.zeros(len(self.games.spec.agents))
            for stack in self.population.stacks:
                gammas[stack.group.seats] = stack.design.learning.gamma
            self._ledger = Ledger(self.games.count, gammas)

    @property
    def in_play(self) -> int:
        return int(self.games.running.sum())

    def close(self) -> None:
        self.games.close()

    def _arrive(self, step: Step) -> None:
        self._step, self._counts = step, self.population.neighbourhood.count(step)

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
        course, counts, choices = [self._step], [self._counts], []
        idle, running = games.count - self.in_play, []
        for _ in range(steps):
            step = self._step
            choices.append(
                self.population.choose(step, self._counts, step.acting, rng, explore=True)
            )
            running.append(games.running)
            starting = min(new_games, idle)
            new_games, idle = new_games - starting, idle - starting
            seeds = rng.integers(SEED_LIMIT, size=starting) if starting else ()
            self._arrive(games.step(choices[-1][0], seeds))
            course.append(self._step)
            counts.append(self._counts)
            if (ended := self._step.ended).any():
                idle += int(ended.sum())
                sums["reward"] += games.returns[ended].sum(axis=0)
                sums["survival"] += games.survivors[ended].sum(axis=0)
                lengths += games.age[ended].tolist()

        # One step a round is enough for a curve, and costs little.
        at = int(rng.integers(steps))
        for stack in self.population.stacks:
            self._forecasts.score(stack, course[at], counts[at], counts[at + 1], sums)
        acting = np.stack([step.acting for step in course[:-1]])
        actions, probabilities = (np.stack(each) for each in zip(*choices, strict=True))
        sums["steps"] += acting.sum(axis=(0, 1))
        sums["surprisal"] -= np.log(np.where(acting, probabilities, 1)).sum(axis=(0, 1))
        actions, seen = np.where(acting, actions, NO_ACTION), np.stack(counts)
        fragments = self._cut(course, seen, actions, probabilities)
        of_returns = cache(lambda: return_lengths(course[1:], np.stack(running), lengths))
        for at, fragment in fragments.items():
            if (group := self.population.stacks[at].group).design.learning.crowd_damping:
                crowding = crowding_sums(group, actions, course[1:], seen[1:])
                fragment = replace(fragment, crowding=crowding)
            if group.design.learning.reward_scale is None:
                fragment = replace(fragment, return_lengths=of_returns()[group.seats])
            fragments[at] = fragment
        return Round(fragments, dict(sums), int(np.sum(running)), lengths, self.in_play)

    def _cut(
        self, course: list[Step], counts: np.ndarray, actions: np.ndarray, probabilities: np.ndarray
    ) -> dict[int, Fragment]:
        """From T + 1 steps and T choices, each [games, agents], to the rows that matter."""
        after_last = ((0, 1), (0, 0), (0, 0))
        columns = {
            "reward": np.stack([step.rewards for step in course]),
            "terminal": np.stack([step.terminated for step in course]),
            "action": np.pad(actions, after_last, constant_values=NO_ACTION),
            "probability": np.pad(probabilities, after_last),
            "counts": counts,
        }
        if masks := [step.forbidden for step in course if step.forbidden is not None]:
            columns["forbidden"] = np.stack(masks)
        observations = Rows.stack([step.observations for step in course])
        if self._ledger:
            settled = self._ledger.settle(course, observations, columns)
            observations, columns, sizes = settled.observations, settled.columns, settled.sizes
            numbers = np.arange(sizes.sum())
        else:
            kept = np.zeros(columns["action"].shape, bool)
            kept[:-1] = actions != NO_ACTION
            kept[1:] |= actions != NO_ACTION
            # [agents, games, time]: the order of a fragment's rows.
            numbers, sizes = (
                np.arange(kept.size).reshape(kept.shape).T[kept.T],
                kept.sum(axis=(0, 1)),
            )

        fragments = {}
        for at, stack in enumerate(self.population.stacks):
            if not stack.group.frozen:
                seats = stack.group.seats
                rows = numbers[_spans(sizes, seats.ravel())]
                own = _columns_for(stack, columns, rows)
                fragments[at] = Fragment(sizes[seats].sum(axis=1), observations.take(rows), own)
        return fragments

    def get_state(self) -> Arrays:
        return self.games.get_state() | self._forecasts.get_state()

    def set_state(self, state: Arrays) -> None:
        self._restart(self.games.set_state(state))
        self._forecasts.set_state(state)


def _spans(sizes: np.ndarray, seats: np.ndarray) -> np.ndarray | slice:
    """Among rows that go agent by agent, with `sizes` for each, those of `seats`."""
    stops, lengths = sizes.cumsum()[seats], sizes[seats]
    if (np.diff(seats) == 1).all():
        return np.s_[stops[0] - lengths[0] : stops[-1]]
    return np.repeat(stops - lengths.cumsum(), lengths) + np.arange(lengths.sum())


def _columns_for(stack: Stack, columns: Arrays, rows: np.ndarray) -> Arrays:
    """Those rows, of the columns that the stack learns from."""
    design, own = stack.design, {}
    for name, column in columns.items():
        if name == "forbidden":
            own[name] = gather(column, rows)[:, : design.kind.actions]
        elif name not in ("counts", "answer"):
            own[name] = column.take(rows)
        elif design.source != "none":
            own[name] = gather(column, rows)
    return own
