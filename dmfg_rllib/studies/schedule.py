"""From a study to its work: the runs to train, and the results to get from them."""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch

from dmfg_rllib.analysis.replay import can_film
from dmfg_rllib.errors import InputError
from dmfg_rllib.games.settings import GameSettings
from dmfg_rllib.games.spec import Contest
from dmfg_rllib.runs.checkpoint import CHECKPOINTS, Checkpoint
from dmfg_rllib.runs.lock import LOCK
from dmfg_rllib.runs.request import fixed_difference, fixed_settings
from dmfg_rllib.runs.settings import LIMITS, Settings
from dmfg_rllib.runs.storage import Folder
from dmfg_rllib.studies import measuring
from dmfg_rllib.studies.measuring import Player
from dmfg_rllib.studies.plan import Arm, Study
from dmfg_rllib.studies.record import Condition, Entry, Index


@dataclass(frozen=True)
class Training:
    label: str
    settings: Settings
    folder: Folder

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


@dataclass(frozen=True)
class Measurement:
    file: str
    runs: list[str]  # the folders that it needs
    contents: Callable[[], bytes]

    def make(self, results: Folder) -> None:
        torch.set_num_threads(1)  # the products are too small to divide
        results.write(self.file, self.contents())


class Schedule:
    def __init__(self, study: Study, locate: Callable[[Arm, int], Folder]) -> None:
        self._design = design = study.design
        self.trainings: dict[str, Training] = {}
        self.measurements: dict[str, Measurement] = {}
        self.index = Index(title=study.title, seeds=design.seeds, games=design.games, conditions=[])
        for name, arms in study.conditions.items():
            game = arms[0].settings.game.for_matches(
                min(arm.settings.games_at_once for arm in arms)
            )
            condition = Condition(
                name=name,
                varied=study.varied[name],
                game=game.label,
                contest=game.spec.contest,
                settings={arm.name: arm.settings.as_data() for arm in arms},
                opponents=design.opponents_in(game),
            )
            self.index.conditions.append(condition)
            for seed in design.seeds:
                runs = []
                for arm in arms:
                    folder = locate(arm, seed)
                    label = ", ".join(filter(None, (arm.name, name, f"seed {seed}")))
                    self.trainings[str(folder)] = Training(label, arm.seeded(seed), folder)
                    runs.append(Player(arm.name, folder))
                self._add_execution(condition, game, runs, seed)

    def _add_execution(
        self, condition: Condition, game: GameSettings, runs: list[Player], seed: int
    ) -> None:
        add = partial(self._add, game, seed)
        condition.inspections += [add(measuring.inspect, ".json", [run]) for run in runs]
        opponents = [Player(name, None) for name in condition.opponents]
        tables = list(_tables(condition.contest, runs, opponents))
        games = self._design.games
        condition.meetings += [add(measuring.meet, ".json", table, games) for table in tables]
        if condition.replay is None and can_film(game):
            condition.replay = add(measuring.film, ".gif", tables[0] if tables else runs[:1])

    def _add(
        self,
        game: GameSettings,
        seed: int,
        work: Callable[..., bytes],
        suffix: str,
        players: list[Player],
        *more: int,
    ) -> Entry:
        """A result is named for all that it depends on, so one that exists is current."""
        runs = [str(player.run) for player in players if player.run]
        settings = [self.trainings[run].settings for run in runs]
        names = [player.name for player in players]
        inputs: list = [game.model_dump(mode="json"), seed, names, more]
        inputs += [(fixed_settings(each), _limits(each)) for each in settings]
        digest = hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode())
        file = f"{work.__name__}-{digest.hexdigest()[:20]}{suffix}"
        self.measurements[file] = Measurement(file, runs, partial(work, game, players, seed, *more))
        return Entry(seed=seed, players=names, file=file)


def _limits(settings: Settings) -> list[float | None]:
    return [getattr(settings, limit) for limit in LIMITS]


def _tables(
    contest: Contest, runs: list[Player], opponents: list[Player]
) -> Iterator[list[Player]]:
    """Who plays together. Runs meet only runs of their own seed, so seeds stay independent."""
    if contest == "teams":
        yield from map(list, itertools.combinations(runs, 2))
    elif contest == "seats" and len(runs) > 1:
        yield runs
    if contest == "score":
        yield from ([player] for player in (*runs, *opponents))
    elif contest != "none":
        yield from map(list, itertools.product(runs, opponents))
