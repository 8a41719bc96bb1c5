import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmfg_rllib.storage import Folder
from dmfg_rllib.studies.findings import Findings
from dmfg_rllib.studies.record import Condition, Entry, Inspection, Meeting
from dmfg_rllib.studies.statistics import estimate, interval

RESULTS = Path(__file__).parents[2] / "docs" / "results"


@pytest.mark.parametrize("seeds", [2, 3, 5, 10, 30])
def test_an_interval_holds_the_true_mean_95_times_in_100(seeds):
    low, high = interval(np.random.default_rng(1).normal(3, 2, (seeds, 100_000)))
    assert ((low < 3) & (high > 3)).mean() == pytest.approx(0.95, abs=0.003)


def test_it_is_students_interval():
    # The tables give t = 2.776 for four degrees of freedom, and the standard error is 0.7071.
    assert estimate([1, 2, 3, 4, 5]) == pytest.approx((3, 1.037, 4.963, 5), abs=1e-3)
    assert estimate([7, 7, 7]) == (7, 7, 7, 3)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=12))
def test_a_rates_interval_ends_at_0_and_1_and_is_otherwise_the_same(rates):
    plain = estimate(rates)
    assert estimate(rates, rate=True)[1:3] == (max(plain.low, 0), min(plain.high, 1))


@pytest.mark.parametrize("folder", [file.parent for file in RESULTS.glob("*/matches.csv")])
def test_the_published_intervals_follow_from_the_published_seeds(folder):
    matches, comparisons = (
        list(csv.DictReader((folder / f"{name}.csv").read_text().splitlines()))
        for name in ("matches", "comparisons")
    )
    for row in comparisons:
        rate, pair = row["measure"] == "win_rate", (row["player"], row["opponent"])
        values = [
            (int(each["wins"]) + int(each["draws"]) / 2) / 100
            if rate
            else float(each["reward"]) - float(each["opponent_reward"])
            for each in matches
            if (each["player"], each["opponent"]) == pair
        ]
        found = estimate(values, rate)
        assert [float(row[key]) for key in found._fields] == pytest.approx(found)
        assert ("within noise" in row["verdict"]) == (found.side(0.5 * rate) == 0)


@pytest.mark.parametrize(
    ("recorded", "measure", "lead"),
    [({"ranking": {"cost": -1}}, "cost", -1), ({}, "service_rate", 1), ({}, "exploitability", -1)],
)
def test_a_study_ranks_by_what_it_recorded_or_as_format_1_did(recorded, measure, lead, tmp_path):
    entries = []
    for arm, value in (("a", 0.5), ("b", 0.25)):
        run = Inspection(numbers={measure: value}, profiles={}, curves={}, versions={})
        (tmp_path / f"{arm}.json").write_text(run.model_dump_json())
        entries += [Entry(seed=seed, players=[arm], file=f"{arm}.json") for seed in range(5)]
    game = {"name": "", "varied": {}, "game": "any", "contest": "none", "opponents": []}
    condition = Condition(**game, **recorded, settings={"a": {}, "b": {}}, inspections=entries)
    [comparison] = Findings(condition, Folder.at(tmp_path)).comparisons()
    assert (comparison.measure, comparison.lead) == (f"{measure}_difference", lead)


def findings_of(wins_by_seed, folder):
    """Two teams that meet 100 times for each seed."""
    entries = []
    for seed, wins in enumerate(wins_by_seed):
        won, zero = (np.arange(100) < wins).astype(float), [0] * 100
        standings = [{"reward": zero, "total": zero, "survivors": list(n)} for n in (won, 1 - won)]
        (folder / f"{seed}.json").write_text(Meeting(standings=standings).model_dump_json())
        entries.append(Entry(seed=seed, players=["a", "b"], file=f"{seed}.json"))
    game = {"name": "", "varied": {}, "game": "battle", "contest": "teams", "opponents": []}
    condition = Condition(**game, settings={"a": {}, "b": {}}, meetings=entries)
    return Findings(condition, Folder.at(folder))


@pytest.mark.parametrize(
    ("wins", "verdict"),
    [
        ([70, 65, 80, 75, 60], "a is ahead of b."),
        ([30, 35, 20, 25, 40], "a is behind b."),
        # 300 of 500 games would be a clear lead, if games were independent.
        ([100, 100, 100, 0, 0], "The difference between a and b is within noise."),
        (
            [100, 100],
            "With 2 seeds, even a large difference between a and b may be within noise.",
        ),
    ],
)
def test_the_seed_is_the_unit_of_a_verdict(wins, verdict, tmp_path):
    findings = findings_of(wins, tmp_path)
    [comparison] = findings.comparisons()
    assert comparison.verdict == verdict
    assert comparison.value.mean == pytest.approx(np.mean(wins) / 100)
    assert findings.win_rate("b", "a").mean == pytest.approx(1 - np.mean(wins) / 100)
