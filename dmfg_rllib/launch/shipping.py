"""What a job needs from this machine: the package, its settings and the user's own code."""

import json
import os
import re
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dmfg_rllib
from dmfg_rllib.config.layers import Layer, as_layer, flatten, merge
from dmfg_rllib.config.yaml_input import as_yaml, is_yaml, read_assignments, read_yaml
from dmfg_rllib.errors import InputError
from dmfg_rllib.registry import GAMES, spelt
from dmfg_rllib.runs.folder import MARKER_VARIABLE
from dmfg_rllib.storage import Folder

_NEVER = ("runs", "__pycache__")
# The Jobs server refuses a request with a larger body, which here is the archive.
_MOST_BYTES = 100 * 2**20
# The settings of every game that may name a run. A game declares its own paths.
_RUN_KEYS = ("weights_from", "opponents")


class Command(NamedTuple):
    """A parsed `dmfg` command line."""

    name: str
    source: str  # a game, or a file of settings
    out: str
    assignments: Sequence[str]
    options: Sequence[str]  # the others, each as one word


class Shipment(NamedTuple):
    arguments: list[str]  # as the job will get them
    settings: Layer
    archive: Path
    marker: Path | None  # a file by which the job proves that it shares this directory

    @property
    def variables(self) -> dict[str, str]:
        return {MARKER_VARIABLE: str(self.marker)} if self.marker else {}


def pack(command: Command, includes: list[Path], staging: Path) -> Shipment:
    """Zip the job's files in `staging`, and make its paths independent of this directory."""
    source, made, out = command.source, {}, Folder.at(command.out)
    data = read_yaml(source) if is_yaml(source) else {"game": source}
    settings = merge(as_layer(data), read_assignments(command.assignments))
    if is_yaml(source):
        source = "settings.yaml"
        (staging / source).write_bytes(as_yaml(_anchored("", data, settings)))
        made[Path(source)] = staging / source
    assignments = [_anchored_assignment(each, settings) for each in command.assignments]
    options = [f"--out={out}", *(f"--set={each}" for each in assignments), *command.options]

    package = Path(dmfg_rllib.__file__).parent
    files = {file.relative_to(package.parent): file for file in _files_in(package)}
    files |= {file: file for file in (*_users_code(settings), *_included(includes))}
    _zip(files | made, archive := staging / "job.zip")
    relative = "://" not in command.out and not Path(command.out).expanduser().is_absolute()
    marker = Path.cwd() / f".dmfg-job-{uuid.uuid4().hex}" if out.path and relative else None
    return Shipment([command.name, source, *options], settings, archive, marker)


def _zip(files: dict[Path, Path], target: Path) -> None:
    """Without dates, so that a cluster recognises files that it has already."""

    def require_room() -> None:
        if target.stat().st_size > _MOST_BYTES:
            raise InputError(
                f"Zipped, the job's files are above the {_MOST_BYTES >> 20} MiB that Ray's Jobs "
                "server takes. Put large data on shared storage."
            )

    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for place, file in sorted(files.items()):
            with (
                file.open("rb") as source,
                archive.open(place.as_posix(), "w", force_zip64=True) as member,
            ):
                while block := source.read(2**20):
                    member.write(block)
                    require_room()
    require_room()


def _anchored(key: str, value: Any, settings: Layer) -> Any:
    if isinstance(value, dict):
        return {name: _anchored(str(name), each, settings) for name, each in value.items()}
    if isinstance(value, list):
        return [_anchored(key, each, settings) for each in value]
    named = isinstance(value, str) and value not in ("random", "scripted")
    here = named and os.path.exists(value)  # noqa: PTH110 (Path raises for a long text)
    return str(Path(value).absolute()) if here and _is_path(key, settings) else value


def _is_path(key: str, settings: Layer) -> bool:
    """A game takes seconds to import, so it is asked last. A study may name several."""
    if (name := key.rpartition(".")[2]) in _RUN_KEYS:
        return True
    from dmfg_rllib.envs.lookup import settings_class

    named = [v for k, v in flatten(settings) if f".{k}".endswith((".game", ".game.name"))]
    games = [game for each in named for game in (each if isinstance(each, list) else [each])]
    known = [GAMES[game] for game in map(spelt, games) if game in GAMES]
    return any(name in settings_class(game).path_settings for game in known)


def _anchored_assignment(assignment: str, settings: Layer) -> str:
    (key, value), *others = flatten(read_assignments([assignment]))
    anchored = _anchored(key, value, settings)
    if others or anchored == value:
        return assignment
    return f"{key}={json.dumps(anchored, ensure_ascii=False)}"


def _files_in(folder: Path) -> Iterator[Path]:
    """Without hidden files, environments and runs."""
    for entry in folder.iterdir():
        if entry.name.startswith(".") or (entry / "pyvenv.cfg").exists():
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and (entry.name not in _NEVER or (entry / "__init__.py").exists()):
            yield from _files_in(entry)


def _users_code(settings: Layer) -> Iterator[Path]:
    """If the settings name a module of this directory: the Python files that it could import."""
    modules = set(re.findall(r"([A-Za-z_]\w*)[\w.]*:[A-Za-z_]", repr(settings)))
    if not any(Path(f"{module}.py").is_file() or Path(module).is_dir() for module in modules):
        return
    yield from Path().glob("*.py")
    for folder in Path().iterdir():
        is_code = folder.is_dir() and (folder.name in modules or (folder / "__init__.py").exists())
        if is_code and folder.name != "dmfg_rllib":
            yield from (file for file in _files_in(folder) if file.suffix == ".py")


def _included(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.exists() or not path.resolve().is_relative_to(Path.cwd().resolve()):
            raise InputError(f"--include takes a file or folder inside this directory, not {path}.")
        inside = path.resolve().relative_to(Path.cwd().resolve())
        yield from _files_in(inside) if inside.is_dir() else [inside]
