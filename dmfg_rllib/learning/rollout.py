"""Self-play for training: a round of steps in many games, cut into each stack's fragment."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from dmfg_rllib.games.batch import SEED_LIMIT, Games, Step
from dmfg_rllib.learning.design import Arrays
from dmfg_rllib.learning.forecast import Forecasts
from dmfg_rllib.learning.population import Population, gather
from dmfg_rllib.learning.replay import NO_ACTION, Fragment
from dmfg_rllib.sparse import Rows


@dataclass(frozen=True, slots=True)
class Round:
    fragments: dict[int, Fragment]  # by stack; frozen stacks have none
    sums: Arrays  # [agents] each: steps, surprisal, forecast errors, and the results of games
    game_steps: int
    game_lengths: list[int]  # of the games that ended
    in_play: int  # games that have not

    def packed(self) -> "Round":
        return replace(self, fragments={at: each.packed() for at, each in self.fragments.items()})


class Rollout:
    def __init__(self, games: Games, population: Population) -> None:
        self.games, self.population = games, population
        self._forecasts = Forecasts(len(games.spec.agents), population.neighbourhood.layout.width)
        self._arrive(games.begin())

    @property
    def in_play(self) -> int:
        return int(self.games.running.sum())

    def close(self) -> None:
        self.games.close()

    def _arrive(self, step: Step) -> None:
        self._step, self._counts = step, self.population.neighbourhood.count(step)

    def play(self, steps: int, new_games: int, rng: np.random.Generator) -> Round:
        """Step every game `steps` times, and start at most `new_games` in idle places."""
        games, agents = self.games, len(self.games.spec.agents)
        sums: Arrays = defaultdict(lambda: np.zeros(agents))
        lengths: list[int] = []
        course, counts, choices = [self._step], [self._counts], []
        idle = games.count - self.in_play
        for _ in range(steps):
            step = self._step
            choices.append(
                self.population.choose(step, self._counts, step.acting, rng, explore=True)
            )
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
        at = rng.integers(steps)
        for stack in self.population.stacks:
            self._forecasts.score(stack, course[at], counts[at], counts[at + 1], sums)
        acting = np.stack([step.acting for step in course[:-1]])
        actions, probabilities = (np.stack(each) for each in zip(*choices, strict=True))
        sums["steps"] += acting.sum(axis=(0, 1))
        sums["surprisal"] -= np.log(np.where(acting, probabilities, 1)).sum(axis=(0, 1))
        fragments = self._cut(
            course, np.stack(counts), np.where(acting, actions, NO_ACTION), probabilities
        )
        return Round(fragments, dict(sums), int(acting.any(axis=2).sum()), lengths, self.in_play)

    def _cut(
        self, course: list[Step], counts: np.ndarray, actions: np.ndarray, probabilities: np.ndarray
    ) -> dict[int, Fragment]:
        """From T + 1 steps and T choices, each [games, agents], to the rows that matter."""
        kept = np.zeros((len(course), *actions.shape[1:]), bool)
        kept[:-1] = actions != NO_ACTION
        kept[1:] |= actions != NO_ACTION
        after_last = ((0, 1), (0, 0), (0, 0))
        columns = {
            "reward": np.stack([step.rewards for step in course]),
            "terminal": np.stack([step.terminated for step in course]),
            "action": np.pad(actions, after_last, constant_values=NO_ACTION),
            "probability": np.pad(probabilities, after_last),
        }
        masks = [step.forbidden for step in course if step.forbidden is not None]
        forbidden = np.stack(masks) if masks else None
        observations = Rows.stack([step.observations for step in course])
        # [agents, games, time]: the order of a fragment's rows.
        numbers, kept = np.arange(kept.size).reshape(kept.shape).T, kept.T

        fragments = {}
        for at, stack in enumerate(self.population.stacks):
            if stack.group.frozen:
                continue
            wanted, design = kept[stack.group.seats], stack.design
            rows = numbers[stack.group.seats][wanted]
            own = {name: column.take(rows) for name, column in columns.items()}
            if design.source != "none":
                own["counts"] = gather(counts, rows)
            if forbidden is not None:
                own["forbidden"] = gather(forbidden, rows)[:, : design.kind.actions]
            fragments[at] = Fragment(wanted.sum(axis=(1, 2, 3)), observations.take(rows), own)
        return fragments

    def get_state(self) -> Arrays:
        return self.games.get_state() | self._forecasts.get_state()

    def set_state(self, state: Arrays) -> None:
        self._arrive(self.games.set_state(state))
        self._forecasts.set_state(state)
