"""Checking settings, with one short message for whatever is wrong."""

from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dmfg_rllib.errors import InputError, unknown

Model = TypeVar("Model", bound=BaseModel)


def dotted_keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from dotted_keys(field.annotation, f"{prefix}{name}.")


def validate(model: type[Model], data: Any, under: str = "") -> Model:
    """`data` as a `model`. `under` is the key at which the user wrote it."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
    prefix = f"{under}." if under else ""
    # Union types add their own names to the path.
    path = [str(part) for part in problem["loc"] if part not in ("str", "callable")]
    key = (prefix + ".".join(path)).rstrip(".")
    if problem["type"] == "extra_forbidden":
        known = list(dotted_keys(model, prefix))
        elsewhere = [each for each in known if each.endswith(f".{path[-1].lower()}")]
        if elsewhere:
            raise InputError(f"Unknown setting '{key}'. Did you mean '{elsewhere[0]}'?")
        raise unknown("setting", key, known)
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        raise cause
    if problem["type"] == "value_error":
        raise InputError(f"Bad settings{f' under {key}' if key else ''}: {cause}.")
    reason = "It should be a section of keys" if problem["type"] == "model_type" else problem["msg"]
    raise InputError(f"Bad value for {key}: {str(problem['input'])[:80]!r}. {reason}.")
