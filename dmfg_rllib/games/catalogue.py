"""The built-in games by name. Each is imported only when it is asked for."""

from dmfg_rllib.errors import unknown
from dmfg_rllib.games.batch import GameSettings
from dmfg_rllib.importing import import_callable
from dmfg_rllib.section import Code

BUILT_IN = {
    "battle": "grid.battle:BattleSettings",
    "combined-arms": "grid.combined_arms:CombinedArmsSettings",
    "gather": "grid.gather:GatherSettings",
    "tiger-deer": "grid.tiger_deer:TigerDeerSettings",
}


def is_users_code(name: Code) -> bool:
    return callable(name) or ":" in str(name)


def canonical(name: Code) -> Code:
    """A built-in game's name as the catalogue spells it. A user's game stays as it is."""
    if is_users_code(name):
        return name
    spelt = str(name).strip().lower().replace("_", "-")
    if spelt not in BUILT_IN:
        raise unknown("game", name, BUILT_IN)
    return spelt


def settings_class(name: Code) -> type[GameSettings]:
    path = "adapter:UserGameSettings" if is_users_code(name) else BUILT_IN[str(canonical(name))]
    return import_callable(f"dmfg_rllib.games.{path}")  # type: ignore[return-value]
