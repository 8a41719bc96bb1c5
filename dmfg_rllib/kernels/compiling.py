"""The decorator of every Numba kernel that is kept on disk between runs.

Numba's own cache refuses to import a kernel that it has nowhere to write, and notices changes only
in the kernel's own file, although callees and constants from other files are compiled into it.
"""

import hashlib
import inspect
import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

_Function = TypeVar("_Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^(?:from|import) dmfg_rllib([\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)
# Windows has no user IDs, and gives every file the owner 0.
_USER = os.geteuid() if os.name == "posix" else 0


def kernel(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit(**options)`, cached if there is a safe place, else compiled by each process."""

    def compiled(function: _Function) -> _Function:
        dispatcher: Any = numba.njit(**options)(function)
        with suppress(RuntimeError):  # no place
            dispatcher._cache = _Cache(function)
        return cast(_Function, dispatcher)

    return compiled


@cache
def _read(file: Path) -> tuple[str, set[Path]]:
    """A file's text, and the files of this package that it imports at its top level."""
    text, modules = file.read_text(encoding="utf-8"), []
    for dotted, names in _IMPORT.findall(text):
        module = _PACKAGE.joinpath(*dotted.split("."))
        modules += [module, *(module / name for name in re.findall(r"\w+", names))]
    files = {each for path in modules for each in (path.with_suffix(".py"), path / "__init__.py")}
    return text, set(filter(Path.is_file, files))


@cache
def _fingerprint(file: Path) -> str:
    """Of the file and all that it imports, however indirectly."""
    files = [file]
    for each in files:
        files += sorted(_read(each)[1].difference(files))
    return hashlib.sha256("\0".join(_read(each)[0] for each in files).encode()).hexdigest()[:16]


def _is_open_to_others(status: os.stat_result, bits: int) -> bool:
    return os.name == "posix" and (status.st_uid not in (0, _USER) or bool(status.st_mode & bits))


class _Private(caching._CacheLocator):
    """A folder of this user's alone, in one of Numba's places: loading a cache runs its code."""

    _cache_path: str

    def get_cache_path(self) -> str:
        return str(Path(self._cache_path, f"kernels-{_USER}"))

    def ensure_cache_path(self) -> None:
        folder = Path(self.get_cache_path())
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_open_to_others(folder.lstat(), stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError(folder)
        super().ensure_cache_path()


class _Chosen(_Private, caching.UserProvidedCacheLocator):
    """In NUMBA_CACHE_DIR."""


class _BesideTheSource(_Private, caching.InTreeCacheLocator):
    """In __pycache__."""


class _AtHome(_Private, caching.UserWideCacheLocator):
    def ensure_cache_path(self) -> None:
        super().ensure_cache_path()
        # Containers often have HOME=/tmp, where another user may own .cache and swap our folder.
        for parent in Path(self.get_cache_path()).resolve().parents:
            status = parent.stat()
            if _is_open_to_others(status, 0 if status.st_mode & stat.S_ISVTX else stat.S_IWOTH):
                raise PermissionError(parent)


class _Files(caching.CompileResultCacheImpl):
    _locator_classes = [_Chosen, _BesideTheSource, _AtHome]  # noqa: RUF012

    def __init__(self, function: Callable[..., Any]) -> None:
        self._sources = _fingerprint(Path(inspect.getfile(function)))
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        # Not in the index: Numba renews that before the data, so others could load the old code.
        return super().get_filename_base(f"{fullname}-{self._sources}", abiflags)


class _Cache(caching.FunctionCache):
    _impl_class = _Files

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk
            super().save_overload(sig, data)
