"""Short names for algorithms. A class that is named as text is imported only when it is used."""

from collections.abc import Callable
from typing import Any

ALGORITHMS: dict[Any, str | Callable[..., Any]] = {}


def register_algorithm(name: str, rule: str | type) -> None:
    """Let `name`, in lower case, stand for an `UpdateRule` class or its `module:Class`."""
    ALGORITHMS[name] = rule
