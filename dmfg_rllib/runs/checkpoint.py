"""A checkpoint: one JSON manifest and safetensors parts, and which of a run's to read.

The manifest is written last and deleted first, so a folder without one is no checkpoint. Nothing
in a checkpoint is executed. docs/runs.md describes the format.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property

from dmfg_rllib.agents.assignment import PolicySettings, assign_policies, policy_by_agent
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.algorithms.catalogue import learns
from dmfg_rllib.config.settings import LIMITS
from dmfg_rllib.errors import InputError
from dmfg_rllib.mean_field.neighbourhood import Layout
from dmfg_rllib.notices import notify
from dmfg_rllib.runs.format_1 import upgrade_training_state
from dmfg_rllib.runs.manifest import MANIFEST, Manifest, decode, encode
from dmfg_rllib.runs.parts import (
    PART_FILE,
    DamagedError,
    SavedStates,
    UnreadableError,
    damaged,
    require_present,
    unreadable,
)
from dmfg_rllib.storage import Folder

CHECKPOINTS = "checkpoints"

# How often a reader starts again because the run has replaced what it was reading.
_MOST_LOOKS = 200


def commit(folder: Folder, manifest: Manifest) -> None:
    """Finish a save, and clear away the parts of one that it replaces."""
    folder.write(MANIFEST, encode(manifest))
    for file in set(folder.names()) - {part.file for part in manifest.parts}:
        if PART_FILE.fullmatch(file):
            folder.delete(file)


def numbered(run: Folder) -> dict[int, Folder]:
    """A run's checkpoint folders, finished or not, oldest first."""
    numbers = sorted((int(name), name) for name in (run / CHECKPOINTS).names() if name.isdecimal())
    return {number: run / CHECKPOINTS / name for number, name in numbers}


class Checkpoint:
    def __init__(self, run: Folder, folder: Folder, manifest: Manifest) -> None:
        """`run` is where it was found: a run, or the checkpoint folder itself."""
        self._run, self.folder, self.manifest = run, folder, manifest
        game, self.spec = manifest.settings.game.as_stored(manifest.spec), manifest.spec
        self.settings = manifest.settings = manifest.settings.model_copy(update={"game": game})

    @staticmethod
    def find(run: Folder) -> "Checkpoint | None":
        """A run's newest checkpoint that has all its files, or the checkpoint folder itself."""
        with suppress(DamagedError):
            return _newest(run, lambda each: require_present(each.folder, each.manifest.parts))
        # Playing needs only the weights, so one that has lost other parts may still serve.
        return _newest(run, lambda each: None)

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

    def read(self, load: Callable[["Checkpoint"], object]) -> "Checkpoint":
        """Let `load` take states from this checkpoint. If a part proves damaged, or a live run
        deletes it, `load` starts again on the run's newest that serves. Returns the one used."""
        with suppress(UnreadableError):
            load(self)
            return self

        def load_in_its_place(other: Checkpoint) -> None:
            other.policies = self.policies  # the caller has built for these
            load(other)

        if other := _newest(self._run, load_in_its_place):
            return other
        raise InputError(f"The run {self._run} was moved or deleted while it was being read.")

    def read_weights(self, load: Callable[[Mapping[str, Arrays]], object]) -> None:
        """`read`, for weights that are to be played. It says if they are not the run's last."""
        if caveat := self.read(lambda each: load(each.states("weights"))).caveat:
            notify(caveat)

    @property
    def caveat(self) -> str | None:
        """Why these are not the weights of a finished run, if they are not."""
        progress, settings = self.manifest.progress, self.settings
        limited = any(getattr(settings, limit) for limit in LIMITS)
        unfinished = limited and not progress.completes(settings)
        if not progress.samples_trained and any(
            learns(plan.algo) and not plan.weights_from for plan in self.policies.values()
        ):
            when = "has not finished, and its checkpoint was" if unfinished else "was"
            return f"The run {self._run} is untrained: it {when} saved before any update."
        if unfinished:
            return (
                f"The run {self._run} has not finished: its checkpoint is from "
                f"{int(100 * progress.share_of(settings))}% of the way, "
                f"after {progress.games:,} games."
            )
        return None

    @cached_property
    def policies(self) -> dict[str, PolicySettings]:
        settings = self.settings
        return assign_policies(self.spec, settings.algo, settings.learning, settings.agents)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.spec, self.settings.mean_field.pooled)

    def policy_of(self, agent: object) -> str:
        name = self.spec.agents[self.spec.seat(agent)]
        return self._policy_by_agent[name]

    @cached_property
    def _policy_by_agent(self) -> dict[str, str]:
        return policy_by_agent(self.policies)

    def states(self, holds: str) -> Mapping[str, Arrays]:
        """Of this very checkpoint, read as they are needed. Use them inside `read`."""
        parts = [part for part in self.manifest.parts if part.holds == holds]
        states = SavedStates(self.folder, parts)
        if holds == "training" and self.manifest.format == 1:
            states.upgrade = self._upgrade
        if holds == "weights" and (missing := self.policies.keys() - states.keys()):
            raise damaged(self.folder, f"it has no weights for '{min(missing)}'")
        return states

    def _upgrade(self, policy: str, state: Arrays) -> Arrays:
        kind = self.spec.kind_of[self.spec.seat(self.policies[policy].agents[0])]
        return upgrade_training_state(state, self.layout.blocks(kind))

    def require_trust(self, names: set[str], how: str) -> None:
        if names:
            raise InputError(
                f"The run at {self.folder} names the code {', '.join(sorted(names))}, and "
                f"importing code runs it. If you trust the run, {how}."
            )


def _manifest_text(folder: Folder) -> bytes | None:
    try:
        return folder.read(MANIFEST)
    except FileNotFoundError:
        return None
    except OSError as error:
        if MANIFEST not in folder.names():  # an object that vanishes as it is read fails so
            return None
        if isinstance(problem := unreadable(folder, MANIFEST, error), DamagedError):
            return b""
        raise problem from None


def _newest(run: Folder, use: Callable[[Checkpoint], object]) -> Checkpoint | None:
    """The newest checkpoint in which `use` finds no damage.

    Readers take no lock, so that they can never hold up a run. They look again if it has changed.
    """
    seen: list[str] = []
    for _ in range(_MOST_LOOKS):
        folders = [run] if MANIFEST in run.names() else list(numbered(run).values())[::-1]
        damage: list[DamagedError] = []
        for folder in folders:
            if (text := _manifest_text(folder)) is None:
                continue
            try:
                use(checkpoint := Checkpoint(run, folder, decode(text, folder)))
            except UnreadableError as error:
                if _manifest_text(folder) != text:
                    break
                if not isinstance(error, DamagedError):
                    raise
                damage.append(error)
            else:
                for each in damage:
                    notify(f"{each} The older {folder} is used instead.")
                return checkpoint
        else:
            # One save may have ended, and another been dropped, while these were tried.
            if seen == (seen := list(map(str, folders))):
                if damage:
                    raise damage[0]
                return None
    raise InputError(
        f"The run {run} replaces its checkpoints faster than they can be read. "
        "Raise its checkpoint.keep or checkpoint.every_seconds."
    )
