import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dmfg_rllib.runs.storage import Folder
from dmfg_rllib.studies.findings import Findings
from dmfg_rllib.studies.record import Condition, Entry, Meeting
from dmfg_rllib.studies.statistics import estimate, interval


@pytest.mark.parametrize("seeds", [5, 10, 30])
def test_an_interval_holds_the_true_mean_about_95_times_in_100(seeds):
    low, high = interval(np.random.default_rng(1).normal(size=(seeds, 1000)))
    assert 0.91 < ((low < 0) & (high > 0)).mean() < 0.97


def test_with_many_seeds_it_is_students_interval():
    values = np.random.default_rng(2).normal(3, 2, 30)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate(values)[1:3] == pytest.approx(expected, abs=0.05)


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=12))
def test_an_interval_lies_among_the_values_and_around_their_mean(values):
    found = estimate(values)
    ordered = np.array([min(values), found.low, found.mean, found.high, max(values)])
    assert (np.diff(ordered) > -1e-6).all()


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
