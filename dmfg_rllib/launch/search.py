"""The file that `dmfg tune` takes: settings, and a `tune:` section that says which to search."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dmfg_rllib.algorithms.catalogue import Algo, canonical
from dmfg_rllib.config.effects import require_effects
from dmfg_rllib.config.layers import Layer, as_layer, flatten, merge
from dmfg_rllib.config.memory import driver_bytes, require_memory
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import LIMITS, Settings, resolve
from dmfg_rllib.config.yaml_input import read_yaml
from dmfg_rllib.envs.recorded import Recorded, for_validation
from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.lineage import require_unseen
from dmfg_rllib.settings_model import AnyCase, SettingsModel
from dmfg_rllib.validation import validate

_MOST_TRIALS = 10_000
_MOST_VALUES = 1000  # each is checked before the first trial

# Population-based training copies checkpoints between trials, so shapes must stay as they are.
_SHAPES = ("hidden", "network", "mean_field_hidden", "mean_field_network", "actor_sees_mean_field")


class Dimension(SettingsModel):
    """Exactly one of these. A plain list is short for `choice`."""

    choice: list[Any] | None = Field(None, min_length=1)
    uniform: tuple[float, float] | None = None
    log_uniform: tuple[float, float] | None = None
    integer: tuple[int, int] | None = None

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("give a list, or one of uniform, log_uniform and integer")
        if (
            not self.choice
            and not (0 if self.log_uniform else -float("inf")) < self.values[0] < self.values[1]
        ):
            raise ValueError("a range is [low, high], and log_uniform needs a low above 0")
        return self

    @property
    def values(self) -> list[Any]:
        """The choices, or the two ends of the range."""
        return list(next(value for _, value in self if value is not None))


def _list_as_choice(value: Any) -> Any:
    return {"choice": value} if isinstance(value, list) else value


class TuneSettings(SettingsModel):
    space: dict[str, Annotated[Dimension, BeforeValidator(_list_as_choice)]] = Field(min_length=1)
    """By dotted setting: a list, or `uniform`, `log_uniform` or `integer` with [low, high]."""
    search: Annotated[Literal["random", "grid", "optuna"], AnyCase] = "random"
    """How trials are chosen. `grid` tries every combination of lists."""
    scheduler: Annotated[Literal["none", "asha", "pbt"], AnyCase] = "none"
    """`asha` stops weak trials early. `pbt` restarts them from strong ones, with new values."""
    trials: int = Field(8, ge=1, le=_MOST_TRIALS)
    """How many trials; `grid` runs each combination once instead."""
    reports: int = Field(4, ge=1)
    """A trial trains for this many iterations, and is evaluated after each."""
    metric: Annotated[Literal["result", "win_rate", "reward_margin", "reward"], AnyCase] = "result"
    """What is maximised. `result` is the win rate against the opponents, with the margin in reward
    to break ties. `reward` is that of self-play, the default where players do not meet."""

    @property
    def count(self) -> int:
        grid = math.prod(len(each.values) for each in self.space.values())
        return grid if self.search == "grid" else self.trials


@dataclass(frozen=True)
class Search:
    given: Layer  # the user's settings, without what is searched
    tune: TuneSettings
    for_trials: Layer  # what makes a trial report its metric

    algos: list[Algo]  # those that it tries

    def settings(self, chosen: Layer) -> Settings:
        """The settings for a full run with these values."""
        return resolve(self.given, as_layer(chosen), other_algos=self.algos)


def read_search(path: Path) -> Search:
    given = as_layer(read_yaml(path))
    if "tune" not in given:
        raise InputError(f"{path} has no `tune:` section to say what to search.")
    section = given.pop("tune")
    algos = _algos_tried(section)
    game = resolve(given, other_algos=algos).game
    if isinstance(game, Recorded):  # for best.yaml too, which so trains as the best trial did
        given = merge(given, {"game": game.holding_out()})
    alone = {"metric": "reward"} if game.spec.contest in ("score", "none") else {}
    tune = validate(TuneSettings, alone | section if isinstance(section, dict) else section, "tune")

    opponents = ["random", "scripted"] if game.scripted() else ["random"]
    defaults = {
        "iteration_rounds": 64,
        "evaluation": {"opponents": opponents * (tune.metric != "reward")},
    }
    trial = merge(defaults, given, dict.fromkeys(LIMITS), {"evaluation": {"every": 1}})
    search = Search(given, tune, trial, algos)
    _check(search)
    return search


def _algos_tried(section: Any) -> list[Algo]:
    space = validate(TuneSettings, section, "tune").space
    keys = [key for key in space if key.rpartition(".")[2] == "algo"]
    return [canonical(algo) for key in keys for algo in space[key].values]


def _check(search: Search) -> None:
    """Try each end of each range now, and not in a trial an hour from now."""
    tune = search.tune
    current = dict(flatten(search.settings({}).as_data()))
    if tune.metric != "reward" and not dict(flatten(search.for_trials))["evaluation.opponents"]:
        raise InputError(f"tune.metric '{tune.metric}' needs evaluation.opponents.")
    if tune.scheduler == "pbt" and tune.search == "optuna":
        raise InputError(
            "tune.scheduler 'pbt' does its own searching; use it with 'random' or 'grid'."
        )
    if tune.count > _MOST_TRIALS:
        raise InputError(f"The grid has {tune.count:,} trials; the limit is {_MOST_TRIALS:,}.")
    if (listed := sum(len(each.values) for each in tune.space.values())) > _MOST_VALUES:
        raise InputError(
            f"tune.space lists {listed:,} values; the limit is {_MOST_VALUES:,}. Give a range."
        )
    trials = []
    for key, dimension in tune.space.items():
        if key in LIMITS or key.startswith(("evaluation", "checkpoint")):
            raise InputError(
                f"'{key}' cannot be searched: tune.reports sets the length of a trial."
            )
        if tune.search == "grid" and not dimension.choice:
            raise InputError(f"tune.search 'grid' needs a list of values for {key}.")
        *_, section, name = ("", *key.split("."))
        if tune.scheduler == "pbt" and (section != "learning" or name in _SHAPES):
            raise InputError(
                f"'pbt' can change only `learning.` settings that keep shapes, not {key}."
            )
        if (dimension.uniform or dimension.log_uniform) and isinstance(current.get(key), int):
            raise InputError(f"{key} is a whole number: search it with `integer` or a list.")
        for value in dimension.values:
            trials.append(search.settings({key: value}))
            _check_trial(trials[-1], f"A trial with {key} = {value}")
    searched = [
        as_layer({key: value}) for key, each in tune.space.items() for value in each.values[:2]
    ]
    require_effects([search.given, *searched], trials)


def _check_trial(settings: Settings, name: str) -> None:
    run_spec = RunSpec(settings)
    require_memory(run_spec, driver_bytes(run_spec), name)
    if (validation := for_validation(settings.game)) is None:
        raise InputError(f"{name} leaves no data to choose on.")
    for game in (validation, settings.game):
        require_unseen(name, settings, game)
