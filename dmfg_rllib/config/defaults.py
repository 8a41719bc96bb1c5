"""The defaults that depend on the game, on the algorithm and on what the user has set."""

from dmfg_rllib.algorithms.catalogue import Algo, LearningSettings, declared_by, rule_of
from dmfg_rllib.config.layers import Layer, merge
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.errors import InputError
from dmfg_rllib.settings_model import as_name


def defaults_for(game: GameSettings, algo: Algo, learning: Layer) -> Layer:
    """`learning` holds the `learning.` settings that the user has set."""
    rule = rule_of(algo)
    if rule.only_for not in (None, game.label):
        raise InputError(
            f"{as_name(algo)} is no algorithm for {game.label}, only for {rule.only_for}."
        )
    agents, inputs = len(game.spec.agents), max(kind.inputs for kind in game.spec.kinds)
    by_size = {
        "games_at_once": min(max(6400 // agents, 16), game.most_at_once),
        "learning": {
            "replay_size": min(max(2**21 // agents, 1024), 16_384),
            # An update of a small network is cheap, and more of them learn sooner.
            "batch_size": 64 if inputs <= 256 else 256,
        },
    }
    of_game = dict(game.defaults(as_name(algo)))
    by_rule = of_game.pop("by_rule", {})
    inherited = [{"learning": by_rule.get(base.__name__, {})} for base in reversed(rule.__mro__)]
    defaults = merge(by_size, of_game, *inherited, {"learning": _own_defaults(algo)})
    if "lr" in learning:
        defaults["learning"].pop("lr_decay_steps", None)
    # A user's network may read meaning into the values, as an embedding or a convolution does.
    if learning.get("network") or learning.get("mean_field_network"):
        defaults["learning"]["standardise_observations"] = False
    return defaults


def _own_defaults(algo: Algo) -> Layer:
    """Those that the algorithm adds to the usual ones, or changes."""
    usual = LearningSettings.model_fields
    return {
        name: field.get_default(call_default_factory=True)
        for name, field in declared_by(algo).items()
        if not (field.is_required() or (name in usual and field.default == usual[name].default))
    }
