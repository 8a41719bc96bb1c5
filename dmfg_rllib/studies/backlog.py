"""The order of a study's work: a result is due as soon as the runs that it needs are trained."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable

from dmfg_rllib.studies.schedule import Measurement, Training

Work = Training | Measurement


class Backlog:
    def __init__(
        self, trainings: Collection[Training], measurements: Iterable[Measurement]
    ) -> None:
        self.trainings = len(trainings)
        self.ready = deque[Work](trainings)
        self._untrained = {str(each.folder) for each in trainings}
        self._waiting: dict[str, list[Measurement]] = defaultdict(list)
        for each in measurements:
            self._place(each)

    def release(self, trained: Training) -> None:
        """What waits for a run that failed is never released."""
        self._untrained.remove(str(trained.folder))
        for each in self._waiting.pop(str(trained.folder), []):
            self._place(each)

    def _place(self, measurement: Measurement) -> None:
        if run := next((run for run in measurement.runs if run in self._untrained), None):
            self._waiting[run].append(measurement)
        else:
            self.ready.appendleft(measurement)
