"""A study as Ray tasks. Run again, it does only what is missing."""

import sys
from collections.abc import Iterator
from contextlib import closing
from threading import Event
from typing import Any, NoReturn

import ray

from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.rllib import cluster
from dmfg_rllib.rllib.signals import catching_signals
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.folder import RunWriter, require_free, require_lasting
from dmfg_rllib.runs.storage import Folder
from dmfg_rllib.studies.plan import Study
from dmfg_rllib.studies.record import INDEX, RESULTS
from dmfg_rllib.studies.schedule import Measurement, Schedule, Training

# How long an interrupted study waits for its runs to save themselves.
_SAVING_SECONDS = 60
_POLL_SECONDS = 0.5


@ray.remote
def _train(training: Training) -> None:
    from dmfg_rllib.rllib.training import train

    settings, folder = training.settings, training.folder
    settings = settings.model_copy(update={"threads": settings.threads or 1})
    begun = Checkpoint.find(folder) is not None
    if train(settings, folder, begun, lambda algorithm, result: None)["interrupted"]:
        raise TrainingError("It was interrupted.")


@ray.remote
def _measure(measurement: Measurement, results: Folder, *trained: None) -> None:
    measurement.make(results)


def run_study(study: Study, out: Folder) -> None:
    require_lasting(out)
    if (out.path and out.path.is_file()) or INDEX not in out.names():
        require_free(out, resumable=False)
    schedule, results = Schedule(study, lambda arm, seed: out / arm.folder(seed)), out / RESULTS
    trainings = {run: each for run, each in schedule.trainings.items() if not each.is_finished()}
    done = set(results.names())
    missing = [
        each
        for each in schedule.measurements.values()
        if each.file not in done or trainings.keys() & each.runs
    ]
    _say(f"{len(trainings):,} of {len(schedule.trainings):,} runs are left to train.")
    resources = {run: _resources(each) for run, each in trainings.items()}

    with closing(RunWriter(out)):
        out.write(INDEX, schedule.index.model_dump_json(indent=1).encode())
        for each in missing:  # of a run that is trained anew
            results.delete(each.file)
        if missing:
            cluster.start_ray()
            trained = {
                run: _train.options(**resources[run]).remote(each)
                for run, each in trainings.items()
            }
            measured = [
                _measure.remote(
                    each, results, *(trained[run] for run in each.runs if run in trained)
                )
                for each in missing
            ]
            _await({task: trainings[run].label for run, task in trained.items()}, measured)


def _resources(training: Training) -> dict[str, Any]:
    settings = training.settings
    cpus, wait = settings.threads or 1, settings.cluster_wait_seconds
    cluster.require_cpus(cpus, "one run", wait, together=cpus, device=settings.device)
    gpus = cluster.gpus_for(settings.device).get("GPU", 0)
    return {"num_cpus": cpus, "num_gpus": gpus}


def _await(trainings: dict[ray.ObjectRef, str], measurements: list[ray.ObjectRef]) -> None:
    """One failure stops nothing else."""
    failures, trained = [], 0
    with catching_signals() as interrupted:
        for task in _as_they_end([*trainings, *measurements], interrupted):
            if error := _error_of(task):
                failures.append((trainings.get(task, "a match"), error))
            if task in trainings:
                trained += not error
                outcome = "Failed" if error else f"Trained {trained:,} of {len(trainings):,}"
                _say(f"{outcome}: {trainings[task]}")
    if failures:
        where, cause = failures[0]
        kind = InputError if isinstance(cause, InputError) else TrainingError
        raise kind(
            f"The study is incomplete; the same command does what is missing. In {where}: {cause}"
        )


def _as_they_end(pending: list[ray.ObjectRef], interrupted: Event) -> Iterator[ray.ObjectRef]:
    while pending:
        if interrupted.is_set():
            _stop(pending)
        ended, pending = ray.wait(pending, timeout=_POLL_SECONDS)
        yield from ended


def _error_of(task: ray.ObjectRef) -> BaseException | None:
    try:
        ray.get(task)
    except ray.exceptions.RayError as error:
        return cluster.real_error(error)
    return None


def _stop(pending: list[ray.ObjectRef]) -> NoReturn:
    _say("Stopping. The runs save themselves first.")
    for task in reversed(pending):
        ray.cancel(task)
    ray.wait(pending, num_returns=len(pending), timeout=_SAVING_SECONDS)
    raise KeyboardInterrupt


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
