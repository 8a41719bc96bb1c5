"""Live progress on standard error: a bar on a terminal, and a line now and then in a log."""

import math
import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

if TYPE_CHECKING:
    from dmfg_rllib.rllib.algorithm import MeanFieldAlgorithm

_LOG_SECONDS = 5


class TrainingProgress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        columns = (BarColumn(bar_width=12), TextColumn("{task.description}", markup=False))
        self._bar = Progress(*columns, console=self._console, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("starting", total=1)
        self._logged_at = -math.inf

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, algorithm: "MeanFieldAlgorithm", result: dict[str, Any]) -> None:
        settings, progress = algorithm.settings, algorithm.progress
        if not result:
            self._console.print(
                f"Training {settings.algo} on {settings.game.label}: "
                f"{len(algorithm.run_spec.spec.agents):,} agents, "
                f"{len(algorithm.run_spec.policies):,} policies"
            )
            return
        done = progress.share_of(settings)
        seconds = progress.train_seconds * max(1 / done - 1, 0) if done else math.inf
        left = timedelta(seconds=round(seconds)) if seconds < timedelta.max.total_seconds() else "?"
        reward = result["env_runners"]["episode_return_mean"] / len(algorithm.run_spec.spec.agents)
        line = (
            f"{progress.games:,} games | reward {'?' if math.isnan(reward) else f'{reward:.2f}'} | "
            f"{result['agent_steps_per_second']:,.0f} agent-steps/s | {left} left"
        )
        self._bar.update(self._task, completed=done, description=line)
        due = result["done"] or time.monotonic() - self._logged_at >= _LOG_SECONDS
        if due and not self._console.is_terminal:
            self._console.print(line)
            self._logged_at = time.monotonic()
