"""Finds the wanted columns in a header, whatever the case, spaces and punctuation of its names."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from dmfg_rllib.errors import InputError

Layout = Mapping[str, Sequence[str]]  # each role's names; the first that a header has is used


class Header:
    """`names`, matched to the layout that fits best. `mapping` has the user's name for a role."""

    def __init__(
        self, names: list[str], layouts: Sequence[Layout], mapping: Mapping[str, str]
    ) -> None:
        self.names, self._keys, self._mapping = names, [*map(_key, names)], mapping

        def rank(layout: Layout) -> tuple[int, bool, int]:
            # Mapping a role asks for the layouts that have it.
            found = len(self._find(layout))
            return len(mapping.keys() & layout), found == len(layout), found

        layout = max(layouts, key=rank)
        self.positions = self._find(layout)
        self.missing = [role for role in layout if role not in self.positions]
        self.wanted = ", ".join(mapping.get(role, role) for role in self.missing)

    def fit(self) -> tuple[bool, int, int]:
        """Higher for a line that is more likely the header."""
        return not self.missing, len(self.positions), len(self.names)

    def check(self, path: Path) -> None:
        if self.missing:
            has = ", ".join(name.strip() for name in self.names)[:400]
            raise InputError(
                f"{path} has no column for {self.wanted}. Its columns are: {has}. "
                f"Name the right one with --column {self.missing[0]}=NAME."
            )
        for at in self.positions.values():
            if self._keys.count(self._keys[at]) > 1:
                raise InputError(f"{path} has two columns named '{self.names[at]}'.")

    def _find(self, layout: Layout) -> dict[str, int]:
        positions: dict[str, int] = {}
        for role, names in layout.items():
            for key in map(_key, [self._mapping[role]] if role in self._mapping else names):
                if key in self._keys:
                    positions.setdefault(role, self._keys.index(key))
        return positions


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
