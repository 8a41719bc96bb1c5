"""The local env runner and the remote ones, with training that carries on when one is lost."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import ray
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from dmfg_rllib.agents.rollout import Round
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.rllib import internals
from dmfg_rllib.rllib.cluster import actor_class, real_error
from dmfg_rllib.rllib.modules import PopulationModule

logger = logging.getLogger(__name__)

# The run ends at this many errors in all, or deaths of one runner without a finished game.
_MOST_ERRORS, _MOST_DEATHS = 3, 5
# Ray takes half a minute to notice a lost node. A round stops waiting for a runner much sooner.
_LEAST_PATIENCE, _FIRST_PATIENCE = 4.0, 120.0


class Runners(EnvRunnerGroup):
    def __init__(self, config: Any, run_spec: RunSpec, source: PopulationModule) -> None:
        """`source` holds the current weights."""
        self._config, self._run_spec, self._source = config, run_spec, source
        local = config.env_runner_cls(config=config, run_spec=run_spec, worker_index=0)
        self._manager = internals.set_up_runner_group(self, config, local)
        self._manager.add_actors([self._spawn(n + 1) for n in range(run_spec.settings.runners)])
        self._requests: dict[int, ray.ObjectRef] = {}
        self._in_play: Counter[int] = Counter()
        self._deaths: Counter[int] = Counter()
        self._errors = self._restarts = 0
        self._patience = _FIRST_PATIENCE
        self.nodes: list[str] = []

    def _spawn(self, index: int) -> Any:
        runner = actor_class(self._config.env_runner_cls)
        return runner.remote(config=self._config, run_spec=self._run_spec, worker_index=index)

    def wait_until_ready(self) -> None:
        if actors := self._manager.actors():
            try:
                self.nodes = ray.get([actor.node.remote() for actor in actors.values()])
            except ray.exceptions.RayError as error:
                raise real_error(error) from None

    def sync_weights(
        self,
        policies: Any = None,
        from_worker_or_learner_group: Any = None,
        *,
        timeout_seconds: Any = None,
        inference_only: Any = None,
    ) -> None:
        """Bring every runner up to date now. Training needs no such call. It sends all that acting
        needs and waits, which meets whatever `policies` and RLlib's two hints ask for."""
        self._source.require(policies or ())
        if (source := from_worker_or_learner_group) and source.module is not self._source:
            raise InputError("from_worker_or_learner_group= can only be algo.learner_group.")
        weights = self._source.stacked_weights()
        self.foreach_env_runner(lambda runner: runner.module.assign(weights))

    def num_remote_worker_restarts(self) -> int:
        return self._restarts

    def start_round(
        self, number: int, games_left: int, pool: Executor
    ) -> Callable[[], list[Round]]:
        """Start every free runner on the current weights. Returns how to collect their rounds.

        The driver plays itself if it has no remote runner, or none that answers.
        """
        began = time.monotonic()
        asked = self._manager.healthy_actor_ids() or [0]
        to_start = max(games_left - sum(self._in_play[index] for index in asked), 0)
        shares = {index: (to_start + n) // len(asked) for n, index in enumerate(asked)}
        if 0 in shares:
            self.local_env_runner.module.copy_from(self._source, pool)
            own = pool.submit(self.local_env_runner.sample, number=number, new_games=shares[0])
            return lambda: [self._note(0, own.result()), *self._collect([], began)]
        shared = ray.put(self._source.stacked_weights())
        for index, share in shares.items():
            sample = self._manager.actors()[index].sample
            self._requests[index] = sample.remote(number=number, new_games=share, weights=shared)
        return lambda: self._collect(asked, began)

    def _note(self, index: int, played: Round) -> Round:
        self._in_play[index] = played.in_play
        if played.game_lengths:
            self._deaths[index] = 0
        return played

    def _collect(self, awaited: list[int], began: float) -> list[Round]:
        """Wait for the `awaited`, and take whatever else has arrived."""
        if not self._requests:
            return []
        if awaited:
            waiting = [self._requests[index] for index in awaited]
            if not ray.wait(waiting, num_returns=len(waiting), timeout=self._patience)[1]:
                self._patience = max(_LEAST_PATIENCE, 3 * (time.monotonic() - began))
        requests = list(self._requests.values())
        arrived = ray.wait(requests, num_returns=len(requests), timeout=0)[0]
        rounds = []
        for index, request in sorted(self._requests.items()):
            self._manager.set_actor_state(index, request in arrived)
            if request not in arrived:
                if index in awaited:
                    logger.warning("Runner %d is late. Training goes on without it for now.", index)
                continue
            del self._requests[index]
            try:
                if isinstance(answer := ray.get(request), Round):
                    rounds.append(self._note(index, answer))
            except ray.exceptions.RayError as error:
                self._replace(index, error)
        return rounds

    def _replace(self, index: int, error: Exception) -> None:
        if (cause := real_error(error)) is not error and not isinstance(cause, OSError):
            raise cause from None
        raised = isinstance(error, ray.exceptions.RayTaskError)
        self._errors += raised
        self._deaths[index] += not raised
        if self._errors >= _MOST_ERRORS or self._deaths[index] >= _MOST_DEATHS:
            raise TrainingError(f"Runner {index} keeps failing. Its last error:\n{error}") from None
        logger.warning("Runner %d failed, and is being restarted: %s", index, error)
        actors = self._manager.actors()
        ray.kill(actors[index])
        actors[index] = self._spawn(index)
        self._requests[index] = actors[index].node.remote()
        self._manager.set_actor_state(index, False)
        self._in_play[index] = 0
        self._restarts += 1

    def get_state(self) -> dict[str, Any]:
        """The games in progress. Those of remote runners are not saved, and start anew."""
        return (
            {} if self._manager.actors() else {"local": self.local_env_runner.rollout.get_state()}
        )

    def set_state(self, state: Any) -> None:
        if "local" in state and not self._manager.actors():
            self.local_env_runner.rollout.set_state(state["local"])
            self._in_play[0] = self.local_env_runner.rollout.in_play

    def stop(self) -> None:
        self.local_env_runner.stop()
        if ray.is_initialized():
            self._manager.clear()
