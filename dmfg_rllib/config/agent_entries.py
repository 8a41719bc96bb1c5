"""The entries under `agents.`, rewritten so that reading them in order gives what the user meant.

Two things are lost when layers of settings are merged into one. A later layer should win over an
earlier one, wherever its key stands. And agents should get the defaults of their own algorithm and
settings, not those of the run's. Here settings are flat, as in {"learning.lr": 0.01}.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dmfg_rllib.agents.assignment import AgentSettings, select
from dmfg_rllib.algorithms.catalogue import LearningSettings
from dmfg_rllib.config.layers import Layer, as_layer, flatten, merge
from dmfg_rllib.envs.spec import GameSpec

Entries = dict[str, Layer]

_UNSET = dict(flatten({"frozen": False, "learning": LearningSettings().model_dump()}))


def with_named_agents(layer: Layer) -> Layer:
    """A file's `0:` and the `agents.0` of a dotted key select the same agent."""
    if not isinstance(entries := layer.get("agents"), dict):
        return layer
    return layer | {"agents": merge(*({str(who): entry} for who, entry in entries.items()))}


def flat_entry(entry: AgentSettings) -> Layer:
    own = {key: value for key, value in entry if value is not None and key != "learning"}
    return own | {f"learning.{key}": value for key, value in entry.learning.items()}


def in_order_written(
    layers: Iterable[Layer], merged: dict[str, AgentSettings]
) -> list[tuple[str, Layer]]:
    """Each setting of `merged` as an entry of its own, where it was last written."""
    final = {selector: flat_entry(entry) for selector, entry in merged.items()}
    places: dict[tuple[str, str], int] = {}
    for layer in layers:
        for selector, entry in (layer.get("agents") or {}).items():
            for key, _ in flatten(entry or {}):
                places[selector, key] = places.pop((selector, key), 0)
    return [(who, {key: final[who][key]}) for who, key in places if key in final.get(who, ())]


def by_seat(spec: GameSpec, entries: Iterable[tuple[str, Layer]]) -> list[Layer]:
    said: list[Layer] = [{} for _ in spec.agents]
    for selector, entry in entries:
        for seat in select(spec, selector):
            said[seat] |= entry
    return said


def settle(
    spec: GameSpec,
    of_run: Layer,
    merged: dict[str, AgentSettings],
    written: Sequence[tuple[str, Layer]],
    with_defaults: Callable[[Layer], Layer],
) -> Entries:
    """Entries that, over the settings `of_run`, give each agent `with_defaults(what is written)`.

    What a selector's agents all need goes into its entry, and the rest into entries of their own.
    """
    said, complete = by_seat(spec, written), {}
    for own in said:
        if repr(own) not in complete:
            complete[repr(own)] = _UNSET | with_defaults(own)
    wanted = [
        {"policy": agent} | complete[repr(own)]
        for agent, own in zip(spec.agents, said, strict=True)
    ]
    entries = {selector: flat_entry(entry) for selector, entry in merged.items()}

    def missing() -> list[Layer]:
        return [
            _difference({"policy": agent} | _UNSET | of_run | own, goal)
            for agent, own, goal in zip(
                spec.agents, by_seat(spec, entries.items()), wanted, strict=True
            )
        ]

    needs = missing()
    for selector, entry in entries.items():
        first, *others = select(spec, selector)
        for key, value in needs[first].items():
            if all(key in needs[seat] and needs[seat][key] == value for seat in others):
                entry[key] = value
    for seat, need in enumerate(missing()):
        if need:
            earlier = entries.pop(spec.agents[seat], {})
            entries[spec.agents[seat]] = {key: wanted[seat][key] for key in earlier} | need
    return {selector: as_layer(entry) for selector, entry in entries.items()}


def _difference(present: Layer, wanted: Layer) -> dict[str, Any]:
    return {key: value for key, value in wanted.items() if present.get(key) != value}
