"""Refusing what a user has set, if it would not do what it says."""

from collections.abc import Iterator, Sequence

from dmfg_rllib.agents.assignment import PolicySettings, assign_policies, select
from dmfg_rllib.algorithms.catalogue import rule_of, unused_settings
from dmfg_rllib.config.layers import Layer
from dmfg_rllib.config.settings import Settings
from dmfg_rllib.errors import InputError
from dmfg_rllib.mean_field.estimators import NoMeanField
from dmfg_rllib.settings_model import as_name

# A run's config.yaml spells out every setting, in use or not, and no person lists this many.
_LEAST_IN_A_RECORD = 20


def require_effects(layers: Sequence[Layer], runs: Sequence[Settings]) -> None:
    """Each setting in `layers` must have an effect in at least one of the `runs` made from them."""
    chosen = [each for each in layers if len(each.get("learning") or ()) < _LEAST_IN_A_RECORD]
    reasons: dict[str, str] = {}
    in_use = set()
    for run in runs:
        for key, reason in _verdicts(chosen, run):
            if reason is None:
                in_use.add(key)
            else:
                reasons.setdefault(key, reason)
    for key, reason in reasons.items():
        if key not in in_use:
            raise InputError(f"{key} would have no effect: {reason}. Remove it.")


def _verdicts(layers: Sequence[Layer], run: Settings) -> Iterator[tuple[str, str | None]]:
    """Each setting of the layers, with why a policy or the game does not use it, or None."""
    spec = run.game.spec
    policies = assign_policies(spec, run.algo, run.learning, run.agents).values()
    plan_of = {agent: plan for plan in policies for agent in plan.agents}
    of_game = run.game.unused_settings({as_name(plan.algo) for plan in policies})
    if all(
        issubclass(rule_of(plan.algo).estimator, NoMeanField) and not plan.learning.crowd_damping
        for plan in policies
    ):
        blind = f"{as_name(run.algo)} does not look at its neighbours"
        of_game |= {f"mean_field.{name}": blind for name, _ in run.mean_field}
    for layer in layers:
        yield from _of_learning(layer, list(policies), "", of_game)
        for section in ("game", "mean_field"):
            for name in layer.get(section) or ():
                yield f"{section}.{name}", of_game.get(f"{section}.{name}")
        for selector, entry in (layer.get("agents") or {}).items():
            if str(selector) in run.agents:
                plans = [plan_of[spec.agents[seat]] for seat in select(spec, str(selector))]
                yield from _of_learning(entry, plans, f"agents.{selector}.", of_game)
                if entry.get("frozen"):
                    _require_weights(plans)


def _of_learning(
    layer: Layer, plans: Sequence[PolicySettings], prefix: str, of_game: dict[str, str]
) -> Iterator[tuple[str, str | None]]:
    for algo, learning in dict.fromkeys((plan.algo, plan.learning) for plan in plans):
        unused = unused_settings(algo, learning, layer.get("learning") or ())
        for name, value in (layer.get("learning") or {}).items():
            if value is not None and value is not False:  # those ask for nothing
                yield f"{prefix}learning.{name}", of_game.get(f"learning.{name}", unused.get(name))


def _require_weights(plans: Sequence[PolicySettings]) -> None:
    for plan in plans:
        if plan.frozen and not plan.weights_from:
            raise InputError(
                f"'{plan.agents[0]}' is frozen and has no weights_from, so it would play an "
                "untrained policy for ever. Name a run to take its weights from."
            )
