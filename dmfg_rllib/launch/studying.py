"""A study as Ray tasks. Run again, it does only what is missing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from threading import Event
from typing import Any, NoReturn

import ray

from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.launch.signals import catching_signals
from dmfg_rllib.rllib import cluster
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.folder import RunWriter, require_free, require_lasting
from dmfg_rllib.storage import Folder
from dmfg_rllib.studies.backlog import Backlog, Work
from dmfg_rllib.studies.continuation import Continuation
from dmfg_rllib.studies.definition import Study
from dmfg_rllib.studies.record import INDEX, RESULTS
from dmfg_rllib.studies.schedule import Measurement, Schedule, Training

# How long an interrupted study waits for its runs to save themselves.
_SAVING_SECONDS = 60
_POLL_SECONDS = 0.5
# Tasks beyond the cluster's CPUs: enough to make it grow, and few enough to submit in a moment.
_MOST_QUEUED = 1000


@ray.remote
def _train(training: Training) -> None:
    from dmfg_rllib.launch.training import train

    training.origin.require_current()
    settings, folder = training.settings, training.folder
    settings = settings.model_copy(update={"threads": settings.threads or 1})
    begun = Checkpoint.find(folder) is not None
    if train(RunSpec(settings), folder, begun, lambda algorithm, result: None)["interrupted"]:
        raise TrainingError("It was interrupted.")


@ray.remote
def _measure(measurement: Measurement, results: Folder) -> None:
    measurement.make(results)


def run_study(planned: Study, out: Folder) -> None:
    require_lasting(out)
    if (out.path and out.path.is_file()) or INDEX not in out.names():
        require_free(out, resumable=False)
    earlier, results = Continuation(planned, out, _say), out / RESULTS
    schedule = Schedule(earlier.study, lambda arm, seed: out / arm.folder(seed))
    unfinished = {
        run: each
        for run, each in schedule.trainings.items()
        if not (earlier.has_folder(each.arm, each.seed) and each.is_finished())
    }
    seeds = set(planned.design.seeds)
    trainings = {run: each for run, each in unfinished.items() if each.seed in seeds}
    done = set(results.names())
    missing = [
        each
        for each in schedule.measurements.values()
        if any(run in trainings for run in each.runs)
        or not (each.file in done or any(run in unfinished for run in each.runs))
    ]
    _say(f"{len(trainings):,} of {len(planned.arms) * len(seeds):,} runs are left to train.")
    one_of_each_arm = {each.arm.label: each for each in trainings.values()}
    resources = {arm: _resources(each) for arm, each in one_of_each_arm.items()}

    with closing(RunWriter(out)):
        # Those of a run that is trained anew go first, so that no index leads to them.
        for file in done.intersection(each.file for each in missing):
            results.delete(file)
        out.write(INDEX, schedule.index.model_dump_json(indent=1).encode())
        if missing:
            cluster.start_ray()
            _work_off(Backlog(trainings.values(), missing), resources, results)


def _resources(training: Training) -> dict[str, Any]:
    settings = training.settings
    cpus, wait = settings.threads or 1, settings.cluster_wait_seconds
    cluster.require_cpus(cpus, "one run", wait, together=cpus, device=settings.device)
    return {"num_cpus": cpus, "num_gpus": cluster.gpus_for(settings.device).get("GPU", 0)}


def _work_off(backlog: Backlog, resources: dict[str, dict[str, Any]], results: Folder) -> None:
    """One failure stops nothing else."""

    def submit(work: Work) -> ray.ObjectRef:
        if isinstance(work, Training):
            return _train.options(**resources[work.arm.label]).remote(work)
        return _measure.remote(work, results)

    failures, trained = [], 0
    with catching_signals() as interrupted:
        for work, error in _as_they_end(backlog, submit, interrupted):
            if error:
                failures.append((work.label if isinstance(work, Training) else "a match", error))
            if isinstance(work, Training):
                if not error:
                    trained += 1
                    backlog.release(work)
                outcome = "Failed" if error else f"Trained {trained:,} of {backlog.trainings:,}"
                _say(f"{outcome}: {work.label}")
    if failures:
        where, cause = failures[0]
        kind = InputError if isinstance(cause, InputError) else TrainingError
        raise kind(
            f"The study is incomplete; the same command does what is missing. In {where}: {cause}"
        )


def _as_they_end(
    backlog: Backlog, submit: Callable[[Work], ray.ObjectRef], interrupted: Event
) -> Iterator[tuple[Work, BaseException | None]]:
    pending: dict[ray.ObjectRef, Work] = {}
    while pending or backlog.ready:
        if interrupted.is_set():
            _stop(list(pending))
        room = _MOST_QUEUED + ray.cluster_resources().get("CPU", 0)
        while backlog.ready and len(pending) < room:
            work = backlog.ready.popleft()
            pending[submit(work)] = work
        for task in ray.wait(list(pending), timeout=_POLL_SECONDS)[0]:
            yield pending.pop(task), _error_of(task)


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
    if pending:
        ray.wait(pending, num_returns=len(pending), timeout=_SAVING_SECONDS)
    raise KeyboardInterrupt


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
