"""What all typed settings have in common."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

from dmfg_rllib.importing import import_callable, name_of


class SettingsModel(BaseModel):
    """A block of settings. The string under a field is its one piece of documentation."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def unused(self) -> dict[str, str]:
        """Those of its settings that the others leave without effect, and why."""
        return {}


def as_name(code: str | Callable[..., Any]) -> str:
    return code if isinstance(code, str) else name_of(code)


def _lower(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


# A user's function or class: itself in Python, and `module:callable` in files.
Code = Annotated[str | Callable[..., Any], PlainSerializer(as_name, when_used="json")]

# Marks a choice between words that may be typed in any letter case.
AnyCase = BeforeValidator(_lower)


def load_code(code: Code) -> Callable[..., Any]:
    return import_callable(code) if isinstance(code, str) else code
