"""The built-in games by name. Each is imported only when it is asked for."""

import importlib

from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.errors import unknown
from dmfg_rllib.settings_model import Code

_FINITE = "equilibrium.agents:FiniteSettings"

BUILT_IN = {
    "battle": "envs.grid.battle:BattleSettings",
    "combined-arms": "envs.grid.combined_arms:CombinedArmsSettings",
    "gather": "envs.grid.gather:GatherSettings",
    "tiger-deer": "envs.grid.tiger_deer:TigerDeerSettings",
    "ride-pool": "ridepool.game:RidePoolGame",
    "left-right": _FINITE,
    "rock-paper-scissors": _FINITE,
    "beach-bar": _FINITE,
    "susceptible-infected": _FINITE,
    "crowd-grid": _FINITE,
    "taxis-and-vans": _FINITE,
    "finite": _FINITE,  # a user's, named by game.rules
}


def _is_users_code(name: Code) -> bool:
    return callable(name) or ":" in str(name)


def canonical(name: Code) -> Code:
    """A built-in game's name as the catalogue spells it. A user's game stays as it is."""
    if _is_users_code(name):
        return name
    spelt = str(name).strip().lower().replace("_", "-")
    if spelt not in BUILT_IN:
        raise unknown("game", name, BUILT_IN)
    return spelt


def settings_class(name: Code) -> type[GameSettings]:
    path = (
        "envs.user_game:UserGameSettings"
        if _is_users_code(name)
        else BUILT_IN[str(canonical(name))]
    )
    module, _, cls = path.partition(":")
    return getattr(importlib.import_module(f"dmfg_rllib.{module}"), cls)
