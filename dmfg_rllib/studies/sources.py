"""What a result depends on besides its settings: the user's code, data files and other runs."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dmfg_rllib.config.settings import Settings
from dmfg_rllib.envs.recorded import Recorded
from dmfg_rllib.errors import InputError
from dmfg_rllib.evaluation.players import find_contender
from dmfg_rllib.importing import import_callable
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.lineage import lenders
from dmfg_rllib.runs.request import fixed_settings
from dmfg_rllib.studies.imports import code_behind

# By what it is, in words. A run that cannot be opened has None.
Digests = dict[str, str | None]


def digest_of(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:20]


def changes(before: Digests, now: Digests) -> str:
    """In words, or empty. A run that is gone has not changed: its weights were already taken."""
    names = sorted(
        name for name in before | now if now.get(name, "") not in (None, before.get(name))
    )
    return ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")


class Sources:
    """Each module, file and run is read once."""

    def __init__(self) -> None:
        self._module, self._file, self._weights = cache(code_behind), cache(_file), cache(_weights)

    def of_arm(self, settings: Settings) -> Digests:
        found = self._code(settings.named_code())
        found |= {f"the run {run}": self._weights(run) for run in lenders(settings)}
        for game in (settings.game, settings.practice_game()):
            if isinstance(game, Recorded):
                found |= {f"the file {file}": self._file(file) for file in game.data_files()}
        return found

    def of_opponent(self, name: str, settings: Settings) -> Digests:
        if find_contender(name, settings.game).trained_on:
            played = fixed_settings(Checkpoint.open(name).settings)
            return {f"the run {name}": digest_of([self._weights(name), played])}
        return self._code([name] if ":" in name else [])

    def _code(self, names: Iterable[str]) -> Digests:
        found: Digests = {}
        for name in sorted(names):
            import_callable(name)  # it may add to the paths in which its imports are found
            found |= self._module(name.partition(":")[0])
        return found


def _file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:20]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _weights(run: str) -> str | None:
    digest = hashlib.sha256()
    try:
        states = Checkpoint.open(run).states("weights")
        for policy in states:
            for name, array in sorted(states[policy].items()):
                digest.update(f"{policy}/{name}".encode() + array.tobytes())
    except InputError:
        return None
    return digest.hexdigest()[:20]


@dataclass(frozen=True)
class Origin:
    """The sources of an arm, or of an `opponent` in its game, as the study found them."""

    digests: Digests
    settings: Settings
    opponent: str | None = None

    def require_current(self) -> None:
        """A task may start hours after its study did, and reads the sources only then."""
        if not self.digests:
            return
        if self.opponent:
            now = Sources().of_opponent(self.opponent, self.settings)
        else:
            now = Sources().of_arm(self.settings)
        if changed := changes(self.digests, now):
            raise InputError(f"Since the study started, there was a change in {changed}.")
