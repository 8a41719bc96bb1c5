"""An algorithm's state, and RLlib's and Tune's ways to save and restore it."""

import os
import tempfile
import time
from collections.abc import Mapping
from typing import Any, Self

from pyarrow.fs import FileSystem
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.utils import make_callback

from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import LIMITS, Settings
from dmfg_rllib.errors import InputError
from dmfg_rllib.rllib import internals
from dmfg_rllib.rllib.components import Names, chosen
from dmfg_rllib.rllib.modules import PopulationModule
from dmfg_rllib.rllib.runners import Runners
from dmfg_rllib.rllib.shards import Learners
from dmfg_rllib.runs.checkpoint import Checkpoint, commit
from dmfg_rllib.runs.manifest import Manifest, Progress
from dmfg_rllib.runs.parts import HOLDINGS, write_part
from dmfg_rllib.runs.request import continued_settings
from dmfg_rllib.storage import Folder, RemoteFolder

Location = str | os.PathLike[str] | Folder

_COMPONENTS = (*HOLDINGS, "progress")
_OF_LEARNERS = ("weights", "training")
# RLlib's own `from_checkpoint` needs a pickle. It reads this first, and shows it in its error.
_FOR_STOCK_RLLIB = (
    "rllib_checkpoint.json",
    b'{"checkpoint_version": "call dmfg_rllib.MeanFieldAlgorithm.from_checkpoint(path), '
    b'or for one module dmfg_rllib.PolicyModule.from_run(path, agent)"}\n',
)


class Persistent(internals.AlgorithmOverrides, Algorithm):
    """The half of `MeanFieldAlgorithm` that keeps its state. The other half builds these."""

    run_spec: RunSpec
    settings: Settings
    progress: Progress
    module: PopulationModule
    learner_group: Learners
    env_runner_group: Runners

    # False after an error in the middle of a round. The games are then not saved, and start anew.
    games_intact = True
    restored_from: Folder | None = None
    _clock: float | None = None

    def tick(self) -> None:
        """Count the time since the last tick as training time. The first starts the clock."""
        now = time.monotonic()
        self.progress.train_seconds += now - (self._clock or now)
        self._clock = now

    def _call_back(self, name: str, **kwargs: Any) -> None:
        functions = getattr(self.config, f"callbacks_{name}")
        make_callback(name, self.callbacks, functions, kwargs={"algorithm": self, **kwargs})

    def get_state(
        self, components: Names = None, *, not_components: Names = None
    ) -> dict[str, Any]:
        state: dict[str, Any] = {
            name: {} for name in chosen(_COMPONENTS, components, not_components)
        }
        own = [name for name in _OF_LEARNERS if name in state]
        for part in self.learner_group.foreach_learner(lambda learner: learner.get_state(own)):
            for holds, by_policy in part.items():
                state[holds] |= by_policy
        if "rollout" in state:
            state["rollout"] = self._games_state()
        if "progress" in state:
            state["progress"] = self.progress.model_dump()
        return state

    def _games_state(self) -> dict[str, Any]:
        return self.env_runner_group.get_state() if self.games_intact else {}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """An older state takes effect like any other. Settings stay as they are, and so do the
        components that `state` lacks."""
        given = chosen(_COMPONENTS, state)
        if "weights" in given and (differing := state["weights"].keys() ^ self.module.keys()):
            raise InputError(
                f"The saved policies are not this algorithm's: see '{min(differing)}'."
            )
        self.learner_group.set_state({name: state[name] for name in _OF_LEARNERS if name in given})
        self.env_runner_group.sync_weights()
        self.env_runner_group.set_state(state.get("rollout", {}))
        if "progress" in given:
            self.progress, self._clock = Progress(**state["progress"]), None
            internals.set_iteration(self, self.progress.iterations)

    def save_checkpoint(self, checkpoint_dir: Location) -> None:
        folder = Folder.at(checkpoint_dir)
        not_shared = InputError(
            f"A shard cannot write where the driver reads: {folder} is not shared storage."
        )
        try:
            written = self.learner_group.foreach_learner(lambda each: each.write_parts(folder))
        except FileNotFoundError as error:
            if self.settings.shards and folder.path:
                raise not_shared from error
            raise
        parts = [part for each in written for part in each]
        if {part.file for part in parts} - set(folder.names()):
            raise not_shared
        parts.append(write_part(folder, "rollout", 0, self._games_state()))
        if self._clock:
            self.tick()
        spec = self.run_spec.spec
        commit(
            folder, Manifest(progress=self.progress, settings=self.settings, spec=spec, parts=parts)
        )
        folder.write(*_FOR_STOCK_RLLIB)

    def load_checkpoint(self, checkpoint_dir: Location, component: str | None = None) -> None:
        names = chosen(_COMPONENTS, component)

        def load(checkpoint: Checkpoint) -> None:
            if difference := checkpoint.spec.difference(self.run_spec.spec):
                raise InputError(
                    f"The checkpoint {checkpoint.folder} is of another game: {difference}."
                )
            state: dict[str, Any] = {holds: checkpoint.states(holds) for holds in HOLDINGS}
            state["progress"] = checkpoint.manifest.progress.model_dump()
            self.set_state({name: state[name] for name in names})

        self.restored_from = Checkpoint.open(checkpoint_dir).read(load).folder
        self._call_back("on_checkpoint_loaded")

    def save_to_path(
        self,
        path: Location | None = None,
        *,
        state: None = None,
        filesystem: FileSystem | None = None,
        use_msgpack: bool = False,
    ) -> str:
        if state is not None:
            raise InputError("state= is not supported. Call set_state(state), and then save.")
        if use_msgpack:
            raise InputError("use_msgpack= is not supported. Checkpoints are JSON and safetensors.")
        if filesystem is not None and not path:
            raise InputError("filesystem= needs a path on that file system.")
        folder = Folder.at(path or tempfile.mkdtemp(), filesystem)
        self.save_checkpoint(folder)
        return str(folder)

    def restore_from_path(
        self, path: Location, *, component: str | None = None, filesystem: FileSystem | None = None
    ) -> None:
        self.load_checkpoint(_folder_of(path, filesystem), component)

    def save(self, checkpoint_dir: Location | None = None) -> Any:
        folder = Folder.at(checkpoint_dir) if checkpoint_dir else None
        if not isinstance(folder, RemoteFolder):
            return super().save(folder and str(folder))
        # Tune would take the URI for the name of a local folder.
        self.save_checkpoint(folder)
        filesystem, path = folder.store
        return internals.save_result(self, tune.Checkpoint(path, filesystem))

    def restore(self, checkpoint_path: Any) -> None:
        if _is_location(checkpoint_path):
            return self.restore_from_path(checkpoint_path)
        if internals.PICKLED_CHECKPOINT in (folder := _folder_of(checkpoint_path)).names():
            raise InputError(f"{folder} holds a pickle, which is never loaded.")
        return super().restore(checkpoint_path)

    @classmethod
    def of(cls, run_spec: RunSpec, checkpoint: Folder | None = None) -> Self:
        """From settings that are resolved already."""
        config = cls.get_default_config().settings(run_spec.settings.model_dump())
        return cls(config, run_spec=run_spec, checkpoint=checkpoint)

    @classmethod
    def from_checkpoint(
        cls, path: Any, filesystem: FileSystem | None = None, *, trust: bool = False, **changes: Any
    ) -> Self:
        """The saved algorithm, without its limits, and with `changes` such as `shards=4`."""
        folder = _folder_of(path, filesystem)
        settings = continued_settings(
            Checkpoint.open(folder), [dict.fromkeys(LIMITS) | changes], trust, "pass trust=True"
        )
        return cls.of(RunSpec(settings), folder)


def _is_location(saved: Any) -> bool:
    # Tune's checkpoint passes for a path, only to raise when it is used as one.
    return isinstance(saved, str | os.PathLike | Folder) and not isinstance(saved, tune.Checkpoint)


def _folder_of(saved: Any, filesystem: FileSystem | None = None) -> Folder:
    """Of a location, of a checkpoint of Tune's, or of the result that holds one."""
    if _is_location(saved):
        return Folder.at(saved, filesystem)
    checkpoint = getattr(saved, "checkpoint", saved)
    return Folder.at(checkpoint.path, filesystem or checkpoint.filesystem)
