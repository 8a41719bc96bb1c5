"""A checkpoint's arrays, as safetensors files whose keys are `OWNER/NAME`."""

import errno
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field

from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.storage import Folder

HOLDINGS = ("weights", "training", "rollout")
PART_FILE = re.compile(rf"({'|'.join(HOLDINGS)})-\d+-[0-9a-f]{{8}}\.safetensors")


class UnreadableError(InputError):
    """A checkpoint cannot be read now. It may be whole, behind a network that is down."""


class DamagedError(UnreadableError):
    """A checkpoint is not as it was written."""


def damaged(folder: Folder, reason: str) -> DamagedError:
    return DamagedError(f"The checkpoint {folder} is damaged: {reason}.")


def unreadable(folder: Folder, file: str, error: OSError) -> UnreadableError:
    if isinstance(error, FileNotFoundError) or error.errno == errno.EIO:
        return damaged(folder, f"{file} cannot be read ({error})")
    return UnreadableError(f"Cannot read {file} of the checkpoint {folder}: {error}")


class Part(BaseModel):
    file: Annotated[str, Field(pattern=r"^[\w-]+\.safetensors$")]
    holds: str  # one of HOLDINGS
    owners: list[str]
    crc32: int
    size: int | None  # in bytes; format 1 did not record it


def write_part(folder: Folder, holds: str, number: int, states: Mapping[str, Arrays]) -> Part:
    tensors = {
        f"{owner}/{name}": np.asarray(array, order="C")
        for owner, state in states.items()
        for name, array in state.items()
    }
    if holds == "weights":
        for name, array in tensors.items():
            if not np.isfinite(array).all():
                raise TrainingError(
                    f"The weights {name} became NaN or infinite, and were not saved."
                )
    data = safetensors.numpy.save(tensors)
    crc32 = zlib.crc32(data)
    # Named by content, so that saving over an older checkpoint leaves that whole until the end.
    file = f"{holds}-{number}-{crc32:08x}.safetensors"
    folder.write(file, data)
    return Part(file=file, holds=holds, owners=list(states), crc32=crc32, size=len(data))


def require_present(folder: Folder, parts: list[Part]) -> None:
    """Each part is there, at its full size. None is read."""
    try:
        sizes = folder.sizes()
    except OSError as error:
        raise unreadable(folder, "the list of parts", error) from None
    for part in parts:
        if part.file not in sizes:
            raise damaged(folder, f"{part.file} is missing")
        if part.size not in (None, sizes[part.file]):
            raise damaged(folder, f"{part.file} has {sizes[part.file]:,} of {part.size:,} bytes")


class SavedStates(Mapping[str, Arrays]):
    """Arrays by owner. A part is read when it is needed, and only the last one stays in memory."""

    def __init__(self, folder: Folder, parts: list[Part]) -> None:
        self._folder = folder
        self._parts = {owner: part for part in parts for owner in part.owners}
        self._loaded: dict[str, Arrays] = {}
        # From an owner and its arrays in an older format, to those of today's.
        self.upgrade: Callable[[str, Arrays], Arrays] | None = None

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __contains__(self, owner: object) -> bool:
        return owner in self._parts

    def __getitem__(self, owner: str) -> Arrays:
        if owner not in self._loaded:
            part = self._parts[owner]
            try:
                data = self._folder.read(part.file)
            except OSError as error:
                raise unreadable(self._folder, part.file, error) from None
            if zlib.crc32(data) != part.crc32:
                raise damaged(self._folder, f"{part.file} does not match its checksum")
            self._loaded = {each: {} for each in part.owners}
            for key, array in safetensors.numpy.load(data).items():
                each, _, name = key.rpartition("/")
                self._loaded.setdefault(each, {})[name] = array
        return self.upgrade(owner, self._loaded[owner]) if self.upgrade else self._loaded[owner]
