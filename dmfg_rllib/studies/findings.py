"""What the results of one condition show."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dmfg_rllib.agents.forecast import GUESSES
from dmfg_rllib.evaluation.pairing import pairings
from dmfg_rllib.evaluation.scoring import Duel, Standing, duel_of, lead_of
from dmfg_rllib.storage import Folder
from dmfg_rllib.studies.record import Condition, Inspection, Meeting, read
from dmfg_rllib.studies.statistics import LEAST_SEEDS, Estimate, estimate, is_rate


class Comparison(NamedTuple):
    player: str
    opponent: str
    measure: str
    value: Estimate
    lead: int  # 1 if the player is ahead beyond noise, -1 if it is behind, and else 0

    @property
    def verdict(self) -> str:
        pair, seeds = f"{self.player} and {self.opponent}", self.value.seeds
        if seeds < LEAST_SEEDS:
            few = f"{seeds} seeds" if seeds > 1 else "one seed"
            return f"With {few}, even a large difference between {pair} may be within noise."
        if not self.lead:
            return f"The difference between {pair} is within noise."
        return f"{self.player} is {'ahead of' if self.lead > 0 else 'behind'} {self.opponent}."


class Findings:
    """Results that are missing are left out, and counted."""

    def __init__(self, condition: Condition, results: Folder) -> None:
        self.condition, self.arms, done = condition, list(condition.settings), set(results.names())
        self.players = [*self.arms, *condition.opponents]
        entries = [*condition.inspections, *condition.meetings]
        self.missing = sum(entry.file not in done for entry in entries)
        self.inspections: dict[str, dict[int, Inspection]] = {each: {} for each in self.players}
        for entry in condition.inspections:
            if entry.file in done:
                inspection = read(results, entry.file, Inspection)
                for guess in inspection.curves.keys() & GUESSES:
                    inspection.numbers[guess] = _late_mean(inspection.curves[guess])
                self.inspections[entry.players[0]][entry.seed] = inspection
        self.runs = [run for runs in self.inspections.values() for run in runs.values()]
        self.number_names = list(dict.fromkeys(name for run in self.runs for name in run.numbers))
        self.ranking_measure = next((n for n in condition.ranking if n in self.number_names), None)

        by_seed: dict[int, list[dict[str, Standing]]] = defaultdict(list)
        for entry in condition.meetings:
            if entry.file in done:
                lists = read(results, entry.file, Meeting).standings
                standings = (Standing(**{k: np.array(v) for k, v in one.items()}) for one in lists)
                by_seed[entry.seed].append(dict(zip(entry.players, standings, strict=True)))
        self.duels: dict[tuple[str, str], dict[int, Duel]] = defaultdict(dict)
        for seed, matches in by_seed.items():
            for pair, met in pairings(condition.contest, matches).items():
                self.duels[pair][seed] = duel_of(lead_of(condition.contest, *met), *met)
        film = condition.replay
        self.replay = results.read(film.file) if film and film.file in done else None

    def win_rate(self, player: str, opponent: str) -> Estimate | None:
        duels = self.duels.get((player, opponent))
        return estimate([duel.win_rate for duel in duels.values()], rate=True) if duels else None

    def numbers(self, arm: str, name: str) -> dict[int, float]:
        runs = self.inspections.get(arm, {}).items()
        return {seed: run.numbers[name] for seed, run in runs if name in run.numbers}

    def number(self, arm: str, name: str) -> Estimate | None:
        values = list(self.numbers(arm, name).values())
        return estimate(values, is_rate(name)) if values else None

    def comparisons(self) -> Iterator[Comparison]:
        """Each is of values paired by seed."""
        for one, other in itertools.combinations(self.players, 2):
            duels = self.duels.get((one, other), {}).values() if one in self.arms else ()
            if duels and self.condition.contest == "teams":
                value = estimate([duel.win_rate for duel in duels], rate=True)
                yield Comparison(one, other, "win_rate", value, value.side(0.5))
            elif duels:
                value = estimate([duel.reward - duel.opponent_reward for duel in duels])
                yield Comparison(one, other, "reward_difference", value, value.side(0))
            if (name := self.ranking_measure) and one in self.arms:
                mine, theirs = self.numbers(one, name), self.numbers(other, name)
                if seeds := sorted(mine.keys() & theirs.keys()):
                    value = estimate([mine[seed] - theirs[seed] for seed in seeds])
                    lead = self.condition.ranking[name] * value.side(0)
                    yield Comparison(one, other, f"{name}_difference", value, lead)


def _late_mean(curve: list[tuple[float, float]]) -> float:
    """Over the last tenth of training."""
    return float(np.mean([value for step, value in curve if step >= 0.9 * curve[-1][0]]))
