"""A report's CSV tables: one row for each thing measured, and no rounding."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

from dmfg_rllib.studies.findings import Findings

Row = dict[str, Any]


def _comparisons(findings: Findings) -> Iterator[Row]:
    for each in findings.comparisons():
        names = {"player": each.player, "opponent": each.opponent, "measure": each.measure}
        yield names | each.value._asdict() | {"verdict": each.verdict}


def _matches(findings: Findings) -> Iterator[Row]:
    for (player, opponent), duels in findings.duels.items():
        for seed, duel in duels.items():
            if player in findings.arms:
                yield {"player": player, "opponent": opponent, "seed": seed} | duel._asdict()


def _runs(findings: Findings) -> Iterator[Row]:
    for arm, runs in findings.inspections.items():
        for seed, run in runs.items():
            yield {"arm": arm, "seed": seed} | run.numbers


def _curves(findings: Findings) -> Iterator[Row]:
    for arm, runs in findings.inspections.items():
        for seed, run in runs.items():
            for name, curve in run.curves.items():
                for steps, value in curve:
                    place = {"curve": name, "agent_steps": int(steps)}
                    yield {"arm": arm, "seed": seed} | place | {"value": value}


def tables(conditions: Sequence[Findings]) -> Iterator[tuple[str, bytes]]:
    makers = {"comparisons": _comparisons, "matches": _matches, "runs": _runs, "curves": _curves}
    for name, make in makers.items():
        rows = [each.condition.varied | row for each in conditions for row in make(each)]
        if rows:
            text = io.StringIO()
            writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
            yield f"{name}.csv", text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return "" if isinstance(value, float) and math.isnan(value) else value
