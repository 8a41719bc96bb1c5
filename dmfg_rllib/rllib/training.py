"""A whole run: the algorithm's iterations, with its folder, its curves and its checkpoints."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from dmfg_rllib.errors import TrainingError
from dmfg_rllib.rllib.algorithm import MeanFieldAlgorithm
from dmfg_rllib.rllib.algorithms import CONFIGS, ILConfig
from dmfg_rllib.rllib.signals import catching_signals
from dmfg_rllib.runs.board import Board
from dmfg_rllib.runs.folder import RunWriter, require_free
from dmfg_rllib.runs.settings import Settings
from dmfg_rllib.runs.storage import Folder

Watcher = Callable[[MeanFieldAlgorithm, dict[str, Any]], None]


def train(settings: Settings, folder: Folder, resume: bool, watch: Watcher) -> dict[str, Any]:
    """Train until the run is finished or interrupted, and return its summary.

    `watch` is called before the first iteration, with no result, and after each one.
    """
    with ExitStack() as resources:
        # A run that is resumed must not be read while another process writes it. A new one must
        # leave no folder behind if it cannot be built.
        writer = resources.enter_context(closing(RunWriter(folder))) if resume else None
        # Ride-pool's baselines are IL, with that game's settings.
        config = CONFIGS.get(settings.algo, ILConfig)().settings(settings.model_dump())
        algorithm = config.algo_class(config, checkpoint=folder if resume else None)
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
        self._latest: dict[str, Any] = {}
        self._saved_at = time.monotonic()

    def run(self, resumed: bool, watch: Watcher) -> dict[str, Any]:
        algorithm = self._algorithm
        with catching_signals() as interrupted:
            if not resumed:
                self._save()
            algorithm.should_pause = lambda: interrupted.is_set() or self._save_is_due()
            with closing(Board(self._writer.folder, algorithm.progress.agent_steps)) as board:
                watch(algorithm, {})
                while not (algorithm.finished or interrupted.is_set()):
                    result = algorithm.train()
                    self._latest |= {
                        key: result[key] for key in ("teams", "evaluation") if key in result
                    }
                    board.write(_curves(result), result["agent_steps"])
                    watch(algorithm, result)
                    if self._save_is_due() and not (result["done"] or interrupted.is_set()):
                        board.publish()
                        self._save()
            if self._latest:
                self._save()
        return self._summary() | {"interrupted": interrupted.is_set()}

    def _save_is_due(self) -> bool:
        return (
            time.monotonic() - self._saved_at >= self._algorithm.settings.checkpoint.every_seconds
        )

    def _save(self) -> None:
        self._writer.save(self._algorithm.settings, self._algorithm.save_checkpoint, self._summary)
        self._saved_at = time.monotonic()

    def _summary(self) -> dict[str, Any]:
        algorithm = self._algorithm
        return {
            "game": algorithm.settings.game.label,
            "algo": algorithm.settings.algo,
            "agents": len(algorithm.blueprint.spec.agents),
            "policies": len(algorithm.blueprint.policies),
            "finished": algorithm.finished,
            **algorithm.progress.model_dump(),
            "runner_nodes": algorithm.env_runner_group.nodes,
            **self._latest,
        }


def _curves(result: dict[str, Any]) -> dict[str, Any]:
    run = {key: result[key] for key in ("games", "samples_trained", "agent_steps_per_second")}
    run["game_length"] = result["env_runners"]["episode_len_mean"]
    return result["teams"] | {"run": run, "evaluation": result.get("evaluation", {})}
