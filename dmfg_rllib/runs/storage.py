"""A folder on a disk or behind a storage URI, in which a file appears whole or not at all."""

import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlparse

from dmfg_rllib.errors import InputError

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem


class Folder:
    """`Folder.at(location)` gives the right kind. Failures are `OSError`s."""

    def __init__(self, location: str) -> None:
        self.location = location

    @staticmethod
    def at(location: "str | os.PathLike[str] | Folder") -> "Folder":
        text = str(location)
        if text.startswith("file://"):
            text = unquote(urlparse(text).path)
        if "://" in text:
            return _RemoteFolder(text)
        return Folder(str(Path(text).expanduser().absolute()))

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> "Folder":
        address, mark, options = (
            (self.location, "", "") if self.path else self.location.partition("?")
        )
        return type(self)(f"{address.rstrip('/')}/{name}{mark}{options}")

    @property
    def path(self) -> Path | None:
        """None behind a URI."""
        return Path(self.location)

    def names(self) -> list[str]:
        """What it holds; nothing if it does not exist."""
        folder = Path(self.location)
        return sorted(each.name for each in folder.iterdir()) if folder.exists() else []

    def read(self, name: str) -> bytes:
        return Path(self.location, name).read_bytes()

    def write(self, name: str, data: bytes) -> None:
        Path(self.location).mkdir(parents=True, exist_ok=True)
        partial = Path(self.location, f".{name}.partial")
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(partial.with_name(name))
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        Path(self.location, name).unlink(missing_ok=True)

    def delete_all(self) -> None:
        shutil.rmtree(self.location, ignore_errors=True)


class _RemoteFolder(Folder):
    """An object store shows an object only once its upload is complete."""

    @property
    def path(self) -> None:
        return None

    @cached_property
    def _store(self) -> "tuple[FileSystem, str]":
        import pyarrow.fs

        try:
            store, root = pyarrow.fs.FileSystem.from_uri(self.location)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot use the storage URI {self}: {error}") from error
        return store, root.rstrip("/")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.location,)

    def names(self) -> list[str]:
        from pyarrow.fs import FileSelector

        store, root = self._store
        found = store.get_file_info(FileSelector(root, allow_not_found=True))
        return sorted(each.base_name for each in found)

    def read(self, name: str) -> bytes:
        store, root = self._store
        with store.open_input_stream(f"{root}/{name}", compression=None) as file:
            return file.read()

    def write(self, name: str, data: bytes) -> None:
        store, root = self._store
        with store.open_output_stream(f"{root}/{name}", compression=None) as file:
            file.write(data)

    def delete(self, name: str) -> None:
        store, root = self._store
        if name in self.names():
            store.delete_file(f"{root}/{name}")

    def delete_all(self) -> None:
        store, root = self._store
        if self.names():
            store.delete_dir(root)
