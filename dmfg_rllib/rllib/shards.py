"""Where learning happens: in the driver, or on actors that divide the stacks between them.

RLlib's own LearnerGroup gives every learner all modules and averages their gradients, and goes on
when one dies. Both classes here keep `module` current in the driver, for acting and for users.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any

import ray

from dmfg_rllib.agents.fragment import Fragment
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.errors import TrainingError
from dmfg_rllib.rllib.cluster import actor_class, real_error
from dmfg_rllib.rllib.learner import StackLearner
from dmfg_rllib.rllib.modules import PopulationModule
from dmfg_rllib.rllib.threads import make_pool

State = Mapping[str, Mapping[str, Arrays]]


class Learners(ABC):
    module: PopulationModule
    pool: Executor  # the driver's threads

    @abstractmethod
    def foreach_learner(self, func: Callable[[StackLearner], Any]) -> list[Any]: ...

    @abstractmethod
    def store(self, fragments: dict[int, Fragment]) -> None: ...

    def _change(self, func: Callable[[StackLearner], Any]) -> list[Any]:
        """Call something that changes weights."""
        return self.foreach_learner(func)

    def get_weights(self, module_ids: list[str] | None = None) -> dict[str, Arrays]:
        return self.module.get_state(module_ids)

    def update(self) -> dict[int, Arrays]:
        results = self._change(lambda learner: learner.update())
        return {at: sums for result in results for at, sums in result.items()}

    def set_state(self, state: State) -> None:
        self._change(lambda learner: learner.set_state(state))

    def shutdown(self) -> None:
        self.pool.shutdown()


class LocalLearners(Learners):
    def __init__(self, config: Any, run_spec: RunSpec) -> None:
        self._learner = config.learner_class(config=config, run_spec=run_spec)
        self._learner.build()
        self.module, self.pool = self._learner.module, self._learner.pool

    def foreach_learner(self, func: Callable[[StackLearner], Any]) -> list[Any]:
        return [func(self._learner)]

    def store(self, fragments: dict[int, Fragment]) -> None:
        self._learner.store(fragments)


class Shards(Learners):
    def __init__(self, config: Any, run_spec: RunSpec) -> None:
        self.module = PopulationModule(model_config={"groups": dict(enumerate(run_spec.groups))})
        self.pool = make_pool(1)
        self._stacks: list[list[int]] = [[] for _ in range(run_spec.settings.shards)]
        sizes = [group.seats.size for group in run_spec.groups]
        for at in sorted(range(len(sizes)), key=lambda at: -sizes[at]):
            min(self._stacks, key=lambda stacks: sum(sizes[each] for each in stacks)).append(at)
        self.actors = [
            actor_class(config.learner_class).remote(
                config=config, run_spec=run_spec, stacks=sorted(stacks)
            )
            for stacks in self._stacks
        ]
        self._storing: list[ray.ObjectRef] = []
        try:
            self._change(lambda learner: learner.build())
        except BaseException:
            self.shutdown()
            raise

    def foreach_learner(self, func: Callable[[StackLearner], Any]) -> list[Any]:
        """Weights that a user wrote through `get_module` go to their shards first."""
        written = self.module.get_state(self.module.handed_out())

        def call(learner: StackLearner) -> Any:
            if written:
                learner.module.set_state(written)
            return func(learner)

        storing, self._storing = self._storing, []
        try:
            ray.get(storing)
            return ray.get([actor.apply.remote(call) for actor in self.actors])
        except ray.exceptions.RayTaskError as error:
            raise real_error(error) from None
        except ray.exceptions.RayError as error:
            raise TrainingError(
                "A shard died, and its agents' state with it. Continue from the last checkpoint "
                f"with --resume. Ray reports: {error}"
            ) from None

    def _change(self, func: Callable[[StackLearner], Any]) -> list[Any]:
        """It fetches the new weights too."""
        answers = self.foreach_learner(
            lambda learner: (func(learner), learner.module.stacked_weights())
        )
        for _, weights in answers:
            self.module.assign(weights)
        return [result for result, _ in answers]

    def store(self, fragments: dict[int, Fragment]) -> None:
        for actor, stacks in zip(self.actors, self._stacks, strict=True):
            own = {at: fragments[at].packed() for at in stacks if at in fragments}
            self._storing.append(actor.store.remote(own))

    def shutdown(self) -> None:
        super().shutdown()
        if ray.is_initialized():
            for actor in self.actors:
                ray.kill(actor)
