"""Ride-pool's two baselines. The game's defaults give each one policy for the whole fleet."""

from dmfg_rllib.algorithms.q_learning import IL


class NeurADP(IL):
    """One value network, learned centrally."""

    only_for = "ride-pool"


class Myopic(IL):
    """`co`: options are scored by the requests that they accept, and no network is asked."""

    only_for, learns = "ride-pool", False
