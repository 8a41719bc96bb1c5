"""The `dmfg` entry point: the list of commands, and errors as exit statuses."""

import sys

import typer

from dmfg_rllib.cli import city
from dmfg_rllib.cli.evaluate import evaluate
from dmfg_rllib.cli.output import closed_output_as_hangup
from dmfg_rllib.cli.replay import replay
from dmfg_rllib.cli.report import report
from dmfg_rllib.cli.solve import solve
from dmfg_rllib.cli.study import study
from dmfg_rllib.cli.submit import submit
from dmfg_rllib.cli.train import train
from dmfg_rllib.cli.tune import tune
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.notices import plain_notices

app = typer.Typer(
    help="Decentralized Mean Field Games on Ray RLlib.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(train)
app.command()(evaluate)
app.command()(replay)
app.command()(study)
app.command()(report)
app.command()(tune)
app.command()(submit)
app.command()(solve)
app.add_typer(city.app, name="city")


@app.callback()
def _guard_output(context: typer.Context) -> None:
    if context.invoked_subcommand in ("train", "study"):  # those that save when they are stopped
        context.with_resource(closed_output_as_hangup())


def main() -> None:
    try:
        with plain_notices():
            app()
    except (InputError, TrainingError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
