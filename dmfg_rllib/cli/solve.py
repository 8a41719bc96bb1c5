"""`dmfg solve`: find and certify an equilibrium of a finite game."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from dmfg_rllib.equilibrium import FiniteGame, Solution

SECONDS_BETWEEN_REPORTS = 2.0
STATES_SHOWN = 10


def solve(
    game: Annotated[
        str,
        typer.Argument(
            help="left-right, rock-paper-scissors, beach-bar, susceptible-infected, crowd-grid, "
            "taxis-and-vans, or a module:callable that returns a FiniteGame."
        ),
    ],
    method: Annotated[
        str, typer.Option(help="proximal, or algorithm-1 for the paper's greedy iteration.")
    ] = "proximal",
    tolerance: Annotated[float, typer.Option(help="The exploitability to get below.")] = 1e-5,
    max_iterations: Annotated[int, typer.Option(help="Give up after this many.")] = 5000,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A game setting, such as game.side=100."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the convergence into this new .png, .svg or .pdf.")
    ] = None,
    tables: Annotated[
        bool, typer.Option("--tables", help="Print JSON with Q, the policy and the whole flow too.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Find an equilibrium of a finite game, and report its exploitability."""
    from dmfg_rllib import equilibrium
    from dmfg_rllib.config.yaml_input import read_assignments

    if plot is not None:
        from dmfg_rllib.equilibrium.plot import check_destination, plot_convergence

        check_destination(plot)
    given = read_assignments(each.removeprefix("game.") for each in settings or [])
    finite_game = equilibrium.load_game(game, **given)
    solution = equilibrium.solve(
        finite_game,
        method=method,
        tolerance=tolerance,
        max_iterations=max_iterations,
        on_iteration=_progress_reporter(),
    )
    if as_json or tables:
        print(json.dumps({"game": game, "method": method, **_as_data(solution, tables)}))
    else:
        print(_as_text(finite_game, solution))
    if plot is not None:
        plot_convergence(solution, plot, title=f"{game}, {method}: {solution.outcome}")


def _progress_reporter() -> Callable[[int, float], None]:
    last_report = time.monotonic()

    def report(iteration: int, exploitability: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report >= SECONDS_BETWEEN_REPORTS:
            last_report = time.monotonic()
            print(f"Iteration {iteration}: exploitability {exploitability:.3g}", file=sys.stderr)

    return report


def _as_data(solution: "Solution", with_tables: bool) -> dict[str, Any]:
    def by_type(arrays: dict[str, Any]) -> Any:
        lists = {name: array.tolist() for name, array in arrays.items()}
        return lists if len(lists) > 1 else lists.popitem()[1]

    data = {
        "converged": solution.converged,
        "outcome": solution.outcome,
        "cycle_length": solution.cycle_length,
        "exploitability": solution.exploitability,
        "iterations": solution.iterations,
        "mean_field": by_type({name: flow[-1] for name, flow in solution.mean_field.items()}),
        "residuals": solution.residuals.tolist(),
    }
    if with_tables:
        arrays = {"q": solution.q, "policy": solution.policy, "flow": solution.mean_field}
        data |= {key: by_type(each) for key, each in arrays.items()}
    return data


def _as_text(game: "FiniteGame", solution: "Solution") -> str:
    verdict = {
        "converged": "Converged.",
        "cycle": f"Not converged: it cycles with period {solution.cycle_length}. "
        "The default method can reach a mixed equilibrium.",
        "not an equilibrium": "Not converged: it stopped changing, but short of the tolerance.",
        "iteration limit": "Not converged within the iteration limit.",
    }[solution.outcome]
    lines = [
        verdict,
        f"Iterations: {solution.iterations}",
        f"Exploitability: {solution.exploitability:.3g}",
    ]
    for name, flow in solution.mean_field.items():
        heading = "Mean field at the last step" if game.horizon else "Stationary mean field"
        heading += f" of {name}" if len(game.type_names) > 1 else ""
        heading += ", fullest states" if game.num_states > STATES_SHOWN else ""
        shown = sorted((-flow[-1]).argsort(kind="stable")[:STATES_SHOWN])
        lines.append(f"{heading}:")
        lines += [f"  {flow[-1, state]:.4f}  {game.state_axis.labels[state]}" for state in shown]
    return "\n".join(lines)
