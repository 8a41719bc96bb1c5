"""Algorithms by name, and the `learning.` settings that each declares."""

import inspect
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict

from dmfg_rllib.algorithms.actor_critic import ActorCritic
from dmfg_rllib.algorithms.q_learning import DMFGQL, MFQ
from dmfg_rllib.algorithms.rule import UpdateRule
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.mean_field.estimators import Predicted
from dmfg_rllib.registry import ALGORITHMS, spelt
from dmfg_rllib.settings_model import Code, SettingsModel, as_name, load_code
from dmfg_rllib.validation import validate


class LearningSettings(ActorCritic.Settings, MFQ.Settings, DMFGQL.Settings, Predicted.Settings):
    """Each algorithm uses those that it declares, and your own may declare more."""

    # Further ones are checked by their algorithm, which reading a run must not import.
    model_config = ConfigDict(extra="allow")


def canonical(algo: Any) -> Any:
    if callable(algo) or ":" in str(algo):
        return algo
    if spelt(algo) not in ALGORITHMS:
        raise unknown("algorithm", algo, ALGORITHMS)
    return spelt(algo)


# A registered name, an `UpdateRule` class, or `module:Class`.
Algo = Annotated[Code, BeforeValidator(canonical)]


def is_users_code(algo: Algo) -> bool:
    return algo not in ALGORITHMS


def rule_of(algo: Algo) -> type[UpdateRule]:
    """This imports a user's code."""
    rule: Any = load_code(ALGORITHMS.get(algo, algo))
    if UpdateRule not in getattr(rule, "__mro__", ()):
        raise InputError(f"The algorithm {as_name(algo)} is not a subclass of UpdateRule.")
    for part in (rule, rule.estimator, rule.distribution):
        if inspect.isabstract(part):
            missing = ", ".join(sorted(part.__abstractmethods__))
            raise InputError(f"{as_name(part)} must define {missing}.")
    if not issubclass(rule.Settings, UpdateRule.Settings):
        raise InputError(f"The Settings of {as_name(algo)} must extend UpdateRule.Settings.")
    return rule


def learns(algo: Algo) -> bool:
    """It imports no user's code."""
    return is_users_code(algo) or rule_of(algo).learns


def declared_by(algo: Algo) -> dict[str, Any]:
    """The algorithm's settings, with their pydantic fields."""
    rule = rule_of(algo)
    return rule.estimator.Settings.model_fields | rule.Settings.model_fields


def settings_of(algo: Algo, learning: LearningSettings) -> tuple[Any, Any]:
    """The rule's own settings, and its estimator's."""

    def own(model: type[SettingsModel]) -> SettingsModel:
        values = {name: value for name, value in learning if name in model.model_fields}
        return validate(model, values, "learning")

    rule = rule_of(algo)
    return own(rule.Settings), own(rule.estimator.Settings)


def unused_settings(algo: Algo, learning: LearningSettings, names: Any) -> dict[str, str]:
    """Of the `learning.` settings in `names`, those without effect on such a policy, and why."""
    of_rule, of_estimator = settings_of(algo, learning)
    foreign = set(names) - declared_by(algo).keys()
    reason = f"{as_name(algo)} does not use it"
    return of_rule.unused() | of_estimator.unused() | dict.fromkeys(foreign, reason)
