"""What `Algorithm.evaluate()` returns."""

from typing import Any

from dmfg_rllib.analysis import matches
from dmfg_rllib.analysis.execution import judge
from dmfg_rllib.analysis.players import Contender
from dmfg_rllib.analysis.scoring import scores
from dmfg_rllib.rllib.results import game_results
from dmfg_rllib.runs.settings import Settings


def evaluation_results(
    settings: Settings, me: Contender, opponents: list[Contender]
) -> dict[str, Any]:
    game = settings.game.for_matches(settings.games_at_once)
    games, seed = settings.evaluation.games, settings.seed
    result = judge(game, me, seed)
    if game.spec.contest != "none":
        own = matches.play(game, [me], games, seed)
        means = (own.returns.mean(axis=0), own.living.mean(axis=0), float(own.lengths.mean()))
        env_runners, result["teams"] = game_results(game.spec, *means)
        result["env_runners"] = env_runners | {"num_episodes": games}
        result["reward"] = float(own.returns.mean())
        if opponents:
            result |= scores(matches.compare(game, [me, *opponents], games, seed))
    return result
