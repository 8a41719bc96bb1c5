"""Which code a user's module stands for: itself, and all that its import statements reach."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, resolve_name
from pathlib import Path

_NOT_THE_USERS = {*sys.stdlib_module_names, "__main__", "dmfg_rllib"}
_distributions = cache(packages_distributions)


def code_behind(module: str) -> dict[str, str]:
    """A digest for each of the user's own modules, and the version of each installed package.

    It names no path, so it is the same on every node of a cluster.
    """
    found: dict[str, str] = {}
    pending, seen = [module], set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        top = name.partition(".")[0]
        if top in _NOT_THE_USERS or (spec := _find(name)) is None:
            continue
        pending.append(name.rpartition(".")[0] or name)
        if not (spec.origin and spec.has_location):  # a package without an __init__.py
            continue
        file = Path(spec.origin)
        if {"site-packages", "dist-packages"} & set(file.parts) and top in _distributions():
            found |= {f"the package {each}": version(each) for each in _distributions()[top]}
            continue
        contents = file.read_bytes()
        with suppress(SyntaxError, ValueError):  # compiled code counts by its bytes
            tree = ast.parse(contents)
            package = name if spec.submodule_search_locations else name.rpartition(".")[0]
            pending += _imported(tree, package)
            contents = ast.unparse(tree).encode()  # comments and layout change no result
        found[f"the module {name}"] = hashlib.sha256(contents).hexdigest()[:20]
    return found


def _find(name: str) -> ModuleSpec | None:
    """Without importing its parents, as `find_spec` alone would."""
    top, *parts = name.split(".")
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)
    for part in parts:
        if not (spec and spec.submodule_search_locations):
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def _imported(tree: ast.AST, package: str) -> Iterator[str]:
    """Inside functions too. What `from x import y` names may be a module or not."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package
                source = resolve_name("." * node.level + (node.module or ""), package)
                yield from (source, *(f"{source}.{alias.name}" for alias in node.names))
