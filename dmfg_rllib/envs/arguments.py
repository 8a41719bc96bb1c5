"""Settings of a game that hands its unknown keys to a function, as keyword arguments."""

import inspect
import math
from collections.abc import Callable, Container
from typing import Any

from pydantic import ConfigDict, SerializerFunctionWrapHandler, model_serializer

from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.errors import InputError

_UNSAVED = "<not saved> "


def _fits_json(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _fits_json(each) for key, each in value.items())
    if isinstance(value, list | tuple):
        return all(map(_fits_json, value))
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)


class OpenSettings(GameSettings):
    model_config = ConfigDict(extra="allow")

    @model_serializer(mode="wrap", when_used="json")
    def _mark_unsaved(self, usual: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """An array, an infinity or a numeric key would come back as something else."""
        extra = (self.model_extra or {}).items()
        marks = {key: f"{_UNSAVED}{value!r:.80}" for key, value in extra if not _fits_json(value)}
        return usual(self.model_copy(update=marks))

    @property
    def arguments(self) -> dict[str, Any]:
        for key, value in (self.model_extra or {}).items():
            if isinstance(value, str) and value.startswith(_UNSAVED):
                raise InputError(f"game.{key} cannot be stored in a run, so give it again.")
        return dict(self.model_extra or {})

    def call(self, make: Callable[..., Any], without: Container[str] = ()) -> Any:
        """A callable that takes `max_steps` gets that too."""
        arguments = {key: value for key, value in self.arguments.items() if key not in without}
        try:
            limit = getattr(self, "max_steps", None)
            if limit and "max_steps" in inspect.signature(make).parameters:
                arguments["max_steps"] = limit
            return make(**arguments)
        except InputError:
            raise
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(
                f"Cannot make the game with the settings {arguments}: {error}"
            ) from error
