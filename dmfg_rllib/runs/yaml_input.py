"""Settings as users write them: YAML files and `--set KEY=VALUE`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.layers import Layer, merge, nest
from dmfg_rllib.runs.storage import Folder


class _Loader(yaml.SafeLoader):
    """PyYAML would keep the last of two equal keys silently, and read 1e-3 as text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"'{key.value}' is set twice", key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """It quotes text that the loader would read as a number."""


for _dialect in (_Loader, _Dumper):
    _dialect.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
    )


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin} is not valid YAML{line}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin} is not valid YAML in UTF-8: {error}") from None


def as_yaml(data: Any) -> bytes:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True).encode()


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def read_yaml(path: str | Path) -> dict:
    """From a disk, or from a storage URI such as that of a search's best.yaml."""
    parent, slash, name = str(path).rpartition("/")
    try:
        data = _parse(Folder.at(parent + slash).read(name), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} should hold `key: value` lines, such as `game: battle`.")
    return data


def read_assignments(assignments: Iterable[str]) -> Layer:
    layers = []
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not key or not text:
            raise InputError(f"--set takes KEY=VALUE, not '{assignment}'.")
        layers.append(nest(key, _parse(text, f"The value of --set {key}")))
    return merge(*layers)
