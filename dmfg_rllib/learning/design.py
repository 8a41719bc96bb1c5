"""Which networks a policy has, and what goes into each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmfg_rllib.games.spec import Kind
from dmfg_rllib.learning.settings import ALGORITHMS, LearningSettings, Rule, Source
from dmfg_rllib.section import Code

# Weights, optimiser state or sums, by name.
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Head:
    """One network of a policy."""

    mean_size: int
    outputs: int
    hidden: tuple[int, ...]
    custom: Code | None
    lr: float


@dataclass(frozen=True)
class Design:
    algo: str
    learning: LearningSettings
    kind: Kind
    blocks: tuple[int, ...]  # the size of each distribution in the mean field

    @cached_property
    def rule(self) -> Rule:
        return ALGORITHMS[self.algo][0]

    @cached_property
    def source(self) -> Source:
        source = ALGORITHMS[self.algo][1]
        return "matched" if source == "observed" and self.learning.matched else source

    @cached_property
    def acts_on_mean_field(self) -> bool:
        sees = self.rule == "q-learning" or self.learning.actor_sees_mean_field
        return sees and self.source != "none"

    @cached_property
    def learns_in_hindsight(self) -> bool:
        """On m[t], which is known only after the step."""
        asked = self.learning.hindsight and self.rule == "q-learning"
        return self.source == "observed" or (self.source == "predicted" and asked)

    @property
    def target_steps(self) -> int:
        return self.learning.n_step if self.rule == "q-learning" else self.learning.advantage_steps

    @property
    def heads(self) -> dict[str, Head]:
        settings, actions, width = self.learning, self.kind.actions, sum(self.blocks)
        mean_size = 0 if self.source == "none" else width
        body = (settings.hidden, settings.network)
        if self.rule == "q-learning":
            heads = {"q_network": Head(mean_size, actions, *body, settings.lr)}
        else:
            seen = mean_size * settings.actor_sees_mean_field
            heads = {
                "actor": Head(seen, actions, *body, settings.actor_lr),
                "critic": Head(mean_size, 1, *body, settings.lr),
            }
        if self.source == "predicted":
            body = (settings.mean_field_hidden, settings.mean_field_network)
            heads["mean_field_network"] = Head(
                width, width + len(self.blocks), *body, settings.mean_field_lr
            )
        return heads
