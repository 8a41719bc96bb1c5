"""Users' own code, named as `module:callable`."""

import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dmfg_rllib.errors import InputError


def import_callable(path: str) -> Callable[..., Any]:
    """What `module:callable` names. Modules in the working directory are found too."""
    module_name, _, name = path.partition(":")
    if not module_name or not name or module_name.startswith("."):
        raise InputError(f"'{path}' is not of the form module:callable.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = functools.reduce(getattr, name.split("."), importlib.import_module(module_name))
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"Cannot import '{path}': {error}") from error
    if not callable(found):
        raise InputError(f"'{path}' is a {type(found).__name__}, not a function or a class.")
    return found


def name_of(code: Callable[..., Any]) -> str:
    """The `module:callable` name under which a run records a function or a class."""
    named = code if hasattr(code, "__qualname__") else type(code)
    return f"{named.__module__}:{named.__qualname__}"
