"""Settings as nested plain data, before they are checked."""

from collections.abc import Iterator
from typing import Any

Layer = dict[str, Any]


def merge(*layers: Layer) -> Layer:
    """Later layers win, key by key."""
    merged: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                below = merged.get(key)
                value = merge(below if isinstance(below, dict) else {}, value)
            merged[key] = value
    return merged


def flatten(layer: Layer, separator: str = ".", prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in layer.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, separator, f"{prefix}{key}{separator}")
        else:
            yield f"{prefix}{key}", value


def nest(key: str, value: Any) -> Layer:
    """`a.b = 1` as {a: {b: 1}}. `game: NAME` is short for `game.name: NAME`."""
    if key == "game" and not isinstance(value, dict):
        key = "game.name"
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def as_layer(data: dict) -> Layer:
    """Settings whose top-level keys may be dotted."""
    return merge(*(nest(str(key), value) for key, value in data.items()))
