"""What the settings of a game on recorded data offer: its files, and which part serves what."""

from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from dmfg_rllib.envs.settings import GameSettings


@runtime_checkable
class Recorded(Protocol):
    """One part of its data is for training, one for choosing settings, and one for the test."""

    def data_files(self) -> list[Path]: ...

    def holding_out(self) -> dict[str, Any]:
        """The `game.` settings that set a part aside for choosing."""

    @property
    def validation_is_open(self) -> bool:
        """Whether the settings leave that part unsaid. Those of a stored run never do."""

    def for_validation(self) -> GameSettings | None:
        """The game that scores players on that part, if there is one."""

    def seen_in(self, training: GameSettings) -> str | None:
        """In words, data that this game scores on and that `training` learns from."""


def holding_out(game: GameSettings) -> GameSettings:
    """The game of a new run that is evaluated while it trains."""
    if isinstance(game, Recorded) and game.validation_is_open:
        return game.model_copy(update=game.holding_out())
    return game


def for_validation(game: GameSettings) -> GameSettings | None:
    return game.for_validation() if isinstance(game, Recorded) else game
