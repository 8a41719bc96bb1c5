"""What a user must be told although the work goes on."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class RunWarning(UserWarning):
    """About a run: it is unfinished, say, or its newest checkpoint is damaged."""


def notify(message: str) -> None:
    warnings.warn(message, RunWarning, stacklevel=2)


@contextmanager
def plain_notices() -> Iterator[None]:
    """For the command line: each notice once, without the source line that gave it."""
    usual, shown = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if category is not RunWarning:
            usual(message, category, *where)
        elif str(message) not in shown:
            shown.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings(action="always", category=RunWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield
