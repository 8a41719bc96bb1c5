"""A checkpoint: one JSON manifest and safetensors parts, keyed by policy.

The manifest is written last, so a folder without one is a save that did not finish. Nothing in a
checkpoint is executed. docs/runs.md describes the format.
"""

import json
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field, ValidationError

from dmfg_rllib import __version__
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.games.spec import GameSpec
from dmfg_rllib.learning.design import Arrays
from dmfg_rllib.learning.plan import PolicyPlan, plan_policies, policy_by_agent
from dmfg_rllib.runs.settings import Settings
from dmfg_rllib.runs.storage import Folder

FORMAT = 1
MANIFEST = "checkpoint.json"
CHECKPOINTS = "checkpoints"


class Progress(BaseModel):
    iterations: int = 0
    rounds: int = 0
    games: int = 0
    game_steps: int = 0
    agent_steps: int = 0
    samples_trained: int = 0
    train_seconds: float = 0.0

    def share_of(self, settings: Settings) -> float:
        """How far the run has come towards its nearest limit."""
        return max(
            self.games / (settings.games or math.inf),
            self.agent_steps / (settings.agent_steps or math.inf),
            self.train_seconds / (60 * (settings.minutes or math.inf)),
        )

    def completes(self, settings: Settings) -> bool:
        return self.share_of(settings) >= 1 or settings.algo == "co"  # it has nothing to learn


class Part(BaseModel):
    file: Annotated[str, Field(pattern=r"^[\w-]+\.safetensors$")]
    holds: str  # "weights", "training" or "rollout"
    owners: list[str]
    crc32: int


class Manifest(BaseModel):
    format: int = FORMAT
    written_by: str = __version__
    progress: Progress
    settings: Settings
    spec: GameSpec
    parts: list[Part]


def write_part(folder: Folder, holds: str, label: object, states: Mapping[str, Arrays]) -> Part:
    tensors = {
        f"{owner}/{name}": np.asarray(array, order="C")
        for owner, state in states.items()
        for name, array in state.items()
    }
    if holds == "weights":
        for name, array in tensors.items():
            if not np.isfinite(array).all():
                raise TrainingError(
                    f"The weights {name} became NaN or infinite, and were not saved."
                )
    data = safetensors.numpy.save(tensors)
    crc32 = zlib.crc32(data)
    # Named by content, so that saving over an older checkpoint leaves that whole until the end.
    file = f"{holds}-{label}-{crc32:08x}.safetensors"
    folder.write(file, data)
    return Part(file=file, holds=holds, owners=list(states), crc32=crc32)


def commit(folder: Folder, manifest: Manifest) -> None:
    replaced = Checkpoint(folder).manifest.parts if MANIFEST in folder.names() else []
    folder.write(MANIFEST, manifest.model_dump_json(indent=1, fallback=repr).encode())
    for file in {part.file for part in replaced} - {part.file for part in manifest.parts}:
        folder.delete(file)


def numbered(run: Folder) -> dict[int, Folder]:
    """A run's checkpoint folders, finished or not, oldest first."""
    numbers = sorted((int(name), name) for name in (run / CHECKPOINTS).names() if name.isdecimal())
    return {number: run / CHECKPOINTS / name for number, name in numbers}


def _damaged(folder: Folder, reason: object) -> InputError:
    return InputError(
        f"The checkpoint {folder} is damaged: {reason}. If the run has an older one, "
        "name that folder in place of the run, or move the damaged one away."
    )


class Checkpoint:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        try:
            data = json.loads(folder.read(MANIFEST))
            if data["format"] <= FORMAT:
                self.manifest = Manifest.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise _damaged(folder, f"{where} in {MANIFEST}: {first['msg']}") from None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise _damaged(folder, f"{MANIFEST} cannot be read ({error})") from None
        if data["format"] > FORMAT:
            raise InputError(
                f"{folder} has the checkpoint format {data['format']}, and this release reads up "
                f"to {FORMAT}. Upgrade dmfg-rllib."
            )
        self.settings, self.spec = self.manifest.settings, self.manifest.spec
        game = self.settings.game.as_stored(self.spec)
        self.settings = self.manifest.settings = self.settings.model_copy(update={"game": game})

    @staticmethod
    def find(run: Folder) -> "Checkpoint | None":
        """A run's newest checkpoint, or the checkpoint folder itself."""
        for folder in (run, *reversed(numbered(run).values())):
            if MANIFEST in folder.names():
                return Checkpoint(folder)
        return None

    @staticmethod
    def open(location: str | os.PathLike[str] | Folder) -> "Checkpoint":
        run = Folder.at(location)
        try:
            if checkpoint := Checkpoint.find(run):
                return checkpoint
            reason = "it holds no finished checkpoint" if run.names() else "it is missing or empty"
        except OSError as error:
            reason = error.strerror or str(error)
        raise InputError(f"There is no run at {location}: {reason}.")

    @cached_property
    def policies(self) -> dict[str, PolicyPlan]:
        settings = self.settings
        return plan_policies(self.spec, settings.algo, settings.learning, settings.agents)

    def policy_of(self, agent: object) -> str:
        name = self.spec.agents[self.spec.seat(agent)]
        return self._policy_by_agent[name]

    @cached_property
    def _policy_by_agent(self) -> dict[str, str]:
        return policy_by_agent(self.policies)

    def states(self, holds: str) -> Mapping[str, Arrays]:
        states = _SavedStates(self.folder, [p for p in self.manifest.parts if p.holds == holds])
        if holds == "weights" and (missing := self.policies.keys() - states.keys()):
            raise _damaged(self.folder, f"it has no weights for '{min(missing)}'")
        return states

    def require_trust(self, names: set[str], how: str) -> None:
        if names:
            raise InputError(
                f"The run at {self.folder} names the code {', '.join(sorted(names))}, and "
                f"importing code runs it. If you trust the run, {how}."
            )


class _SavedStates(Mapping[str, Arrays]):
    """Arrays by owner. A part is read when it is needed, and only the last one stays in memory."""

    def __init__(self, folder: Folder, parts: list[Part]) -> None:
        self._folder = folder
        self._parts = {owner: part for part in parts for owner in part.owners}
        self._loaded: dict[str, Arrays] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __contains__(self, owner: object) -> bool:
        return owner in self._parts

    def __getitem__(self, owner: str) -> Arrays:
        if owner not in self._loaded:
            part = self._parts[owner]
            try:
                data = self._folder.read(part.file)
            except OSError as error:
                raise _damaged(self._folder, f"{part.file} cannot be read ({error})") from None
            if zlib.crc32(data) != part.crc32:
                raise _damaged(self._folder, f"{part.file} does not match its checksum")
            self._loaded = {each: {} for each in part.owners}
            for key, array in safetensors.numpy.load(data).items():
                each, _, name = key.rpartition("/")
                self._loaded.setdefault(each, {})[name] = array
        return self._loaded[owner]
