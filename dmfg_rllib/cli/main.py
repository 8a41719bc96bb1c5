"""The `dmfg` entry point: the list of commands, and errors as exit statuses."""

import sys

import typer

from dmfg_rllib.cli.evaluate import evaluate
from dmfg_rllib.cli.train import train
from dmfg_rllib.errors import InputError, TrainingError

app = typer.Typer(
    help="Decentralized Mean Field Games on Ray RLlib.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(train)
app.command()(evaluate)


def main() -> None:
    try:
        app()
    except (InputError, TrainingError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
