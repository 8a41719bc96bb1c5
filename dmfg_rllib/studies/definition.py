"""The file that `dmfg study` takes: settings, and a `study:` section that says what to compare."""

import itertools
import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dmfg_rllib.algorithms.catalogue import Algo, canonical
from dmfg_rllib.config.layers import Layer, as_layer, flatten, merge
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import Settings
from dmfg_rllib.config.yaml_input import read_yaml
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.errors import InputError
from dmfg_rllib.evaluation.matches import seating_for
from dmfg_rllib.evaluation.players import find_contender
from dmfg_rllib.runs.lineage import require_unseen
from dmfg_rllib.runs.request import fixed_settings, new_settings
from dmfg_rllib.settings_model import AnyCase, SettingsModel
from dmfg_rllib.studies.sources import Digests
from dmfg_rllib.validation import validate

# Within these, a study starts in seconds.
MOST_ARMS, MOST_RUNS_AND_MATCHES = 1000, 100_000


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _from_one(seeds: Any) -> Any:
    if isinstance(seeds, list):
        return seeds
    if not (str(seeds).isdecimal() and 0 < int(seeds) <= MOST_RUNS_AND_MATCHES):
        raise ValueError(f"give a list, or a count of seeds from 1 to {MOST_RUNS_AND_MATCHES:,}")
    return list(range(1, int(seeds) + 1))


def _distinct(values: list) -> list:
    if len(set(map(repr, values))) < len(values):
        raise ValueError("a value is listed twice")
    return values


Listed = (BeforeValidator(_as_list), AfterValidator(_distinct))


class StudySettings(SettingsModel):
    algos: Annotated[list[Annotated[str, BeforeValidator(canonical)]], *Listed] = []  # noqa: RUF012 (pydantic copies defaults)
    """The algorithms to compare. Each is an arm, under its own name."""
    arms: dict[Annotated[str, BeforeValidator(str)], dict[str, Any]] = {}  # noqa: RUF012
    """Settings by arm: for one of `algos`, or for a further arm under any name."""
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, lt=2**63)]],
        BeforeValidator(_from_one),
        AfterValidator(_distinct),
    ] = Field([1, 2, 3, 4, 5], min_length=1)
    """The training seeds: a list, or N for 1 to N."""
    vary: dict[str, Annotated[list[Any], *Listed, Field(min_length=1)]] = {}  # noqa: RUF012
    """Lists by dotted setting. A `game.` setting makes separate contests; others multiply arms."""
    combine: Annotated[Literal["grid", "singly"], AnyCase] = "grid"
    """`grid` takes every combination of the `game.` settings that vary, `singly` one at a time."""
    games: int = Field(100, ge=1, le=1_000_000)
    """Games in each match of the execution phase."""
    opponents: Annotated[list[str], *Listed] | None = None
    """Whom every run also meets, as in `dmfg evaluate`. By default `scripted`, or else `random`."""

    def opponents_in(self, game: GameSettings) -> list[str]:
        if self.opponents is not None:
            return self.opponents
        return [] if game.spec.contest == "none" else ["scripted" if game.scripted() else "random"]


def arm_folder(condition: str, arm: str) -> str:
    parts = (re.sub(r"[^\w=.+-]+|^\.", "_", part) for part in (condition, arm) if part)
    return "/".join(["runs", *parts])


@dataclass(frozen=True)
class Arm:
    """What is trained once for each seed. Arms of one condition meet each other."""

    condition: str  # the varied game settings, in words; empty if there are none
    name: str
    settings: Settings
    stated: list[str] = field(default_factory=list)  # the fixed settings that the file gives
    sources: Digests = field(default_factory=dict)

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.name, self.condition)))

    def folder(self, seed: int) -> str:
        return f"{arm_folder(self.condition, self.name)}/seed-{seed}"

    def seeded(self, seed: int) -> Settings:
        return self.settings.model_copy(update={"seed": seed})


@dataclass(frozen=True)
class Study:
    title: str
    design: StudySettings
    conditions: dict[str, list[Arm]]
    varied: dict[str, Layer]  # each condition's values, by dotted setting
    opponent_sources: dict[str, dict[str, Digests]] = field(default_factory=dict)  # by condition
    kept_seeds: list[int] = field(default_factory=list)  # begun earlier, and not trained now
    given: Layer = field(default_factory=dict)  # the settings that the file gives to any arm

    @property
    def arms(self) -> list[Arm]:
        return [arm for arms in self.conditions.values() for arm in arms]


def read_study(path: Path, changes: Layer, most_seeds: int | None = None) -> Study:
    """Every arm is checked now, and not in a task an hour from now."""
    of_file = as_layer(read_yaml(path))
    if "study" not in of_file:
        raise InputError(f"{path} has no `study:` section to say what to compare.")
    given = merge(of_file, changes)
    common = [{k: v for k, v in layer.items() if k != "study"} for layer in (of_file, changes)]
    design = validate(StudySettings, given.pop("study"), "study")
    if most_seeds:
        if most_seeds > MOST_RUNS_AND_MATCHES:
            raise InputError(f"--seeds can be at most {MOST_RUNS_AND_MATCHES:,}.")
        design = design.model_copy(update={"seeds": design.seeds[:most_seeds]})
    if any("seed" in layer for layer in (given, design.vary, *design.arms.values())):
        raise InputError("A study takes its seeds from study.seeds. Remove `seed`.")

    of_game = {key: values for key, values in design.vary.items() if key.split(".")[0] == "game"}
    of_arms = {key: values for key, values in design.vary.items() if key not in of_game}
    named = _named_arms(design)
    singly = design.combine == "singly" and of_game
    count = (sum if singly else math.prod)(map(len, of_game.values()))
    count *= len(named) * math.prod(map(len, of_arms.values()))
    if count > MOST_ARMS:
        raise InputError(
            f"The study has {count:,} arms, over all its conditions; the limit is {MOST_ARMS:,}."
        )

    points = [{k: v} for k in of_game for v in of_game[k]] if singly else _grid(of_game)
    conditions: dict[str, list[Arm]] = {}
    of_any_arm: Layer = {}
    algos = [canonical(own["algo"]) for own in (given, *named.values()) if "algo" in own]
    algos += map(canonical, of_arms.get("algo", ()))
    for point in points:
        arms = conditions[_in_words(point)] = []
        for (name, own), values in itertools.product(named.items(), _grid(of_arms)):
            label = f"{name} {_in_words(values)}".strip()
            layers = [*common, own, as_layer(values), as_layer(point)]
            settings, layer = _checked(layers, label, algos), merge(*layers)
            stated = sorted(dict(flatten(layer)).keys() & fixed_settings(settings).keys())
            arms.append(Arm(_in_words(point), label, settings, stated))
            of_any_arm = merge(of_any_arm, layer)
        _require_one_game(arms)
        _require_opponents(arms, design.opponents_in(arms[0].settings.game))
    varied = {_in_words(point): point for point in points}
    study = Study(path.stem, design, conditions, varied, given=of_any_arm)
    if len({arm.folder(0).lower() for arm in study.arms}) < count:
        raise InputError("Two arms' names differ only in letter case or punctuation. Rename one.")
    return study


def _named_arms(design: StudySettings) -> dict[str, Layer]:
    arms: dict[str, Layer] = {algo: {"algo": algo} for algo in design.algos}
    for name, own in design.arms.items():
        if not name.strip():
            raise InputError("An arm under study.arms needs a name.")
        if design.algos and name not in arms and "algo" not in own:
            raise InputError(f"study.arms.{name} is none of study.algos, so it needs an `algo`.")
        arms[name] = merge(arms.get(name, {}), as_layer(own))
    if not arms:
        raise InputError("The study compares nothing. List study.algos, or name study.arms.")
    return arms


def _grid(lists: dict[str, list]) -> list[Layer]:
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def _in_words(values: Layer) -> str:
    return " ".join(
        f"{key.removeprefix('game.').removeprefix('learning.')}="
        + (value if isinstance(value, str) else json.dumps(value, default=str))
        for key, value in values.items()
    )


def _checked(layers: list[Layer], arm: str, algos: list[Algo]) -> Settings:
    try:
        settings = new_settings(*layers, other_algos=algos)
        RunSpec(settings)
        require_unseen("It", settings, settings.game)
        if settings.runners or settings.shards:
            raise InputError("A study spreads whole runs over the CPUs, with no runners or shards.")
    except InputError as error:
        raise InputError(f"In the arm '{arm}': {error}") from None
    return settings


def _require_one_game(arms: list[Arm]) -> None:
    first, *others = arms
    for arm in others:
        game = arm.settings.game
        if first.settings.game.as_played_by(game).model_dump() != game.model_dump():
            raise InputError(
                f"The arms '{first.name}' and '{arm.name}' have different `game.` settings, and "
                "cannot meet. Put the setting under study.vary, or under the arm's `practice.`."
            )


def _require_opponents(arms: list[Arm], opponents: list[str]) -> None:
    game = arms[0].settings.game
    for opponent in opponents:
        if any(arm.name == opponent for arm in arms):
            raise InputError(f"'{opponent}' names both an arm and an opponent. Rename the arm.")
        find_contender(opponent, game)
    if game.spec.contest == "seats":
        seating_for(game.spec, len(arms), 1)  # refuses more arms than seats
