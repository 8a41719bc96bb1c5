"""A study's folder: what it compares, and what has been measured. A report needs nothing else.

docs/studies.md describes the format.
"""

import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field

from dmfg_rllib.envs.spec import Contest
from dmfg_rllib.errors import InputError
from dmfg_rllib.storage import Folder

FORMAT = 2
INDEX, RESULTS = "study.json", "results"

Model = TypeVar("Model", bound=BaseModel)
File = Annotated[str, Field(pattern=r"^[\w-]+\.(json|gif)$")]  # in `results/`


class Inspection(BaseModel):
    """One finished run, looked at alone."""

    numbers: dict[str, float]  # its counters, its traits and the game's own measures
    profiles: dict[str, list[float | None]]  # the game's lists, such as a rate for each hour
    curves: dict[str, list[tuple[float, float]]]  # (agent-steps, the mean over teams)
    versions: dict[str, str]


class Meeting(BaseModel):
    """For each player of a match, the fields of its `Standing`."""

    standings: list[dict[str, list[float]]]


class Entry(BaseModel):
    seed: int
    players: list[str]  # arms and opponents, by name
    file: File


class Condition(BaseModel):
    name: str
    varied: dict[str, Any]
    game: str
    contest: Contest
    settings: dict[str, dict[str, Any]]  # by arm
    opponents: list[str]
    # Format 1 has none of these three, and ranked every game by whichever of two measures it had.
    ranking: dict[str, Literal[1, -1]] = {"service_rate": 1, "exploitability": -1}
    stated: dict[str, list[str]] = {}  # by arm, the settings that the file gave
    sources: dict[str, dict[str, str | None]] = {}  # by arm and opponent
    inspections: list[Entry] = []
    meetings: list[Entry] = []
    replay: Entry | None = None


class Index(BaseModel):
    format: int = FORMAT
    title: str
    seeds: list[int]
    games: int
    conditions: list[Condition]


def read(folder: Folder, name: str, model: type[Model]) -> Model:
    try:
        data = json.loads(folder.read(name))
        if data.get("format", FORMAT) <= FORMAT:
            return model.model_validate(data)
    except (OSError, ValueError, AttributeError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"{name} in {folder} is damaged ({reason}). "
            + ("Run the study again." if name == INDEX else "Remove it, and run the study again.")
        ) from None
    raise InputError(f"{folder} was written by a newer release. Upgrade dmfg-rllib.")
