"""A report's figures. Each function gives None if there is nothing to draw."""

import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from dmfg_rllib.agents.forecast import GUESSES
from dmfg_rllib.studies.findings import Findings
from dmfg_rllib.studies.statistics import interval, is_rate

# Okabe and Ito's colours, which stay apart for the colour-blind.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", ":", "-.")
_POINTS = 60
_GUESS_LABELS = ("Prediction", "Last mean action", "Running average")

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # an arm's name is only text
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def as_file(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()


def in_words(name: str) -> str:
    return name.rpartition(".")[2].replace("_", " ").capitalize()


def _with_looks(names: Iterable[str]) -> Iterator[tuple[str, dict[str, str]]]:
    looks = itertools.cycle(itertools.product(_DASHES, _COLOURS))
    for name, (dashes, colour) in zip(names, looks, strict=False):
        yield name, {"label": name, "color": colour, "linestyle": dashes}


def _band(axes: Axes, x: Any, by_seed: np.ndarray, look: dict, rate: bool = False) -> None:
    axes.plot(x, by_seed.mean(axis=0), **look)
    axes.fill_between(x, *interval(by_seed, rate), color=look["color"], alpha=0.18, linewidth=0)


def _curve(axes: Axes, findings: Findings, arm: str, name: str, look: dict) -> None:
    """As far as every seed has come."""
    runs = findings.inspections[arm].values()
    if curves := [np.array(run.curves[name]).T for run in runs if name in run.curves]:
        last = min(steps[-1] for steps, _ in curves)
        first = min(max(steps[0] for steps, _ in curves), last)
        x = np.linspace(first, last, _POINTS)
        by_seed = np.array([np.interp(x, *curve) for curve in curves])
        _band(axes, x, by_seed, look | {"marker": "o" if first == last else ""})
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_xlabel("Agent-steps")


def _with_legend(figure: Figure) -> Figure | None:
    if not (lines := {line.get_label(): line for axes in figure.axes for line in axes.lines}):
        return None
    figure.legend(list(lines.values()), list(map(str, lines)), loc="outside right upper")
    return figure


def learning_curves(findings: Findings) -> Figure | None:
    figure = Figure(figsize=(6.5, 3))
    axes = figure.add_subplot(ylabel="Reward per agent in training")
    for arm, look in _with_looks(findings.arms):
        _curve(axes, findings, arm, "reward", look)
    return _with_legend(figure)


def prediction_errors(findings: Findings) -> Figure | None:
    arms = [arm for arm in findings.arms if findings.numbers(arm, GUESSES[0])]
    columns = min(len(arms), 2)
    rows = -(-len(arms) // 2)
    figure = Figure(figsize=(6.5, 0.4 + 2.4 * rows))
    for place, arm in enumerate(arms):
        axes = figure.add_subplot(rows, columns, place + 1, title=arm, ylabel="Squared error")
        for guess, (_, look) in zip(GUESSES, _with_looks(_GUESS_LABELS), strict=True):
            _curve(axes, findings, arm, guess, look)
        axes.set_ylim(bottom=0)
    return _with_legend(figure)


def cross_play(findings: Findings) -> Figure | None:
    if not findings.duels:
        return None
    arms, players = findings.arms, findings.players
    rates = [[findings.win_rate(arm, player) for player in players] for arm in arms]
    means = np.array([[rate.mean if rate else np.nan for rate in row] for row in rates])
    label_room = 0.07 * max(map(len, players))
    figure = Figure(
        figsize=(1 + label_room + 0.85 * len(players), 1 + label_room / 2 + 0.5 * len(arms))
    )
    axes = figure.add_subplot()
    axes.pcolormesh(means, cmap=mpl.colormaps["RdBu"], vmin=-0.35, vmax=1.35, edgecolors="white")
    for row, column in np.argwhere(~np.isnan(means)):
        rate = rates[row][column]
        assert rate
        spread = f"\n{rate.low:.0%} to {rate.high:.0%}" if rate.seeds > 1 else ""
        text = f"{rate.mean:.0%}{spread}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=8)
    axes.set_xticks(np.arange(len(players)) + 0.5, players, rotation=30, ha="right")
    axes.set_yticks(np.arange(len(arms)) + 0.5, arms)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def profile(findings: Findings, name: str) -> Figure | None:
    """A list that the game measures, named `MEASURE_by_AXIS`."""
    measure, _, over = name.partition("_by_")
    figure = Figure(figsize=(6.5, 3))
    axes = figure.add_subplot(xlabel=in_words(over), ylabel=in_words(measure))
    for arm, look in _with_looks(findings.arms):
        if lists := [run.profiles[name] for run in findings.inspections[arm].values()]:
            _band(axes, np.arange(len(lists[0])), np.array(lists, float), look, is_rate(name))
    return _with_legend(figure)


def sweep(conditions: Sequence[Findings], setting: str) -> Figure | None:
    """The ranking measure against a game setting, where that is all that varies."""
    along = [each for each in conditions if each.condition.varied.keys() == {setting}]
    if len(along) < 2 or not (measure := along[0].ranking_measure):
        return None
    figure = Figure(figsize=(6.5, 3))
    axes = figure.add_subplot(xlabel=in_words(setting), ylabel=in_words(measure))
    for arm, look in _with_looks(along[0].arms):
        numbers = (each.number(arm, measure) for each in along)
        mean, low, high = np.array([each[:3] if each else [np.nan] * 3 for each in numbers]).T
        axes.plot(mean, marker="o", **look)  # type: ignore[arg-type]
        axes.fill_between(range(len(along)), low, high, color=look["color"], alpha=0.18)
    axes.set_xticks(range(len(along)), [str(each.condition.varied[setting]) for each in along])
    return _with_legend(figure)
