"""All that is measured of trained agents: matches, and a game's own measures."""

from collections.abc import Sequence
from typing import Any

from dmfg_rllib.agents.extensions import Judges
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.evaluation.matches import compare
from dmfg_rllib.evaluation.players import Contender


def judge(game: GameSettings, contender: Contender, seed: int) -> dict[str, Any]:
    if isinstance(game, Judges) and contender.population:
        return game.judge(contender.population, seed)
    return {}


def execute(
    game: GameSettings, contenders: Sequence[Contender], games: int, seed: int
) -> dict[str, Any]:
    """The first contender's results, with the others' under `opponents`."""
    me, *opponents = contenders
    result: dict[str, Any] = {
        "game": game.label,
        "opponents": [{"opponent": each.name} for each in opponents],
    }
    if game.spec.contest != "none":
        result = compare(game, contenders, games, seed)
    for entry, opponent in zip(result["opponents"], opponents, strict=True):
        theirs = game.as_played_by(opponent.trained_on or game)
        if measures := judge(theirs, opponent, seed):
            entry["opponent_measures"] = measures
    return result | judge(game, me, seed)
