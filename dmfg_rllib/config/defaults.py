"""The defaults that depend on the game, on the algorithm and on what the user has set."""

from dmfg_rllib.config.layers import Layer, merge
from dmfg_rllib.envs.settings import GameSettings


def defaults_for(game: GameSettings, algo: str, learning: Layer) -> Layer:
    """`learning` holds the `learning.` settings that the user has set."""
    agents, inputs = len(game.spec.agents), max(kind.inputs for kind in game.spec.kinds)
    by_size = {
        "games_at_once": min(max(6400 // agents, 16), game.most_at_once),
        "learning": {
            "replay_size": min(max(2**21 // agents, 1024), 16_384),
            # An update of a small network is cheap, and more of them learn sooner.
            "batch_size": 64 if inputs <= 256 else 256,
        },
    }
    defaults = merge(by_size, game.defaults(algo))
    if "lr" in learning:
        defaults["learning"].pop("lr_decay_steps", None)
    # A user's network may read meaning into the values, as an embedding or a convolution does.
    if learning.get("network") or learning.get("mean_field_network"):
        defaults["learning"]["standardise_observations"] = False
    return defaults
