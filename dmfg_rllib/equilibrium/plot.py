"""A picture of a solver's progress."""

from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dmfg_rllib.equilibrium.solution import Solution
from dmfg_rllib.errors import InputError

FLOOR = 1e-16  # exact zeros are drawn here, since a logarithmic axis has no place for them


def check_destination(path: Path) -> None:
    """Refuse a path that cannot take a plot, or that a plot would overwrite."""
    formats = set(FigureCanvasBase.get_supported_filetypes()) - {"pgf"}  # that one needs TeX
    if path.suffix.lower().removeprefix(".") not in formats:
        raise InputError(f"Cannot plot to '{path}'. End its name in .png, .svg or .pdf.")
    if path.exists():
        raise InputError(f"'{path}' already exists. Remove it, or choose another name.")
    if not path.parent.is_dir():
        raise InputError(f"The folder '{path.parent}' does not exist.")


def plot_convergence(solution: Solution, path: str | Path, title: str = "") -> None:
    """Draw the residual and the exploitability of each iteration, into a new file."""
    check_destination(Path(path))
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    iterations = np.arange(1, solution.iterations + 1)
    curves = {"residual": solution.residuals, "exploitability": solution.exploitabilities}
    for label, curve in curves.items():
        axes.semilogy(iterations, np.maximum(curve, FLOOR), ".-", markersize=4, label=label)
    axes.set(xlabel="iteration", title=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)
    axes.legend()
    try:
        figure.savefig(path, dpi=150)
    except OSError as error:
        raise InputError(f"Cannot write '{path}': {error.strerror}.") from error
