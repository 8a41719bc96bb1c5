"""Release 0.1 took any count, so a run may hold 10^20 to mean "never". The limit means the same."""

from typing import Any

from dmfg_rllib.validation import MOST_COUNT

_OF_LEARNING = ("lr_decay_steps", "anneal_steps", "target_every")


def capped(settings: Any) -> Any:
    """Stored settings, with the counts that are above the limit lowered to it, in place."""
    if not isinstance(settings, dict):
        return settings
    _cap(settings, "games", "agent_steps", "minutes", "iteration_rounds")
    _cap(settings.get("checkpoint"), "keep")
    _cap(settings.get("evaluation"), "every")
    for game in ("game", "practice"):
        _cap(settings.get(game), "max_steps")
    agents = settings.get("agents")
    for layer in (settings, *(agents.values() if isinstance(agents, dict) else ())):
        if isinstance(layer, dict):
            _cap(layer.get("learning"), *_OF_LEARNING)
    return settings


def _cap(section: Any, *counts: str) -> None:
    for name in counts if isinstance(section, dict) else ():
        if isinstance(section.get(name), int | float):
            section[name] = min(section[name], MOST_COUNT)
