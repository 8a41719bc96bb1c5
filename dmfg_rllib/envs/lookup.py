"""From the keys under `game.` to typed settings. Only `settled()` imports a user's code."""

import inspect
import pkgutil
from contextlib import suppress
from typing import Any

from dmfg_rllib.envs.arguments import OpenSettings
from dmfg_rllib.envs.array_game import ArrayGame
from dmfg_rllib.envs.copies import discard
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.envs.user_game import UserGameSettings
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.registry import ADAPTERS, GAMES, spelt
from dmfg_rllib.settings_model import load_code
from dmfg_rllib.validation import validate

# A stored run spells out all its settings, so these tell that it is of a PettingZoo game.
_OF_PETTINGZOO = {"kinds", "states", "contest"}


def game_settings(data: Any) -> GameSettings:
    if isinstance(data, GameSettings):
        return data
    if not isinstance(data, dict) or data.get("name") is None:
        raise InputError("No game is named. Set game.name, to 'battle' for example.")
    if (name := spelt(data["name"])) in GAMES:
        return validate(settings_class(GAMES[name]), data | {"name": name}, under="game")
    return validate(UserGameSettings if data.keys() >= _OF_PETTINGZOO else NamedGame, data, "game")


def _imported(code: str | type) -> Any:
    return pkgutil.resolve_name(code) if isinstance(code, str) else code


def settings_class(code: str | type) -> type[GameSettings]:
    """Of a game class that has all that it needs."""
    game = _imported(code)
    settings = getattr(game, "Settings", game)
    if not (isinstance(settings, type) and issubclass(settings, GameSettings)):
        raise InputError(f"{game.__name__} needs a `class Settings(GameSettings)` inside it.")
    for cls in filter(inspect.isabstract, (game, settings)):
        missing = " and ".join(f"{name}()" for name in sorted(cls.__abstractmethods__))
        raise InputError(f"{cls.__qualname__} must define {missing}. See docs/array-games.md.")
    return settings


class NamedGame(OpenSettings):
    """A game that is not imported yet, or not registered here. Its runs open all the same."""

    def settled(self) -> GameSettings:
        if self.code is None:
            raise unknown("game", self.name, GAMES)
        code, data = load_code(self.code), self.arguments | {"name": self.name}
        if isinstance(code, type) and issubclass(code, ArrayGame | GameSettings):
            return validate(settings_class(code), data, under="game").settled()
        for name, adapted in ADAPTERS.items():
            settings, made = settings_class(GAMES[name]), None
            with suppress(InputError):  # then PettingZoo's adapter says what is wrong
                made = self.call(code, without=settings.model_fields)
                discard(made)
            if isinstance(made, _imported(adapted)):
                data |= {"name": name} | {settings.code_key: self.name}
                return validate(settings, data, under="game").settled()
        return validate(UserGameSettings, data, under="game")

    def for_matches(self, games_at_once: int) -> GameSettings:
        return self.settled().for_matches(games_at_once)

    def make_spec(self) -> GameSpec:
        return self.settled().spec

    def build(self, count: int) -> ArrayGame:
        return self.settled().build(count)
