"""A whole run: the algorithm's iterations, with its folder, its curves and its checkpoints."""

import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from threading import Event
from typing import Any

from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.errors import TrainingError
from dmfg_rllib.launch.signals import catching_signals
from dmfg_rllib.notices import notify
from dmfg_rllib.rllib.algorithm import MeanFieldAlgorithm
from dmfg_rllib.runs.board import Board, team_prefix
from dmfg_rllib.runs.folder import RunWriter, require_free
from dmfg_rllib.settings_model import as_name
from dmfg_rllib.storage import Folder

Watcher = Callable[[MeanFieldAlgorithm, dict[str, Any]], None]

# Behind a URI a save that fails is tried again this often, for this long.
_RETRY_SECONDS, _OUTAGE_SECONDS = 10.0, 900.0


def train(run_spec: RunSpec, folder: Folder, resume: bool, watch: Watcher) -> dict[str, Any]:
    """Train until the run is finished or interrupted, and return its summary.

    `watch` is called before the first iteration, with no result, and after each one.
    """
    with ExitStack() as resources:
        # A run that is resumed must not be read while another process writes it. A new one must
        # leave no folder behind if it cannot be built.
        writer = resources.enter_context(closing(RunWriter(folder))) if resume else None
        algorithm = MeanFieldAlgorithm.of(run_spec, folder if resume else None)
        resources.callback(algorithm.stop)
        if writer is None:
            writer = resources.enter_context(closing(RunWriter(folder)))
            require_free(folder)
        try:
            return _Run(algorithm, writer).run(resume, watch)
        except OSError as error:
            raise TrainingError(f"Cannot go on with the run {folder}: {error}") from error


class _Run:
    def __init__(self, algorithm: MeanFieldAlgorithm, writer: RunWriter) -> None:
        self._algorithm, self._writer = algorithm, writer
        self._board: Board | None = None
        self._latest: dict[str, Any] = {}
        self._failing_since: float | None = None
        self._note_saved()

    def run(self, resumed: bool, watch: Watcher) -> dict[str, Any]:
        algorithm, writer = self._algorithm, self._writer
        with catching_signals() as interrupted:
            writer.continue_from(algorithm.restored_from)
            if not resumed:
                self._save()
            algorithm.should_pause = lambda: interrupted.is_set() or self._save_is_due()
            with closing(Board(writer.folder, algorithm.progress.agent_steps)) as self._board:
                self._iterate(self._board, watch, interrupted)
                if self._latest:
                    self._save_at_last()
        return self._summary() | {"interrupted": interrupted.is_set(), "folder": str(writer.folder)}

    def _iterate(self, board: Board, watch: Watcher, interrupted: Event) -> None:
        algorithm = self._algorithm
        watch(algorithm, {})
        while not (algorithm.finished or interrupted.is_set()):
            try:
                result = self._train()
                self._latest |= {
                    key: result[key] for key in ("teams", "evaluation") if key in result
                }
                board.write(_curves(result), result["agent_steps"])
                watch(algorithm, result)
            except (Exception, SystemExit):  # a game may call sys.exit
                self._save_after_error(board)
                raise
            if self._save_is_due() and not (result["done"] or interrupted.is_set()):
                self._try_to_save()

    def _train(self) -> dict[str, Any]:
        try:
            return self._algorithm.train()
        except (OSError, EOFError) as error:
            # The command line would take a simulator's broken connection for its own, and hide it.
            raise TrainingError(f"Training failed.\n{traceback.format_exc().strip()}") from error

    def _save_after_error(self, board: Board) -> None:
        """A failure to save must not hide the error that is on its way to the user."""
        algorithm = self._algorithm
        if not algorithm.learners_intact or algorithm.progress.rounds == self._saved_rounds:
            with suppress(OSError):
                board.publish()
            return
        try:
            self._save_at_last()
        except Exception as error:
            notify(f"The run could not be saved, and keeps its last checkpoint: {error}")
        else:
            notify(f"The run failed, and has been saved in {self._writer.folder}.")

    def _save_is_due(self) -> bool:
        return time.monotonic() >= self._save_at

    def _note_saved(self) -> None:
        self._saved_rounds, self._failing_since = self._algorithm.progress.rounds, None
        self._save_at = time.monotonic() + self._algorithm.settings.checkpoint.every_seconds

    def _save(self) -> None:
        if self._board:
            self._board.publish()
        self._writer.save(self._algorithm.settings, self._algorithm.save_checkpoint, self._summary)
        self._note_saved()

    def _try_to_save(self) -> bool:
        """A disk that fails stays so, but a network comes back."""
        try:
            self._save()
        except OSError as error:
            now = time.monotonic()
            self._failing_since = self._failing_since or now
            if self._writer.folder.path or now - self._failing_since >= _OUTAGE_SECONDS:
                raise
            notify(f"Cannot save to {self._writer.folder}, and will try again: {error}")
            self._save_at = now + _RETRY_SECONDS
            return False
        return True

    def _save_at_last(self) -> None:
        while not self._try_to_save():
            time.sleep(_RETRY_SECONDS)

    def _summary(self) -> dict[str, Any]:
        algorithm = self._algorithm
        return {
            "game": algorithm.settings.game.label,
            "algo": as_name(algorithm.settings.algo),
            "agents": len(algorithm.run_spec.spec.agents),
            "policies": len(algorithm.run_spec.policies),
            "finished": algorithm.finished,
            **algorithm.progress.model_dump(),
            "runner_nodes": algorithm.env_runner_group.nodes,
            **self._latest,
        }


def _curves(result: dict[str, Any]) -> dict[str, Any]:
    run = {key: result[key] for key in ("games", "samples_trained", "agent_steps_per_second")}
    run["game_length"] = result["env_runners"]["episode_len_mean"]
    teams = {team_prefix(team): values for team, values in result["teams"].items()}
    return teams | {"run": run, "evaluation": result.get("evaluation", {})}
