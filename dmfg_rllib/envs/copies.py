"""As many copies of a user's game as can run in this process."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from dmfg_rllib.errors import InputError

logger = logging.getLogger(__name__)


def discard(env: Any) -> None:
    """Close a copy that has not started. Its `close` may not expect that."""
    with suppress(Exception):
        env.close()


def make_copies(make: Callable[[], Any], count: int) -> list[Any]:
    """`count` copies, or one if a second cannot start beside the first."""
    envs = [make()]
    if count == 1:
        return envs
    envs[0].reset(seed=0)
    try:
        envs.append(make())
        envs[1].reset(seed=0)
    except Exception as error:
        logger.warning(
            "A second copy of the game cannot start in this process (%s), so its games are "
            "played one at a time. games_at_once=1 does that without trying.",
            error,
        )
        for env in reversed(envs):  # the attempt may have harmed the first
            discard(env)
        return [make()]
    if envs[0] is envs[1]:
        raise InputError(
            "The game's callable must return a new environment on each call, "
            "unless games_at_once is 1."
        )
    return envs + [make() for _ in range(count - 2)]
