"""Ray's private names are in rllib/internals.py, and in no other file."""

import ast
import importlib
import inspect
import os
import re
from functools import cache
from pathlib import Path

import pytest
from ray._private import ray_constants, services

import dmfg_rllib
from dmfg_rllib.rllib import internals

PACKAGE = Path(dmfg_rllib.__file__).parent
SOURCES = {file.relative_to(PACKAGE).as_posix(): file.read_text() for file in PACKAGE.rglob("*.py")}
OTHERS = sorted(name for name in SOURCES if name != "rllib/internals.py")
# Documented by RLModule, and by Python's named tuples.
PUBLIC = re.compile(r"[^_].*|__\w+__|_?|_forward(_\w+)?|_fields|_asdict|_replace", re.DOTALL)


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)


@cache
def names_in(cls):
    """Of its methods and attributes, with those that only its instances have."""
    return {*vars(cls), *re.findall(r"\bself\.(\w+)", inspect.getsource(cls))}


def private_uses(source, classes):
    """Private names that these classes inherit from Ray, and any on an object but `self`."""
    bases = {base for cls in classes for base in cls.__mro__ if base.__module__.startswith("ray.")}
    inherited, found = set().union(*map(names_in, bases)), set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
            found.add(node.attr)
        # An attribute, a method, a class attribute, or a text for `getattr`.
        names = (getattr(node, field, None) for field in ("attr", "name", "id", "value"))
        found |= inherited.intersection(name for name in names if isinstance(name, str))
    return {name for name in found if not PUBLIC.fullmatch(name)}


def test_the_package_mocks_nothing_and_imports_rays_private_modules_in_one_file():
    for name, source in SOURCES.items():
        private = r"unittest\b" + (r"|ray\b.*\._" if name in OTHERS else "")
        assert not [each for each in imports(source) if re.match(private, each)], name


def test_no_other_file_uses_a_private_attribute_of_rays():
    for name in OTHERS:
        if name.startswith("rllib/") or re.search(r"(import|from) ray\b", SOURCES[name]):
            module = importlib.import_module(f"dmfg_rllib.{name[:-3].replace('/', '.')}")
            classes = [each for each in vars(module).values() if inspect.isclass(each)]
            own = [cls for cls in classes if cls.__module__ == module.__name__]
            assert not private_uses(SOURCES[name], own), name


@pytest.mark.parametrize(
    "source",
    ["self._iteration = 1", "def _setup_logdir(): ...", "getattr(self, '_storage')", "trial._any"],
)
def test_the_check_sees_each_sort_of_use(source):
    from ray.tune import Trainable

    assert private_uses(source, [Trainable])


def test_a_private_node_leaves_ray_and_the_environment_as_they_were(monkeypatch):
    def state():
        return dict(os.environ), ray_constants.ENABLE_RAY_CLUSTER, services.start_api_server

    monkeypatch.setenv("RAY_worker_niceness", "7")
    monkeypatch.delenv("RAY_USAGE_STATS_ENABLED", raising=False)
    before = state()
    with internals.private_node():
        assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
        assert not ray_constants.ENABLE_RAY_CLUSTER
        assert services.start_api_server is not before[2]
    assert state() == before
