"""Options that several commands have."""

from typing import Annotated

import typer

Run = Annotated[str, typer.Argument(help="A run folder, one of its checkpoints, or a storage URI.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; see docs/settings.md."),
]
Trust = Annotated[
    bool,
    typer.Option("--trust", help="Import the code that a run names: its game or its networks."),
]
MatchSeed = Annotated[int, typer.Option(min=0, help="The seed of the games and the players.")]
