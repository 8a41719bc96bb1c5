"""Decentralized Mean Field Games on Ray RLlib."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Imported on first use, so that `load_policy` and `dmfg --help` never load Ray.
_HOMES = {
    "DMFGACConfig": "rllib.algorithms",
    "DMFGQLConfig": "rllib.algorithms",
    "ILConfig": "rllib.algorithms",
    "MFACConfig": "rllib.algorithms",
    "MFQConfig": "rllib.algorithms",
    "load_policy": "runs.loading",
    "parallel_env": "envs.parallel_env",
    "start_ray": "rllib.cluster",
}

__all__ = [
    "DMFGACConfig",
    "DMFGQLConfig",
    "ILConfig",
    "MFACConfig",
    "MFQConfig",
    "load_policy",
    "parallel_env",
    "start_ray",
]

if TYPE_CHECKING:
    from dmfg_rllib.envs.parallel_env import parallel_env
    from dmfg_rllib.rllib.algorithms import (
        DMFGACConfig,
        DMFGQLConfig,
        ILConfig,
        MFACConfig,
        MFQConfig,
    )
    from dmfg_rllib.rllib.cluster import start_ray
    from dmfg_rllib.runs.loading import load_policy


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
