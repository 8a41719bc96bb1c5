"""pyproject.toml declares what the source imports, and requirements.txt lies within its ranges."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
RANGES = {
    canonicalize_name(each.name): each.specifier
    for each in map(Requirement, PROJECT["dependencies"])
}


def imported_modules():
    for file in ROOT.glob("dmfg_rllib/**/*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_every_imported_package_is_declared():
    modules = {name.partition(".")[0] for name in imported_modules()}
    providers = packages_distributions()
    for module in modules - sys.stdlib_module_names - {"dmfg_rllib"}:
        assert RANGES.keys() & map(canonicalize_name, providers[module]), module


def test_every_dependency_has_a_lower_bound_and_a_pin_in_its_range():
    lines = (ROOT / "requirements.txt").read_text().splitlines()[1:]
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    for name, allowed in RANGES.items():
        assert ">=" in str(allowed), name
        assert pins[name] in allowed, name
