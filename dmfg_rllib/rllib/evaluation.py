"""What `Algorithm.evaluate()` returns."""

import logging
from typing import Any

from dmfg_rllib.config.settings import Settings
from dmfg_rllib.envs.recorded import for_validation
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.evaluation import matches
from dmfg_rllib.evaluation.execution import judge
from dmfg_rllib.evaluation.players import Contender
from dmfg_rllib.evaluation.scoring import scores
from dmfg_rllib.rllib.results import game_results
from dmfg_rllib.runs.lineage import require_unseen

logger = logging.getLogger(__name__)


def evaluation_game(settings: Settings) -> GameSettings:
    """Data for validation if the game has any, so that no choice rests on its test data."""
    return for_validation(settings.game) or settings.game


def evaluation_results(
    settings: Settings, me: Contender, opponents: list[Contender]
) -> dict[str, Any]:
    if settings.evaluation.every and not for_validation(settings.game):
        logger.warning("This run has no data set aside for validation, so it gets no scores.")
        return {}
    game = evaluation_game(settings).for_matches(settings.games_at_once)
    games, seed = settings.evaluation.games, settings.seed
    require_unseen("This run", settings, game)
    result = judge(game, me, seed)
    if game.spec.contest != "none":
        own = matches.play(game, [me], games, seed)
        means = (own.returns.mean(axis=0), own.living.mean(axis=0), float(own.lengths.mean()))
        env_runners, result["teams"] = game_results(game.spec, *means)
        result["env_runners"] = env_runners | {"num_episodes": games}
        result["reward"] = float(own.returns.mean())
        if opponents:
            result |= scores(matches.compare(game, [me, *opponents], games, seed))
    elif opponents:
        result["opponents"] = {
            each.name: judge(game.as_played_by(each.trained_on or game), each, seed)
            for each in opponents
        }
    return result
