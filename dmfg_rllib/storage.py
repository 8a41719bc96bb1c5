"""A folder on a disk or behind a storage URI, in which a file appears whole or not at all."""

import os
import re
import shutil
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlparse

from dmfg_rllib.errors import InputError

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

_PARTIAL = re.compile(r"\..+\.partial")


class UnreachableError(InputError, OSError):
    """A mistake if it comes at the start, and an outage if it comes in the course of a run."""


class Folder:
    """`Folder.at(location)` gives the right kind. Failures are `OSError`s."""

    def __init__(self, location: str, within: Path | None = None) -> None:
        """Writing makes the folder. It never makes `within`, which has moved if it is not there."""
        self.location, self._within = location, within

    @staticmethod
    def at(
        location: "str | os.PathLike[str] | Folder", filesystem: "FileSystem | None" = None
    ) -> "Folder":
        """With a PyArrow `filesystem`, the location is a path on that."""
        if isinstance(location, Folder):
            return location
        text = str(location)
        if filesystem is not None and "://" in text:
            raise InputError(f"With filesystem=, give a path on it, and not the URI {text}.")
        if filesystem is not None and filesystem.type_name != "local":
            return _FileSystemFolder(text, filesystem)
        if text.startswith("file://"):
            text = unquote(urlparse(text).path)
        if "://" in text:
            return RemoteFolder(text)
        return Folder(str(Path(text).expanduser().absolute()))

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location.rstrip('/')}/{name}", self._within)

    @property
    def path(self) -> Path | None:
        """None behind a URI."""
        return Path(self.location)

    def names(self) -> list[str]:
        """What it holds, without files that are half written; nothing if it does not exist."""
        try:
            names = [each.name for each in Path(self.location).iterdir()]
        except FileNotFoundError:
            return []
        return sorted(name for name in names if not _PARTIAL.fullmatch(name))

    def sizes(self) -> dict[str, int]:
        """In bytes, by name."""
        return {name: Path(self.location, name).stat().st_size for name in self.names()}

    def read(self, name: str) -> bytes:
        return Path(self.location, name).read_bytes()

    def write(self, name: str, data: bytes) -> None:
        self._make()
        partial = Path(self.location, f".{name}.partial")
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(partial.with_name(name))
        finally:
            partial.unlink(missing_ok=True)

    def _make(self) -> None:
        folder = Path(self.location)
        if self._within is None:
            folder.mkdir(parents=True, exist_ok=True)
        for each in reversed((folder, *folder.parents)):
            if self._within in each.parents:
                each.mkdir(exist_ok=True)

    def delete(self, name: str) -> None:
        Path(self.location, name).unlink(missing_ok=True)

    def delete_all(self) -> None:
        shutil.rmtree(self.location, ignore_errors=True)


class RemoteFolder(Folder):
    """An object store shows an object only once its upload is complete."""

    @property
    def path(self) -> None:
        return None

    @cached_property
    def store(self) -> "tuple[FileSystem, str]":
        """The file system, and the folder's path on it."""
        import pyarrow.fs

        try:
            store, root = pyarrow.fs.FileSystem.from_uri(self.location)
        except (OSError, ValueError) as error:
            kind = UnreachableError if isinstance(error, OSError) else InputError
            raise kind(f"Cannot use the storage URI {self}: {error}") from error
        return store, root.rstrip("/")

    def __truediv__(self, name: str) -> Folder:
        address, mark, options = self.location.partition("?")
        return RemoteFolder(f"{address.rstrip('/')}/{name}{mark}{options}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.location,)

    def names(self) -> list[str]:
        return sorted(self.sizes())

    def sizes(self) -> dict[str, int]:
        from pyarrow.fs import FileSelector

        store, root = self.store
        found = store.get_file_info(FileSelector(root, allow_not_found=True))
        return {each.base_name: each.size or 0 for each in found}

    def read(self, name: str) -> bytes:
        store, root = self.store
        with store.open_input_stream(f"{root}/{name}", compression=None) as file:
            return file.read()

    def write(self, name: str, data: bytes) -> None:
        store, root = self.store
        with store.open_output_stream(f"{root}/{name}", compression=None) as file:
            file.write(data)

    def delete(self, name: str) -> None:
        store, root = self.store
        if name in self.names():
            store.delete_file(f"{root}/{name}")

    def delete_all(self) -> None:
        store, root = self.store
        if self.names():
            store.delete_dir(root)


class _FileSystemFolder(RemoteFolder):
    """On a file system that the user made, which may have real directories."""

    def __init__(self, location: str, filesystem: "FileSystem") -> None:
        super().__init__(location)
        self.store = filesystem, location.rstrip("/")

    def __truediv__(self, name: str) -> Folder:
        store, root = self.store
        return _FileSystemFolder(f"{root}/{name}", store)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.location, self.store[0])

    def write(self, name: str, data: bytes) -> None:
        store, root = self.store
        store.create_dir(root)
        super().write(name, data)
