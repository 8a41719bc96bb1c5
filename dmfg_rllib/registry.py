"""Games and algorithms by name. A class that is named as text is imported only when it is used."""

from typing import Any

from dmfg_rllib.errors import InputError

ALGORITHMS: dict[Any, str | type] = {}
GAMES: dict[str, str | type] = {}
ADAPTERS: dict[str, str | type] = {}  # by game: the class of users' objects that it plays


def spelt(name: object) -> str:
    return str(name).strip().lower().replace("_", "-")


def register_algorithm(name: str, rule: str | type) -> None:
    """Name an `UpdateRule` class or its `module:Class`."""
    _register(ALGORITHMS, name, rule)


def register_game(name: str, game: str | type, *, adapts: str | type | None = None) -> None:
    """Name an `ArrayGame` or a `GameSettings` class, or its `module:Class`.

    The game also plays any callable that a user names, if that returns an instance of `adapts`.
    """
    _register(GAMES, name, game)
    if adapts:
        ADAPTERS[spelt(name)] = adapts


def _register(names: dict[str, str | type], name: str, code: str | type) -> None:
    if ":" in name or names.setdefault(spelt(name), code) != code:
        raise InputError(f"Cannot register '{name}': choose a free name with no colon.")
