"""What the rest of a run asks of any game before it is built."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

from dmfg_rllib.envs.array_game import ArrayGame, Player
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.errors import InputError
from dmfg_rllib.settings_model import Code, SettingsModel, as_name


class GameSettings(SettingsModel):
    """The settings under `game.`, and how to build the game that they describe."""

    most_at_once: ClassVar[int] = 32  # the default `games_at_once` of a small population
    agents_wait: ClassVar[bool] = False  # whether agents may sit out steps, or come back
    # The game's own measures that rank players, the first foremost: 1 if more is better, else -1.
    ranking: ClassVar[dict[str, Literal[1, -1]]] = {}
    path_settings: ClassVar[tuple[str, ...]] = ()  # `dmfg submit` makes these absolute
    game_class: ClassVar[type[ArrayGame]]  # set by the game that has these as its `Settings`
    code_key: ClassVar[str] = "name"  # the setting that names a user's code

    name: Code
    """A registered game, or `module:Name` of an ArrayGame or a PettingZoo parallel environment."""

    @property
    def label(self) -> str:
        return as_name(self.code or self.name)

    @property
    def code(self) -> Code | None:
        """The user's code that building the game would import."""
        code = getattr(self, self.code_key)
        return code if callable(code) or ":" in str(code) else None

    def as_played_by(self, other: "GameSettings") -> "GameSettings":
        """This game, with those of another run's game settings that belong to its players."""
        return self

    def as_stored(self, spec: GameSpec) -> "GameSettings":
        """These settings, with whatever it takes to give the spec that a run stored with them."""
        return self

    def for_matches(self, games_at_once: int) -> "GameSettings":
        """This game, for judging a run that was trained with so many games at once."""
        return self

    def settled(self) -> "GameSettings":
        """These settings, completed by whatever has to be imported or read for that."""
        return self

    @abstractmethod
    def make_spec(self) -> GameSpec:
        """Who plays, and what they see and do: `GameSpec.of(Agents(...), ...)`."""

    @cached_property
    def spec(self) -> GameSpec:
        if not isinstance(spec := self.make_spec(), GameSpec):
            raise InputError(f"make_spec() of {self.label} must return GameSpec.of(Agents(...)).")
        return spec

    def build(self, count: int) -> ArrayGame:
        """`count` games, or fewer if so many cannot run in one process."""
        if not hasattr(games := self.game_class(self, count), "seeds"):
            raise InputError(f"{self.label} must call super().__init__(settings, count).")
        return games

    def agent_ids(self) -> Sequence[Any]:
        """The agents' IDs as the game spells them: a user's may be numbers."""
        return self.spec.agents

    def defaults(self, algo: str) -> dict[str, Any]:
        """The settings that suit this game better than the general defaults do.

        Under `by_rule` it may give `learning.` settings by the name of an update rule's class.
        """
        return {}

    def unused_settings(self, algos: set[str]) -> dict[str, str]:
        """The settings, by dotted key, that this game ignores under these algorithms, and why."""
        return {}

    def default_length(self) -> dict[str, Any]:
        """`games` or `minutes`, for a command that gives neither."""
        return {"minutes": 2.0}  # a game may last one step or a million

    def scripted(self) -> Player | None:
        return None

    def typical_entries(self) -> int:
        """About how many values of an observation are not zero, for planning memory."""
        return max(kind.inputs for kind in self.spec.kinds)

    def bytes_per_game(self) -> int:
        return 8 * len(self.spec.agents) * max(kind.inputs for kind in self.spec.kinds)
