"""Settings as users write them: YAML files and `--set KEY=VALUE`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from dmfg_rllib.config.layers import Layer, merge, nest
from dmfg_rllib.config.yaml_limits import MOST_BYTES, BeyondLimitError, check_key, check_text
from dmfg_rllib.errors import InputError
from dmfg_rllib.storage import Folder

_MOST_DIGITS = 200


class _Loader(yaml.CSafeLoader):
    """PyYAML would read 1e-3 as text, and 010 as 8."""

    def whole_number(self, node: yaml.ScalarNode) -> int:
        if len(node.value) > _MOST_DIGITS:
            problem = f"a number has more than {_MOST_DIGITS} digits"
            raise BeyondLimitError(problem=problem, problem_mark=node.start_mark)
        return int(node.value) if node.value.isdecimal() else self.construct_yaml_int(node)


class _Dumper(yaml.SafeDumper):
    """It quotes text that the loader would read as a number."""


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.whole_number)
for _dialect in (_Loader, _Dumper):
    _dialect.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
    )


def _hint(text: str | bytes) -> str:
    """These look like spaces, and the parser's message does not name them."""
    data = text if isinstance(text, bytes) else text.encode(errors="replace")
    if not (found := re.search(rb"(?m)^ *\t|:\xc2\xa0", data)):
        return ""
    line = data.count(b"\n", 0, found.end()) + 1
    return f" Line {line} has a tab or a no-break space where YAML needs plain spaces."


@contextmanager
def _blaming(origin: str, text: str | bytes = "") -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        fault = "cannot be used" if isinstance(error, BeyondLimitError) else "is not valid YAML"
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin} {fault}{line}: {error.problem}.{_hint(text)}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{origin} is not valid YAML in UTF-8: {error}") from None
    except (LookupError, AttributeError):
        raise InputError(f"{origin} is not valid YAML: a value does not fit its !!tag.") from None


def _parse(text: str | bytes, origin: str) -> Any:
    with _blaming(origin, text):
        check_text(text)
        return yaml.load(text, _Loader)


def as_yaml(data: Any) -> bytes:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True).encode()


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def _head(folder: Folder, name: str) -> bytes:
    if folder.path is None:
        return folder.read(name)
    with (folder.path / name).open("rb") as file:
        return file.read(MOST_BYTES + 1)


def read_yaml(path: str | Path) -> dict:
    """From a disk, or from a storage URI such as that of a search's best.yaml."""
    parent, slash, name = str(path).rpartition("/")
    try:
        text = _head(Folder.at(parent + slash), name)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    if len(text) > MOST_BYTES:
        raise InputError(f"{path} is larger than {MOST_BYTES >> 20} MiB, the limit for settings.")
    if not isinstance(data := _parse(text, str(path)), dict):
        raise InputError(f"{path} should hold `key: value` lines, such as `game: battle`.")
    return data


def read_assignments(assignments: Iterable[str]) -> Layer:
    layers = []
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not key or not text:
            raise InputError(f"--set takes KEY=VALUE, not '{assignment}'.")
        with _blaming("--set"):
            check_key(key)
        layers.append(nest(key, _parse(text, f"The value of --set {key}")))
    return merge(*layers)
