"""Equilibria of finite mean-field games: define a game, solve it, and certify a policy."""

from dmfg_rllib.equilibrium.assessment import exploitability
from dmfg_rllib.equilibrium.catalogue import GAMES, load_game
from dmfg_rllib.equilibrium.game import AgentType, FiniteGame
from dmfg_rllib.equilibrium.population import population_exploitability
from dmfg_rllib.equilibrium.solution import Solution
from dmfg_rllib.equilibrium.solver import solve

__all__ = [
    "GAMES",
    "AgentType",
    "FiniteGame",
    "Solution",
    "exploitability",
    "load_game",
    "population_exploitability",
    "solve",
]
