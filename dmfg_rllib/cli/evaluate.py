"""`dmfg evaluate`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from dmfg_rllib.cli.options import Assignments, MatchSeed, Run, Trust

_RECORD = ("games", "wins", "losses", "draws")
_RULES = {
    "teams": "Sides are swapped each game. More survivors wins; reward breaks a tie.",
    "seats": "All share each game, and seats rotate. The highest reward wins.",
    "score": "Each plays alone, on the same seeds. The higher reward wins.",
}


def evaluate(
    run: Run,
    opponents: Annotated[
        list[str] | None,
        typer.Argument(help="Runs, random (the default), scripted, or bots as module:callable."),
    ] = None,
    games: Annotated[int, typer.Option(min=1, max=1_000_000, help="Games per opponent.")] = 100,
    seed: MatchSeed = 0,
    assignments: Assignments = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    trust: Trust = False,
) -> None:
    """Play a run's frozen policies against opponents."""
    import torch

    from dmfg_rllib.config.yaml_input import read_assignments
    from dmfg_rllib.evaluation.execution import execute
    from dmfg_rllib.evaluation.players import find_contender, open_match

    torch.set_num_threads(1)  # the products are too small to divide
    game, contenders = open_match(run, opponents or [], read_assignments(assignments or []), trust)
    if not opponents and game.spec.contest != "none":
        contenders.append(find_contender("random", game))
    result = execute(game, contenders, games, seed)
    print(json.dumps(result) if as_json else "\n".join(_as_text(run, result)))


def _as_text(run: str, result: dict[str, Any]) -> Iterator[str]:
    yield f"{run} on {result['game']}. {_RULES.get(result.get('contest', ''), '')}".rstrip()
    yield from _measures({key: value for key, value in result.items() if key not in _RECORD})
    for each in result["opponents"]:
        if "wins" in each:
            yield (
                f"  against {each['opponent']}: {_record(each)}; "
                f"reward per agent {each['reward']:.2f} to {each['opponent_reward']:.2f}; "
                f"survivors {each['survivors']:.1f} to {each['opponent_survivors']:.1f}"
            )
    if "wins" in result and len(result["opponents"]) > 1:
        yield f"  overall: {_record(result)}"
    for each in result["opponents"]:
        if "opponent_measures" in each:
            yield each["opponent"]
            yield from _measures(each["opponent_measures"])


def _record(result: dict[str, Any]) -> str:
    return f"{result['wins']} won, {result['losses']} lost, {result['draws']} drawn"


def _measures(measures: dict[str, Any]) -> Iterator[str]:
    for key, value in measures.items():
        if isinstance(value, int | float):
            yield f"  {key.replace('_', ' ')}: {value:{',' if isinstance(value, int) else '.4g'}}"
