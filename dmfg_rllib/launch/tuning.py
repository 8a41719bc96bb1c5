"""A search with Ray Tune, whose trials are the same Algorithm that everything else trains."""

import json
import sys
from contextlib import closing, redirect_stdout
from functools import partial
from typing import Any

import numpy as np
from ray import tune
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from ray.tune.search import BasicVariantGenerator

from dmfg_rllib.config.layers import Layer
from dmfg_rllib.config.yaml_input import as_yaml
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.launch.search import Dimension, Search, TuneSettings
from dmfg_rllib.rllib.algorithm import MeanFieldAlgorithm
from dmfg_rllib.rllib.cluster import require_cpus
from dmfg_rllib.runs.folder import RunWriter, require_free, require_lasting
from dmfg_rllib.storage import Folder

BEST, _SEARCH, _TRIALS = "best.yaml", "search.json", "trials"


def _domain(dimension: Dimension) -> Any:
    if dimension.choice:
        return tune.choice(dimension.choice)
    low, high = dimension.values
    if dimension.integer:
        return tune.randint(low, high + 1)
    return (tune.loguniform if dimension.log_uniform else tune.uniform)(low, high)


def _keep_in_range(space: dict[str, Dimension], config: dict[str, Any]) -> dict[str, Any]:
    """PBT scales values by 0.8 or 1.2 without bounds, which would take gamma above 1."""
    for key, dimension in space.items():
        if not dimension.choice:
            low, high = dimension.values
            config["dmfg"][key] = min(max(config["dmfg"][key], low), high)
    return config


def _scheduler(settings: TuneSettings) -> Any:
    if settings.scheduler == "asha":
        return ASHAScheduler(max_t=settings.reports, reduction_factor=2)
    if settings.scheduler == "pbt":
        mutations = {key: each.choice or _domain(each) for key, each in settings.space.items()}
        return PopulationBasedTraining(
            time_attr="training_iteration",
            perturbation_interval=1,
            hyperparam_mutations={"dmfg": mutations},
            custom_explore_fn=partial(_keep_in_range, settings.space),
            # With fewer CPUs than trials, the first trials would otherwise finish unopposed.
            synch=True,
        )
    return None


def _searcher(settings: TuneSettings, seed: int, at_once: int) -> Any:
    if settings.search == "optuna":
        from ray.tune.search.optuna import OptunaSearch

        # Trials that are queued before any has finished would learn nothing from the others.
        return tune.search.ConcurrencyLimiter(OptunaSearch(seed=seed % 2**32), at_once)
    return BasicVariantGenerator(random_state=np.random.default_rng(seed))


class _Reporter(tune.Callback):
    """One line for each report. Tune's own output repeats RLlib's whole config."""

    def __init__(self, settings: TuneSettings) -> None:
        self._settings = settings

    def on_trial_result(
        self, iteration: int, trials: list, trial: Any, result: dict, **info: Any
    ) -> None:
        settings, number = self._settings, trials.index(trial) + 1
        score = result["evaluation"][settings.metric]
        values = ", ".join(
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in _chosen(settings, trial.config).items()
        )
        place = f"trial {number} of {settings.count}, report {result['training_iteration']}"
        print(f"{place}: {settings.metric} {score:.4g} | {values}", file=sys.stderr)


def _chosen(settings: TuneSettings, config: dict[str, Any]) -> Layer:
    values = {key: config["dmfg"][key] for key in settings.space}
    return {key: v.item() if isinstance(v, np.generic) else v for key, v in values.items()}


def _new_tuner(search: Search, out: Folder, at_once: int) -> tune.Tuner:
    settings, grid = search.tune, search.tune.search == "grid"
    space = {
        key: tune.grid_search(each.values) if grid else _domain(each)
        for key, each in settings.space.items()
    }
    return tune.Tuner(
        MeanFieldAlgorithm,
        param_space={"dmfg": search.for_trials | space, "other_algos": search.algos},
        tune_config=tune.TuneConfig(
            metric=f"evaluation/{settings.metric}",
            mode="max",
            num_samples=1 if grid else settings.trials,
            search_alg=_searcher(settings, search.settings({}).seed, at_once),
            scheduler=_scheduler(settings),
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=_TRIALS,
            storage_path=str(out),
            stop={"training_iteration": settings.reports},
            checkpoint_config=tune.CheckpointConfig(
                checkpoint_frequency=0 if settings.scheduler == "pbt" else 1,
                num_to_keep=4 if settings.scheduler == "pbt" else 1,
                checkpoint_at_end=True,
            ),
            verbose=0,
            callbacks=[_Reporter(settings)],
        ),
    )


def run_search(search: Search, out: Folder) -> tuple[float, Layer]:
    """Run or continue the search, and write best.yaml. Returns the best score and its values."""
    require_lasting(out)
    record = json.dumps([search.given, search.tune.model_dump()], default=str, indent=1).encode()
    if _SEARCH not in out.names():
        require_free(out, resumable=False)
    elif out.read(_SEARCH) != record:
        raise InputError(f"{out} holds another search. Choose another --out.")
    base = search.settings({})
    per_trial = 1 + base.runners + base.shards
    cpus = require_cpus(per_trial, "one trial", base.cluster_wait_seconds, device=base.device)

    with closing(RunWriter(out)), redirect_stdout(sys.stderr):
        out.write(_SEARCH, record)
        trials = out / _TRIALS
        if any(name.startswith("experiment_state") for name in trials.names()):
            tuner = tune.Tuner.restore(str(trials), MeanFieldAlgorithm, resume_errored=True)
        else:
            tuner = _new_tuner(search, out, int(cpus // per_trial))
        results = tuner.fit()
        # After Ctrl-C, Tune returns as usual, with whichever trials it had begun.
        over = sum(bool(each.error or each.metrics.get("done")) for each in results)
        if over < search.tune.count:
            raise TrainingError("The search was interrupted. Run the same command to continue it.")
        ended = [each for each in results if each.error is None and each.metrics.get("evaluation")]
        if not ended:
            first_error = next(iter(results.errors), "")
            raise TrainingError(f"No trial finished. The first error:\n{first_error}")

        # A trial that was stopped early cannot win on an early, lucky report.
        def rank(trial: Any) -> tuple[int, float]:
            last = trial.metrics
            return last["training_iteration"], last["evaluation"][search.tune.metric]

        best = max(ended, key=rank)
        chosen = _chosen(search.tune, best.config)
        out.write(BEST, as_yaml(search.settings(chosen).as_data()))
    return rank(best)[1], chosen
