"""Checking settings, with one short message for whatever is wrong."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dmfg_rllib.errors import InputError, unknown

Model = TypeVar("Model", bound=BaseModel)

# The limit of a whole-number setting that states none. Sums of such stay within 64 bits.
MOST_COUNT = 10**15
_REASONS = {
    "model_type": "It should be a section of keys",
    "int_parsing_size": "It is too large for a count",
}


def dotted_keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from dotted_keys(field.annotation, f"{prefix}{name}.")


def validate(model: type[Model], data: Any, under: str = "") -> Model:
    """`data` as a `model`. `under` is the key at which the user wrote it."""
    prefix = f"{under}." if under else ""
    try:
        settings = model.model_validate(data)
    except ValidationError as error:
        raise _refusal(model, error.errors()[0], prefix) from None
    _require_counts(settings, prefix)
    return settings


def _require_counts(settings: BaseModel, prefix: str) -> None:
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if isinstance(value, BaseModel):
            _require_counts(value, f"{prefix}{name}.")
        elif (
            isinstance(value, int)
            and value > MOST_COUNT
            and not any(hasattr(rule, "le") or hasattr(rule, "lt") for rule in field.metadata)
        ):
            raise InputError(
                f"Bad value for {prefix}{name}: '{value}'. A count can be at most {MOST_COUNT:,}."
            )


def _refusal(model: type[BaseModel], problem: Mapping[str, Any], prefix: str) -> InputError:
    # Union types add their own names to the path.
    path = [str(part) for part in problem["loc"] if part not in ("str", "callable")]
    key = (prefix + ".".join(path)).rstrip(".")
    if problem["type"] == "extra_forbidden":
        known = list(dotted_keys(model, prefix))
        elsewhere = [each for each in known if each.endswith(f".{path[-1].lower()}")]
        if elsewhere:
            return InputError(f"Unknown setting '{key}'. Did you mean '{elsewhere[0]}'?")
        return unknown("setting", key, known)
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        return cause
    if problem["type"] == "value_error":
        return InputError(f"Bad settings{f' under {key}' if key else ''}: {cause}.")
    reason = _REASONS.get(problem["type"], problem["msg"])
    return InputError(f"Bad value for {key}: {str(problem['input'])[:80]!r}. {reason}.")
