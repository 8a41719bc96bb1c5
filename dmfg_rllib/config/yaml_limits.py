"""What a YAML text must keep to. This is checked on its events, before anything is built."""

from dataclasses import dataclass
from typing import Any

import yaml

MOST_BYTES = 32 << 20
MOST_VALUES = 2_000_000
MOST_LEVELS = 50
# A long text counts as several values, or aliases could repeat it into gigabytes.
_CHARACTERS_IN_A_VALUE = 32


class BeyondLimitError(yaml.MarkedYAMLError):
    pass


@dataclass
class _Node:
    """Its size with every alias written out."""

    anchor: str | None = None
    values: int = 1
    levels: int = 0
    keys: set[str] | None = None  # if it is a mapping
    text: str | None = None  # if it is a scalar
    children: int = 0

    def add(self, child: "_Node") -> None:
        self.values += child.values
        self.levels = max(self.levels, child.levels + 1)
        self.children += 1


def check_key(key: str, mark: yaml.Mark | None = None) -> None:
    """Each part of a dotted key becomes a level."""
    if key.count(".") >= MOST_LEVELS:
        problem = f"the key '{key[:40]}...' has more than {MOST_LEVELS} parts"
        raise BeyondLimitError(problem=problem, problem_mark=mark)


def check_text(text: str | bytes) -> None:
    mark: Any
    opened, anchored, values = [_Node()], dict[str | None, _Node](), 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        problem, mark = None, event.start_mark
        if isinstance(event, yaml.CollectionStartEvent):
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            node = _Node(event.anchor, keys=set() if is_mapping else None)
        elif isinstance(event, yaml.ScalarEvent):
            node = _Node(event.anchor, 1 + len(event.value) // _CHARACTERS_IN_A_VALUE)
            node.text = event.value
        elif isinstance(event, yaml.AliasEvent):
            node = anchored.get(event.anchor, _Node())  # the loader names an unknown one
            if any(node is each for each in opened):
                problem = f"the alias *{event.anchor} is inside what it stands for"
        else:
            if isinstance(event, yaml.CollectionEndEvent):
                closed = opened.pop()
                opened[-1].add(closed)
            continue

        if node.text is not None:
            _note_key(opened[-1], node.text, mark)
        values += node.values
        if values > MOST_VALUES:
            problem = f"it has more than {MOST_VALUES:,} values, with its aliases written out"
        if len(opened) + node.levels > MOST_LEVELS:
            problem = f"it is nested more than {MOST_LEVELS} levels deep"
        if problem:
            raise BeyondLimitError(problem=problem, problem_mark=mark)
        if node.anchor:
            anchored[node.anchor] = node
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append(node)
        else:
            opened[-1].add(node)


def _note_key(parent: _Node, text: str, mark: yaml.Mark) -> None:
    """PyYAML would keep the last of two equal keys silently."""
    if parent.keys is not None and parent.children % 2 == 0:
        check_key(text, mark)
        if text in parent.keys:
            raise yaml.MarkedYAMLError(problem=f"'{text}' is set twice", problem_mark=mark)
        parent.keys.add(text)
