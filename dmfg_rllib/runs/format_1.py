"""Checkpoints of format 1, as those of today's format."""

from typing import Any

import numpy as np

from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.mean_field.shares import shares_of

# The `learning.` settings that it did not have, as its runs behaved.
_ABSENT = {"standardise_observations": False, "crowd_damping": False}


def upgrade_manifest(data: dict[str, Any]) -> dict[str, Any]:
    """Both are raw JSON data, not yet validated."""
    settings = data["settings"] | {"learning": _ABSENT | data["settings"]["learning"]}
    parts = [part | {"size": None} for part in data["parts"]]
    return data | {"settings": settings, "parts": parts}


def upgrade_training_state(state: Arrays, blocks: tuple[int, ...]) -> Arrays:
    """It had one target, neighbours as counts, and an action of -1 at each boundary."""
    state = {name.replace("target.", "target.q_network.", 1): each for name, each in state.items()}
    if (actions := state.get("replay.action")) is not None:
        state |= {"replay.acts": actions >= 0, "replay.action": np.maximum(actions, 0)}
    if (counts := state.pop("replay.counts", None)) is not None:
        state["replay.mean_field"] = shares_of(counts, blocks)
    return state
