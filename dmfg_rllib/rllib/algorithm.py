"""The one RLlib Algorithm, which trains any update rule, and the configs that build it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ray.rllib.utils import force_list
from ray.tune import PlacementGroupFactory

from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.population import Population
from dmfg_rllib.algorithms.catalogue import Algo
from dmfg_rllib.config.layers import merge
from dmfg_rllib.config.memory import require_machine
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.evaluation.players import Contender, find_contender
from dmfg_rllib.rllib import cluster, internals
from dmfg_rllib.rllib.config import SettingsConfig
from dmfg_rllib.rllib.evaluation import evaluation_game, evaluation_results
from dmfg_rllib.rllib.persistence import Persistent
from dmfg_rllib.rllib.policy_module import PolicyModule
from dmfg_rllib.rllib.results import IterationMetrics
from dmfg_rllib.rllib.runners import Runners
from dmfg_rllib.rllib.shards import LocalLearners, Shards
from dmfg_rllib.rllib.threads import one_blas_thread
from dmfg_rllib.runs.borrowing import borrowed_weights
from dmfg_rllib.runs.manifest import Progress
from dmfg_rllib.storage import Folder


class MeanFieldAlgorithm(Persistent):
    def __init__(
        self,
        config: Any = None,
        *,
        run_spec: RunSpec | None = None,
        checkpoint: Folder | None = None,
        **kwargs: Any,
    ) -> None:
        """A `run_spec` takes the place of the config's settings. With a `checkpoint` it continues
        from there, and needs no `weights_from` run."""
        self._given, self._restoring = run_spec, checkpoint is not None
        with cluster.loopback_only():
            super().__init__(config=config, **kwargs)
        if checkpoint is not None:
            try:
                self.load_checkpoint(checkpoint)
            except BaseException:
                self.cleanup()
                raise

    @classmethod
    def get_default_config(cls) -> "MeanFieldConfig":
        return MeanFieldConfig()

    def setup(self, config: "MeanFieldConfig") -> None:
        # A trial's idle setting may serve another trial.
        self.run_spec = run_spec = self._given or config.resolve(not internals.is_trial(self))
        self.settings = settings = run_spec.settings
        require_machine(run_spec)
        self.config = config.describing(run_spec)
        self.callbacks = [cls() for cls in force_list(config.callbacks_class)]
        self.progress = Progress()
        # False after an error that left a change to the learners half done.
        self.learners_intact = True
        # Asked after every round, to end an iteration early.
        self.should_pause: Callable[[], bool] = lambda: False
        self._metrics = IterationMetrics(run_spec.spec, config.metrics_num_episodes_for_smoothing)
        self._opponents = [
            find_contender(each, evaluation_game(settings))
            for each in settings.evaluation.opponents
        ]

        if actors := settings.runners + settings.shards:
            purpose = f"{settings.runners} runners and {settings.shards} shards"
            cluster.require_free_cpus(actors, purpose, settings.cluster_wait_seconds)
        self.learner_group = (Shards if settings.shards else LocalLearners)(self.config, run_spec)
        self.module = self.learner_group.module
        self.env_runner_group = Runners(self.config, run_spec, self.module)
        try:
            self.env_runner_group.wait_until_ready()
            self.set_weights({} if self._restoring else borrowed_weights(run_spec.policies))
        except BaseException:
            self.cleanup()
            raise
        self._call_back("on_algorithm_init", metrics_logger=self.metrics)

    def __repr__(self) -> str:
        return type(self).__name__  # Ray puts this before each line that a trial prints

    def training_step(self) -> None:
        """One round: the runners play on the current weights while the learners train on what
        was played before. Nothing is in flight between rounds, so any can end in a checkpoint."""
        progress = self.progress
        games_left = (self.settings.games or 2**62) - progress.games
        self.games_intact = False
        collect = self.env_runner_group.start_round(
            progress.rounds, games_left, self.learner_group.pool
        )
        self._learn()
        rounds = collect()
        self.games_intact = True
        with self._changing_learners():
            for played in rounds:
                self.learner_group.store(played.fragments)
                self._metrics.add_round(played)
                progress.games += len(played.game_lengths)
                progress.game_steps += played.game_steps
                progress.agent_steps += sum(each.steps for each in played.fragments.values())
            progress.rounds += 1

    def _learn(self) -> None:
        with self._changing_learners():
            for at, sums in self.learner_group.update().items():
                self._metrics.add_updates(self.module.stacks[at], sums)
                self.progress.samples_trained += int(sums["samples"].sum())

    @contextlib.contextmanager
    def _changing_learners(self) -> Iterator[None]:
        self.learners_intact = False
        yield
        self.learners_intact = True

    @property
    def finished(self) -> bool:
        """Whether the run has reached one of its limits."""
        return self.progress.completes(self.settings)

    def step(self) -> dict[str, Any]:
        self.tick()
        before = self.progress.model_copy()
        with one_blas_thread():
            while not self.finished:
                self.training_step()
                self.tick()
                if self.should_pause() or self._is_whole_iteration(before):
                    break
            if self.finished:
                self._learn()  # from the last round's steps
        self.env_runner.module.copy_from(self.module, self.learner_group.pool)
        self.progress.iterations += 1
        result = self._metrics.report(self.module.stacks, before, self.progress)
        every = self.settings.evaluation.every
        if every and (self.progress.iterations % every == 0 or self.finished):
            result["evaluation"] = self.evaluate()
        return merge(self.metrics.compile(), result, {"done": self.finished})

    def _is_whole_iteration(self, before: Progress) -> bool:
        now, config = self.progress, self.config
        return (
            now.rounds - before.rounds >= self.settings.iteration_rounds
            and now.train_seconds - before.train_seconds >= (config.min_time_s_per_iteration or 0)
            and now.game_steps - before.game_steps >= config.min_sample_timesteps_per_iteration
        )

    def log_result(self, result: dict[str, Any]) -> None:
        self._call_back("on_train_result", metrics_logger=self.metrics, result=result)

    def evaluate(self) -> dict[str, Any]:
        """Self-play without exploring, and a match against each of the evaluation's opponents."""
        self._call_back("on_evaluate_start", metrics_logger=self.metrics)
        population = Population(list(self.module.stacks.values()), self.run_spec.neighbourhood())
        me = Contender.of("self", population)
        # On the pool, whose threads keep torch to one core each.
        pool = self.learner_group.pool
        pool.submit(self.env_runner.make_way, self.progress.rounds).result()
        result = pool.submit(evaluation_results, self.settings, me, self._opponents).result()
        self._call_back("on_evaluate_end", metrics_logger=self.metrics, evaluation_metrics=result)
        return merge(self.metrics.peek("evaluation", default={}), result)

    def get_module(self, module_id: Any = "default_policy") -> PolicyModule | None:
        """The policy's own weights, not a copy: training goes on from what is written to it."""
        return self.module.get(str(module_id))

    def set_weights(self, weights: dict[str, Arrays]) -> None:
        self.module.require(weights)
        if weights:
            self.learner_group.set_state({"weights": weights})
        self.env_runner_group.sync_weights()

    @classmethod
    def default_resource_request(cls, config: Any) -> PlacementGroupFactory:
        config = cls.get_default_config().update_from_dict(dict(config.items()))
        settings, main = config.resolve().settings, config.num_cpus_for_main_process
        actors = settings.runners + settings.shards
        wait, device = settings.cluster_wait_seconds, settings.device
        cluster.require_cpus(main + actors, "one trial", wait, together=main, device=device)
        bundles = [{"CPU": main} | cluster.gpus_for(settings.device), *[{"CPU": 1}] * actors]
        return PlacementGroupFactory(bundles, config.placement_strategy)

    def add_module(self, *args: Any, **kwargs: Any) -> None:
        self.module.add_module()

    remove_module = add_module


class MeanFieldConfig(SettingsConfig):
    """For any algorithm: a name, an `UpdateRule` class or its `module:Class`."""

    default_algo = "dmfg-ql"

    def __init__(self, algo: Algo | None = None) -> None:
        super().__init__(algo or self.default_algo, MeanFieldAlgorithm)


class DMFGQLConfig(MeanFieldConfig):
    default_algo = "dmfg-ql"


class DMFGACConfig(MeanFieldConfig):
    default_algo = "dmfg-ac"


class MFQConfig(MeanFieldConfig):
    default_algo = "mfq"


class MFACConfig(MeanFieldConfig):
    default_algo = "mfac"


class ILConfig(MeanFieldConfig):
    default_algo = "il"
