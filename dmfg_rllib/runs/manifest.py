"""`checkpoint.json`: what it holds, its checksum, and its older formats."""

import json
import math
import zlib
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, TypeAdapter, ValidationError

from dmfg_rllib import __version__
from dmfg_rllib.algorithms.catalogue import learns
from dmfg_rllib.config.settings import Settings
from dmfg_rllib.config.stored_counts import capped
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.format_1 import upgrade_manifest
from dmfg_rllib.runs.parts import DamagedError, Part, damaged
from dmfg_rllib.storage import Folder

FORMAT = 2
MANIFEST = "checkpoint.json"

Data = dict[str, Any]
_JSON = TypeAdapter(Data)


class Progress(BaseModel):
    iterations: int = 0
    rounds: int = 0
    games: int = 0
    game_steps: int = 0
    agent_steps: int = 0
    samples_trained: int = 0
    train_seconds: float = 0.0

    def share_of(self, settings: Settings) -> float:
        """How far the run has come towards its nearest limit."""
        return max(
            self.games / (settings.games or math.inf),
            self.agent_steps / (settings.agent_steps or math.inf),
            self.train_seconds / (60 * (settings.minutes or math.inf)),
        )

    def completes(self, settings: Settings) -> bool:
        return self.share_of(settings) >= 1 or not learns(settings.algo)


class Manifest(BaseModel):
    format: int = FORMAT
    written_by: str = __version__
    progress: Progress
    settings: Annotated[Settings, BeforeValidator(capped)]
    spec: GameSpec
    parts: list[Part]


def checksum(data: Data) -> int:
    """Of the values and their order, so that other line endings or indents are no damage."""
    values = {key: value for key, value in data.items() if key != "crc32"}
    return zlib.crc32(json.dumps(values).encode())


def encode(manifest: Manifest) -> bytes:
    data = json.loads(manifest.model_dump_json(fallback=repr))
    return _JSON.dump_json(data | {"crc32": checksum(data)}, indent=1)


def decode(text: bytes, folder: Folder) -> Manifest:
    """`folder` is named in messages. A newer format is not damage, and is never passed over."""
    try:
        data = json.loads(text)
        if data["format"] <= FORMAT:
            has_checksum = data["format"] != 1 or "crc32" in data
            if has_checksum and data["crc32"] != checksum(data):
                raise damaged(folder, f"{MANIFEST} does not match its checksum")
            return Manifest.model_validate(upgrade_manifest(data) if data["format"] == 1 else data)
    except DamagedError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise damaged(folder, f"{where} in {MANIFEST}: {first['msg']}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST} cannot be read ({error})") from None
    raise InputError(
        f"{folder} has the checkpoint format {data['format']}, and this release reads up "
        f"to {FORMAT}. Upgrade dmfg-rllib."
    )
