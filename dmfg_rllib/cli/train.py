"""`dmfg train`."""

import shlex
import sys
import time
from typing import Annotated, Any

import typer

from dmfg_rllib.cli.hints import tensorboard_command
from dmfg_rllib.cli.options import Assignments, Trust
from dmfg_rllib.errors import InputError
from dmfg_rllib.notices import notify

_INTERRUPTED = 130


def train(
    game: Annotated[
        str, typer.Argument(help="A built-in game, module:callable, or a YAML file of settings.")
    ],
    algo: Annotated[
        str | None, typer.Option(help="dmfg-ql (default), dmfg-ac, mfq, mfac, il, or module:Class.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(help="The run folder or storage URI. Default: a new one in runs/.")
    ] = None,
    games: Annotated[int | None, typer.Option(help="Stop after this many games in all.")] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Stop after this many minutes in all.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Default: 0.")] = None,
    assignments: Assignments = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    trust: Trust = False,
) -> None:
    """Train every agent of a game under its own policy."""
    from dmfg_rllib.config.effects import require_effects
    from dmfg_rllib.config.layers import as_layer
    from dmfg_rllib.config.memory import require_machine
    from dmfg_rllib.config.run_spec import RunSpec
    from dmfg_rllib.config.yaml_input import is_yaml, read_assignments, read_yaml
    from dmfg_rllib.runs import request
    from dmfg_rllib.runs.checkpoint import Checkpoint
    from dmfg_rllib.runs.folder import never_saved, require_free, require_lasting
    from dmfg_rllib.storage import Folder

    options = {"algo": algo, "seed": seed, "games": games, "minutes": minutes}
    # Either of the two options gives the length, in place of both those of a file.
    length = {} if games is None and minutes is None else {"games": None, "minutes": None}
    layers = [
        as_layer(read_yaml(game) if is_yaml(game) else {"game": game}) | length,
        *(read_assignments([each]) for each in assignments or []),
        {key: value for key, value in options.items() if value is not None},
    ]

    if resume and out is not None and never_saved(Folder.at(out)):
        notify(f"The run {out} ended before its first save. It starts anew, as this command says.")
        resume = False
    if resume:
        if out is None:
            raise InputError("--resume needs --out, the run to continue.")
        require_lasting(Folder.at(out))
        checkpoint = Checkpoint.open(out)
        if str(checkpoint.folder) == str(Folder.at(out)):
            raise InputError(f"{out} is one checkpoint. --resume needs the folder of a whole run.")
        settings = request.continued_settings(checkpoint, layers, trust, "add --trust")
    else:
        settings = request.new_settings(*layers)
        label = f"{settings.game.label}-{settings.algo}".replace(":", "-")
        out = out or f"runs/{label}-{time.strftime('%Y%m%d-%H%M%S')}"
        require_lasting(Folder.at(out))
        require_free(Folder.at(out))
    # Bad settings are refused here, before the seconds that importing RLlib takes.
    require_machine(run_spec := RunSpec(settings))
    if not resume:
        require_effects(layers, [settings])

    from dmfg_rllib.cli.progress import TrainingProgress
    from dmfg_rllib.launch import training

    with TrainingProgress() as progress:
        summary = training.train(run_spec, Folder.at(out), resume, progress.show)
    if summary["folder"] != str(Folder.at(out)):  # it has been renamed
        out = summary["folder"]
    _report(summary, out, resume, " --trust" if settings.named_code() else "")
    if summary["interrupted"]:
        raise typer.Exit(_INTERRUPTED)


def _report(summary: dict[str, Any], out: str, resume: bool, trust: str) -> None:
    run, seconds = shlex.quote(out), summary["train_seconds"]
    lines = [
        f"{summary['games']:,} games, {summary['agent_steps']:,} agent-steps, {seconds:.0f} s.",
        f"The run is in {out}",
        f"  Curves:    {tensorboard_command(out)}",
        f"  Evaluate:  dmfg evaluate {run}{trust}",
    ]
    if summary["interrupted"]:
        game = shlex.quote(summary["game"])
        lines.append(f"  Continue:  dmfg train {game} --out {run} --resume{trust}")
    elif resume and "teams" not in summary:
        lines.insert(0, "The run had already reached a limit. Raise it to go on.")
    elif summary["agent_steps"] and not summary["samples_trained"]:
        lines.insert(0, "No agent took enough steps for one update, so nothing has been learned.")
    print("\n".join(lines), file=sys.stderr)
