"""Decentralized Mean Field Games on Ray RLlib."""

import importlib
from typing import TYPE_CHECKING, Any

from dmfg_rllib.registry import register_algorithm, register_game

__version__ = "0.2.0"

# Imported on first use, so that `load_policy` and `dmfg --help` never load Ray.
_PUBLIC = {
    "algorithms.actor_critic": "ActorCritic",
    "algorithms.q_learning": "QLearning",
    "algorithms.rule": "UpdateRule",
    "envs.array_game": "ArrayGame",
    "envs.parallel_env": "parallel_env",
    "envs.settings": "GameSettings",
    "envs.spec": "Agents GameSpec",
    "kernels.sparse": "Rows",
    "mean_field.estimator": "MeanFieldEstimator",
    "policies.distributions": "ActionDistribution Categorical pick",
    "policies.experience": "Experience Timestep Trajectories",
    "policies.networks": "NetworkSpec Networks",
    "rllib.algorithm": "DMFGACConfig DMFGQLConfig ILConfig MFACConfig MFQConfig "
    "MeanFieldAlgorithm MeanFieldConfig",
    "rllib.cluster": "start_ray",
    "rllib.connector": "MeanFieldConnector",
    "rllib.policy_module": "PolicyModule",
    "runs.loading": "load_policy",
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = ["register_algorithm", "register_game", *_HOMES]

if TYPE_CHECKING:
    from dmfg_rllib.algorithms.actor_critic import ActorCritic
    from dmfg_rllib.algorithms.q_learning import QLearning
    from dmfg_rllib.algorithms.rule import UpdateRule
    from dmfg_rllib.envs.array_game import ArrayGame
    from dmfg_rllib.envs.parallel_env import parallel_env
    from dmfg_rllib.envs.settings import GameSettings
    from dmfg_rllib.envs.spec import Agents, GameSpec
    from dmfg_rllib.kernels.sparse import Rows
    from dmfg_rllib.mean_field.estimator import MeanFieldEstimator
    from dmfg_rllib.policies.distributions import ActionDistribution, Categorical, pick
    from dmfg_rllib.policies.experience import Experience, Timestep, Trajectories
    from dmfg_rllib.policies.networks import Networks, NetworkSpec
    from dmfg_rllib.rllib.algorithm import (
        DMFGACConfig,
        DMFGQLConfig,
        ILConfig,
        MeanFieldAlgorithm,
        MeanFieldConfig,
        MFACConfig,
        MFQConfig,
    )
    from dmfg_rllib.rllib.cluster import start_ray
    from dmfg_rllib.rllib.connector import MeanFieldConnector
    from dmfg_rllib.rllib.policy_module import PolicyModule
    from dmfg_rllib.runs.loading import load_policy


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


register_algorithm("dmfg-ql", "dmfg_rllib.algorithms.q_learning:DMFGQL")
register_algorithm("dmfg-ac", "dmfg_rllib.algorithms.actor_critic:ActorCritic")
register_algorithm("mfq", "dmfg_rllib.algorithms.q_learning:MFQ")
register_algorithm("mfac", "dmfg_rllib.algorithms.actor_critic:MFAC")
register_algorithm("il", "dmfg_rllib.algorithms.q_learning:IL")
register_algorithm("neuradp", "dmfg_rllib.ridepool.algorithms:NeurADP")
register_algorithm("co", "dmfg_rllib.ridepool.algorithms:Myopic")

register_game("battle", "dmfg_rllib.envs.grid.battle:BattleSettings")
register_game("combined-arms", "dmfg_rllib.envs.grid.combined_arms:CombinedArmsSettings")
register_game("gather", "dmfg_rllib.envs.grid.gather:GatherSettings")
register_game("tiger-deer", "dmfg_rllib.envs.grid.tiger_deer:TigerDeerSettings")
register_game("ride-pool", "dmfg_rllib.ridepool.game:RidePoolGame")
_FINITE = "dmfg_rllib.equilibrium.agents:FiniteSettings"
register_game("left-right", _FINITE)
register_game("rock-paper-scissors", _FINITE)
register_game("beach-bar", _FINITE)
register_game("susceptible-infected", _FINITE)
register_game("crowd-grid", _FINITE)
register_game("taxis-and-vans", _FINITE)
register_game("finite", _FINITE, adapts="dmfg_rllib.equilibrium:FiniteGame")
