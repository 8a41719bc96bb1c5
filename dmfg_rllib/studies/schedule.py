"""From a study to its work: the runs to train, and the results to get from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from dmfg_rllib.config.settings import LIMITS, Settings
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.errors import InputError
from dmfg_rllib.evaluation.film import can_film
from dmfg_rllib.evaluation.pairing import lineups
from dmfg_rllib.runs.checkpoint import CHECKPOINTS, Checkpoint
from dmfg_rllib.runs.lock import LOCK
from dmfg_rllib.runs.request import fixed_difference, fixed_settings
from dmfg_rllib.storage import Folder
from dmfg_rllib.studies import measuring
from dmfg_rllib.studies.definition import MOST_RUNS_AND_MATCHES, Arm, Study
from dmfg_rllib.studies.measuring import Participant
from dmfg_rllib.studies.record import Condition, Entry, Index
from dmfg_rllib.studies.sources import Origin, digest_of


@dataclass(frozen=True)
class Training:
    arm: Arm
    seed: int
    folder: Folder
    origin: Origin

    @property
    def label(self) -> str:
        return f"{self.arm.label}, seed {self.seed}"

    @property
    def settings(self) -> Settings:
        return self.arm.seeded(self.seed)

    def is_finished(self) -> bool:
        """It refuses a folder that holds another run than the one that is asked for."""
        advice = "Choose another --out, or remove that run."
        if (saved := Checkpoint.find(self.folder)) is None:
            if set(self.folder.names()) - {LOCK, CHECKPOINTS}:
                raise InputError(f"{self.folder} has lost its checkpoints. {advice}")
            return False
        if difference := fixed_difference(saved.settings, self.settings):
            raise InputError(f"{self.folder} cannot be used with {difference}. {advice}")
        finished = saved.manifest.progress.completes(self.settings)
        if finished and _limits(saved.settings) != _limits(self.settings):
            raise InputError(f"{self.folder} has already trained past the new limit. {advice}")
        return finished


class _Entrant(NamedTuple):
    player: Participant
    origin: Origin
    identity: str  # all that its play depends on, but for the seed


@dataclass(frozen=True)
class Measurement:
    file: str
    entrants: Sequence[_Entrant]
    work: Callable[..., bytes]
    game: GameSettings
    arguments: tuple[int, ...]

    @property
    def runs(self) -> list[str]:
        """The folders that it needs."""
        return [str(each.player.run) for each in self.entrants if each.player.run]

    def make(self, results: Folder) -> None:
        torch.set_num_threads(1)  # the products are too small to divide
        for each in self.entrants:
            each.origin.require_current()
        players = [each.player for each in self.entrants]
        results.write(self.file, self.work(self.game, players, *self.arguments))


class Schedule:
    def __init__(self, study: Study, locate: Callable[[Arm, int], Folder]) -> None:
        _require_size(study)
        self._study, self._locate, design = study, locate, study.design
        self.trainings: dict[str, Training] = {}
        self.measurements: dict[str, Measurement] = {}
        seeds = [*design.seeds, *study.kept_seeds]
        self.index = Index(title=study.title, seeds=seeds, games=design.games, conditions=[])
        for name, arms in study.conditions.items():
            self._add_condition(name, arms)

    def _add_condition(self, name: str, arms: list[Arm]) -> None:
        game = arms[0].settings.game.for_matches(min(arm.settings.games_at_once for arm in arms))
        sources = self._study.opponent_sources.get(name, {})
        condition = Condition(
            name=name,
            varied=self._study.varied[name],
            game=game.label,
            contest=game.spec.contest,
            ranking=game.ranking,
            settings={arm.name: arm.settings.as_data() for arm in arms},
            opponents=self._study.design.opponents_in(game),
            stated={arm.name: arm.stated for arm in arms},
            sources={arm.name: arm.sources for arm in arms} | sources,
        )
        self.index.conditions.append(condition)
        played, opponents = game.model_dump(mode="json"), []
        for opponent in condition.opponents:
            origin = Origin(sources.get(opponent, {}), arms[0].settings, opponent)
            identity = digest_of([played, opponent, origin.digests, arms[0].sources])
            opponents.append(_Entrant(Participant(opponent, None), origin, identity))
        entrants = []
        for arm in arms:
            fixed, limits = fixed_settings(arm.seeded(0)), _limits(arm.settings)
            identity = digest_of([played, arm.name, arm.sources, fixed, limits])
            entrants.append((arm, Origin(arm.sources, arm.settings), identity))
        for seed in self.index.seeds:
            runs = []
            for arm, origin, identity in entrants:
                folder = self._locate(arm, seed)
                self.trainings[str(folder)] = Training(arm, seed, folder, origin)
                runs.append(_Entrant(Participant(arm.name, folder), origin, identity))
            self._add_execution(condition, game, runs, opponents, seed)

    def _add_execution(
        self,
        condition: Condition,
        game: GameSettings,
        runs: list[_Entrant],
        opponents: list[_Entrant],
        seed: int,
    ) -> None:
        def add(work: Callable, suffix: str, entrants: Sequence[_Entrant], *more: int) -> Entry:
            """A result is named for all that it depends on, so one that exists is current."""
            digest = digest_of([[each.identity for each in entrants], seed, more])
            file = f"{work.__name__}-{digest}{suffix}"
            self.measurements[file] = Measurement(file, entrants, work, game, (seed, *more))
            return Entry(seed=seed, players=[each.player.name for each in entrants], file=file)

        # Where players do not meet, an opponent is a run, and is measured as the arms are.
        alone = [*runs, *opponents] if condition.contest == "none" else runs
        condition.inspections.extend(add(measuring.inspect, ".json", [each]) for each in alone)
        # Runs meet only runs of their own seed, so seeds stay independent.
        matches, games = list(lineups(condition.contest, runs, opponents)), self.index.games
        condition.meetings.extend(add(measuring.meet, ".json", each, games) for each in matches)
        if condition.replay is None and can_film(game):
            condition.replay = add(measuring.film, ".gif", matches[0] if matches else runs[:1])


def _require_size(study: Study) -> None:
    count = 0
    for arms in study.conditions.values():
        game, names = arms[0].settings.game, [arm.name for arm in arms]
        matches = lineups(game.spec.contest, names, study.design.opponents_in(game))
        count += (len(arms) + sum(1 for _ in matches)) * len(study.design.seeds)
    if count > MOST_RUNS_AND_MATCHES:
        raise InputError(
            f"The study has {count:,} runs and matches; the limit is {MOST_RUNS_AND_MATCHES:,}."
        )


def _limits(settings: Settings) -> list[float | None]:
    return [getattr(settings, limit) for limit in LIMITS]
