"""A study in a folder that may hold earlier work: it continues that work, or is refused."""

from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from dmfg_rllib.config.effects import require_effects
from dmfg_rllib.config.layers import Layer, flatten
from dmfg_rllib.config.settings import Settings
from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.request import fixed_settings
from dmfg_rllib.storage import Folder
from dmfg_rllib.studies.definition import Arm, Study, arm_folder
from dmfg_rllib.studies.record import INDEX, RESULTS, Condition, Index, read
from dmfg_rllib.studies.sources import Sources, changes

_NEVER_DEFAULTS = {"game.name", "algo", "preset"}


class Continuation:
    """`study` is the planned one with its sources, and with what it keeps of the earlier work."""

    def __init__(self, planned: Study, out: Folder, say: Callable[[str], None]) -> None:
        self._planned, self._out, self._say, self._sources = planned, out, say, Sources()
        self._index = read(out, INDEX, Index) if INDEX in out.names() else None
        if self._index is None:  # one that has begun goes on with whatever it holds
            require_effects([planned.given], [arm.settings for arm in planned.arms])
        self._earlier = {each.name: each for each in self._index.conditions} if self._index else {}
        self._done = set((out / RESULTS).names())
        names = {(arm.condition, arm.name) for arm in planned.arms}
        names |= {(name, arm) for name, each in self._earlier.items() for arm in each.settings}
        self._seeds = {name: _seeds_in(out / arm_folder(*name)) for name in names}
        # With all its runs removed, a study is known only by its results.
        inspected = any(file.startswith("inspect-") for file in self._done)
        self._only_results = inspected and not any(self._seeds.values())

        for condition in self._earlier.values():
            self._require_all_of(condition)
        conditions = {
            name: [self._continued(arm) for arm in arms]
            for name, arms in planned.conditions.items()
        }
        opponents = {name: self._opponents(arms[0]) for name, arms in conditions.items()}
        self.study = replace(
            planned,
            conditions=conditions,
            opponent_sources=opponents,
            kept_seeds=self._kept_seeds(),
        )

    def has_folder(self, arm: Arm, seed: int) -> bool:
        return seed in self._seeds[arm.condition, arm.name]

    def _refuse(self, reason: str, remedy: str) -> NoReturn:
        raise InputError(
            f"{self._out} holds another study: {reason}. Choose another --out, or {remedy}."
        )

    def _require_all_of(self, condition: Condition) -> None:
        """The new study.json must lead to all that the old one does."""
        assert self._index
        arms, design = self._planned.conditions.get(condition.name, []), self._planned.design
        for name in sorted(condition.settings.keys() - {arm.name for arm in arms}):
            if self._only_results or self._seeds[condition.name, name]:
                label = ", ".join(filter(None, (name, condition.name)))
                self._refuse(f"it has the arm '{label}'", self._removal(condition.name, name))
        entries = [*condition.inspections, *condition.meetings]
        measured = {name for each in entries if each.file in self._done for name in each.players}
        if arms and measured:
            opponents = design.opponents_in(arms[0].settings.game)
            for name in sorted(measured.intersection(condition.opponents) - set(opponents)):
                self._refuse(f"it has the opponent '{name}'", "list that in study.opponents")
            if design.games < self._index.games and condition.meetings:
                self._refuse(f"its matches have {self._index.games:,} games", "raise study.games")

    def _removal(self, condition: str, arm: str) -> str:
        folder = self._out if self._only_results else self._out / arm_folder(condition, arm)
        return f"remove {folder}"

    def _continued(self, arm: Arm) -> Arm:
        earlier, saved = self._earlier.get(arm.condition), self._first_run(arm)
        remedy = self._removal(arm.condition, arm.name)
        known = earlier if earlier and arm.name in earlier.settings else None
        if known and (saved or self._only_results):
            before = fixed_settings(saved) if saved else dict(flatten(known.settings[arm.name]))
            if difference := self._stated_difference(arm, known, before):
                self._refuse(f"its arm '{arm.label}' cannot be used with {difference}", remedy)
            if saved:
                arm = self._with_defaults_of(saved, arm)

        sources = self._sources.of_arm(arm.settings)
        if known and arm.name in known.sources and (saved or self._only_results):
            if changed := changes(known.sources[arm.name], sources):
                raise InputError(
                    f"The arm '{arm.label}' in {self._out} was trained before a change in "
                    f"{changed}. Undo the change, choose another --out, or {remedy}."
                )
            sources = known.sources[arm.name]
        elif saved and sources:
            self._say(
                f"The runs of '{arm.label}' have no record of their code and data. They are taken "
                f"to have had today's; if they did not, {remedy}."
            )
        return replace(arm, sources=sources)

    def _first_run(self, arm: Arm) -> Settings | None:
        for seed in sorted(self._seeds[arm.condition, arm.name]):
            if checkpoint := Checkpoint.find(self._out / arm.folder(seed)):
                return checkpoint.settings
        return None

    def _stated_difference(self, arm: Arm, earlier: Condition, before: Layer) -> str | None:
        """In a setting that the file gives, or that it gave. Defaults may change with a release."""
        assert self._index
        after = fixed_settings(arm.settings)
        keys = {*arm.stated, *earlier.stated.get(arm.name, ()), *_NEVER_DEFAULTS}
        keys.add(f"game.{arm.settings.game.code_key}")
        # Format 1 does not say what its file gave, so another file must match it in everything.
        if arm.name not in earlier.stated and self._index.title != self._planned.title:
            keys = set(after)
        for key in sorted(keys):
            if before.get(key) != after.get(key):
                return f"{key} = {after.get(key)}, since it has {before.get(key)}"
        return None

    def _with_defaults_of(self, saved: Settings, arm: Arm) -> Arm:
        """All the seeds of an arm must train alike, so it keeps the defaults that it began with."""
        before, after = fixed_settings(saved), fixed_settings(arm.settings)
        keys = sorted((before.keys() | after.keys()) - {"seed"})
        if not (kept := [key for key in keys if before.get(key) != after.get(key)]):
            return arm
        values = ", ".join(f"{key} = {before.get(key)}" for key in kept)
        self._say(f"The arm '{arm.label}' keeps what it began with: {values}.")
        sections = {key.partition(".")[0] for key in kept}
        update = {name: getattr(saved, name) for name in sections}
        return replace(arm, settings=arm.settings.model_copy(update=update))

    def _opponents(self, arm: Arm) -> dict[str, dict[str, str | None]]:
        earlier, found = self._earlier.get(arm.condition), {}
        for name in self._planned.design.opponents_in(arm.settings.game):
            found[name] = self._sources.of_opponent(name, arm.settings)
            recorded = earlier.sources.get(name) if earlier else None
            if recorded and (changed := changes(recorded, found[name])):
                self._say(f"After a change in {changed}, all matches with {name} are played anew.")
        return found

    def _kept_seeds(self) -> list[int]:
        if not self._index:
            return []
        begun = set[int]().union(*self._seeds.values())
        for condition in self._earlier.values():
            begun |= {entry.seed for entry in condition.inspections if entry.file in self._done}
        begun -= set(self._planned.design.seeds)
        return [seed for seed in self._index.seeds if seed in begun]


def _seeds_in(arm: Folder) -> set[int]:
    numbers = (name.removeprefix("seed-") for name in arm.names() if name.startswith("seed-"))
    return {int(number) for number in numbers if number.isdecimal()}
