"""Which networks a policy has, and what goes into each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmfg_rllib.agents.settings import ALGORITHMS, LearningSettings, Rule, Source
from dmfg_rllib.envs.spec import Kind
from dmfg_rllib.settings_model import Code

# Weights, optimiser state or sums, by name.
Arrays = dict[str, np.ndarray]


_OF_RULE = {
    "q-learning": (
        *("temperature", "initial_temperature", "anneal_steps", "n_step", "samples_per_step"),
        *("replay_size", "target_every", "double_q", "hindsight"),
    ),
    "actor-critic": (
        *("actor_lr", "advantage_steps", "entropy_bonus", "ratio_clip", "normalise_advantages"),
        *("epochs", "actor_sees_mean_field"),
    ),
}
_OF_PREDICTION = ("mean_field_hidden", "mean_field_network", "mean_field_lr", "hindsight")


def heeds_neighbours(algo: str, learning: LearningSettings) -> bool:
    return ALGORITHMS[algo][1] != "none" or learning.crowd_damping


def unused_settings(algo: str, learning: LearningSettings) -> dict[str, str]:
    """The `learning.` settings that have no effect on such a policy, and why."""
    rule, source = ALGORITHMS[algo]
    foreign = [name for other, names in _OF_RULE.items() if other != rule for name in names]
    foreign += _OF_PREDICTION if source != "predicted" else ()
    foreign += ["matched"] if source != "observed" else ()
    foreign += ["mean_field_gain"] if source == "none" else ()
    unused = {}
    if learning.network:
        unused["hidden"] = "learning.network replaces those layers"
    if learning.mean_field_network:
        unused["mean_field_hidden"] = "learning.mean_field_network replaces those layers"
    if learning.initial_temperature is None:
        unused["anneal_steps"] = "learning.initial_temperature is not set"
    return unused | dict.fromkeys(foreign, f"{algo} does not use it")


@dataclass(frozen=True)
class NetworkSpec:
    """One network of a policy."""

    mean_size: int
    outputs: int
    hidden: tuple[int, ...]
    custom: Code | None
    lr: float
    starts_even: bool = False  # whether a new built-in network's outputs are all nearly equal


@dataclass(frozen=True)
class PolicySpec:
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
    def heads(self) -> dict[str, NetworkSpec]:
        settings, actions, width = self.learning, self.kind.actions, sum(self.blocks)
        mean_size = 0 if self.source == "none" else width
        body = (settings.hidden, settings.network)
        # In an agent's own units, random first preferences would be several temperatures large.
        even = settings.reward_scale is None
        if self.rule == "q-learning":
            heads = {"q_network": NetworkSpec(mean_size, actions, *body, settings.lr, even)}
        else:
            seen = mean_size * settings.actor_sees_mean_field
            heads = {
                "actor": NetworkSpec(seen, actions, *body, settings.actor_lr, even),
                "critic": NetworkSpec(mean_size, 1, *body, settings.lr),
            }
        if self.source == "predicted":
            body = (settings.mean_field_hidden, settings.mean_field_network)
            heads["mean_field_network"] = NetworkSpec(
                width, width + len(self.blocks), *body, settings.mean_field_lr
            )
        return heads
