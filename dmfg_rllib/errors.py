"""The errors that the command line reports without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the cause; exit status 2."""


class TrainingError(RuntimeError):
    """A run that started well cannot go on. The message names the cause; exit status 1."""


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = [str(each) for each in known]
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {listed}."
    return InputError(f"Unknown {what} '{name}'. {hint}")
