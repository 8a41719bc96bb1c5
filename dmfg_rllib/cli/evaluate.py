"""`dmfg evaluate`."""

import json
from typing import Annotated, Any

import typer

from dmfg_rllib.cli.options import Assignments, MatchSeed, Run, Trust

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

    from dmfg_rllib.analysis.matches import compare
    from dmfg_rllib.analysis.players import open_match
    from dmfg_rllib.runs.yaml_input import read_assignments

    torch.set_num_threads(1)  # the products are too small to divide
    game, contenders = open_match(run, opponents or [], read_assignments(assignments or []), trust)
    result = compare(game, contenders, games, seed)
    print(json.dumps(result) if as_json else _as_text(run, result))


def _as_text(run: str, result: dict[str, Any]) -> str:
    def record(each: dict[str, Any]) -> str:
        return f"{each['wins']} won, {each['losses']} lost, {each['draws']} drawn"

    lines = [f"{run} on {result['game']}. {_RULES[result['contest']]}"]
    lines += [
        f"  against {each['opponent']}: {record(each)}; "
        f"reward per agent {each['reward']:.2f} to {each['opponent_reward']:.2f}; "
        f"survivors {each['survivors']:.1f} to {each['opponent_survivors']:.1f}"
        for each in result["opponents"]
    ]
    if len(result["opponents"]) > 1:
        lines.append(f"  overall: {record(result)}")
    return "\n".join(lines)
