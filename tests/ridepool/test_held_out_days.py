"""No choice rests on a test day, and no run is scored on a day that it learned from."""

import re
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
import yaml
from helpers import dmfg, sets
from ridepool.toys import DAY, line_day

from dmfg_rllib import ILConfig
from dmfg_rllib.config.layers import as_layer
from dmfg_rllib.config.settings import resolve
from dmfg_rllib.config.yaml_input import as_yaml
from dmfg_rllib.errors import InputError
from dmfg_rllib.launch.search import read_search
from dmfg_rllib.ridepool.city import Requests, write_days, write_manifest, write_streets
from dmfg_rllib.ridepool.synthetic import DAYS as SYNTHETIC
from dmfg_rllib.studies.definition import read_study
from dmfg_rllib.studies.sources import Sources, changes

DAYS = A, B, C, D = [f"2020-01-0{n}" for n in (1, 2, 3, 4)]


def write_city(folder, days=DAYS, first=2):
    """The days have 2, 3, 4 and 5 requests, so a score shows which day it is of."""
    city = line_day([(0, 1, 5)] * 9, parked=[0]).city
    requests = [Requests(*(each[:n] for each in city.requests(DAY))) for n in range(first, 9)]
    folder.mkdir()
    write_streets(folder, replace(city.streets, lat=city.streets.lat + 40), list(range(10)))
    dated = zip(map(date.fromisoformat, days), requests, strict=False)
    write_manifest(folder, {"days": write_days(folder, dated)})
    return str(folder)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    city = write_city(tmp_path_factory.mktemp("days") / "city")
    game = {"game.name": "ride-pool", "game.city": city, "game.vehicles": 2}
    return game | {"game.batch_seconds": 600, "algo": "il", "games": 1, "threads": 1}


@pytest.fixture(scope="module")
def runs(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    late = {"game.train_days": [D], "game.test_days": [C]}
    for name, settings in {
        "usual": {},
        "late": late,
        "rule": late | {"algo": "co"},
        "practised": {"practice": {"train_days": [D], "test_days": [C]}},
        "heir": {"agents.*.weights_from": str(folder / "late")},
    }.items():
        answer = dmfg("train", "ride-pool", "--out", folder / name, *sets(small | settings))
        assert answer.status == 0, answer.err
    return folder


def days_of(settings):
    game = settings.as_data()["game"]
    return game["train_days"], game["validation_days"], game["test_days"]


def search_of(settings, tmp_path):
    file = tmp_path / "search.yaml"
    file.write_text(yaml.safe_dump(settings | {"tune": {"space": {"learning.lr": [0.1]}}}))
    return read_search(file)


@pytest.mark.parametrize(
    ("given", "days"),
    [
        ({}, ([A, B], [C], [D])),
        ({"game.validation_days": [D]}, ([A, B], [D], [C])),
        ({"game.train_days": [B, C]}, ([B, C], [A], [D])),
        # D may be the user's final test day.
        ({"game.train_days": [A, B], "game.test_days": [C]}, ([A], [B], [C])),
    ],
)
def test_a_search_its_best_file_and_an_evaluated_run_set_a_day_aside(given, days, small, tmp_path):
    search = search_of(small | given, tmp_path)
    best = yaml.safe_load(as_yaml(search.settings({"learning.lr": 0.1}).as_data()))
    evaluated = as_layer(small | given | {"evaluation.every": 1})
    assert [days_of(resolve(each)) for each in (search.for_trials, best, evaluated)] == [days] * 3


def test_plain_training_keeps_all_its_days_and_so_does_a_run_that_resumes(small):
    plain = resolve(as_layer(small))
    resumed = resolve(plain.model_dump(), {"evaluation": {"every": 1}})
    assert days_of(plain) == days_of(resumed) == ([A, B, C], [], [D])


def test_too_few_days_to_tune(small, tmp_path):
    with pytest.raises(InputError, match="one to validate on"):
        search_of(small | {"game.city": write_city(tmp_path / "city", [A, B])}, tmp_path)


def test_evaluation_during_training_plays_the_validation_day(small, runs):
    given = small | {"evaluation.every": 1, "evaluation.opponents": [str(runs / "rule")]}
    algorithm = ILConfig().settings(given).build_algo()
    result = algorithm.train()["evaluation"]
    algorithm.stop()
    assert (result["validation_days"], result["requests"]) == ([C], 4)
    assert result["opponents"][str(runs / "rule")]["requests"] == 4
    with pytest.raises(InputError, match=f"trained on {C}, one of game.validation_days"):
        ILConfig().settings(given | {"evaluation.opponents": [str(runs / "usual")]}).build_algo()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["evaluate", "usual", "late"], f"late trained on {D}"),
        (["evaluate", "late", "usual"], f"usual trained on {C}"),
        (["evaluate", "practised"], f"practised trained on {D}"),
        (["evaluate", "heir"], f"late, which trained on {D}"),
        (["evaluate", "usual", *sets({"game.train_days": [], "game.test_days": [A]})], A),
        (["evaluate", "late", *sets({"game.train_days": [], "game.test_days": []})], D),
        (["replay", "practised", "--out", "day.gif"], f"trained on {D}"),
    ],
)
def test_a_run_is_never_scored_on_a_day_that_it_learned_from(words, message, runs, monkeypatch):
    monkeypatch.chdir(runs)
    answer = dmfg(*words)
    assert (answer.status, message in answer.err) == (2, True), answer.err
    assert "cannot be scored" in answer.err


def test_unseen_days_and_a_rule_that_learns_nothing_are_scored(runs):
    both = dmfg("evaluate", runs / "usual", runs / "rule", "--json").json
    assert both["requests"] == both["opponents"][0]["opponent_measures"]["requests"] == 5
    other_day = sets({"game.test_days": [A]})
    assert dmfg("evaluate", runs / "late", "--json", *other_day).json["requests"] == 2


def test_a_date_counts_as_seen_only_in_the_same_place(small, tmp_path):
    first = [str(SYNTHETIC[0]), str(SYNTHETIC[1])]
    here, again = (write_city(tmp_path / name, first) for name in ("here", "again"))
    trained = resolve(as_layer(small | {"game.city": here})).game
    for city, seen in ((again, True), (None, False)):
        scored = resolve(as_layer(small | {"game.city": city, "game.test_days": first[:1]})).game
        assert bool(scored.seen_in(trained)) == seen


def test_a_study_and_a_search_refuse_before_they_train(small, runs, tmp_path):
    file, late = tmp_path / "study.yaml", str(runs / "late")
    file.write_text(yaml.safe_dump(small | {"study": {"algos": ["il"]}}))
    for change in ({"study.opponents": [late]}, {"agents.*.weights_from": late}):
        with pytest.raises(InputError, match=f"trained on {D}"):
            read_study(file, as_layer(change))
    with pytest.raises(InputError, match=f"trained on {C}, one of game.validation_days"):
        search_of(small | {"agents.*.weights_from": str(runs / "usual")}, tmp_path)


def test_a_city_that_is_imported_anew_is_another_source(small, tmp_path):
    settings = resolve(as_layer(small | {"game.city": write_city(tmp_path / "city")}))
    before = Sources().of_arm(settings)
    for name, first in (("same", 2), ("busier", 3)):
        (tmp_path / "city").rename(tmp_path / name)
        write_city(tmp_path / "city", first=first)
        assert (f"{A}.parquet" in changes(before, Sources().of_arm(settings))) == (first == 3)


@pytest.mark.parametrize(("algo", "column"), [("dmfg-ql", 1), ("il", 1), ("neuradp", 2)])
def test_the_manuals_table_of_defaults(algo, column):
    page = (Path(__file__).parents[2] / "docs" / "ride-pooling.md").read_text()
    rows = page.partition("| `learning.` default")[2].partition("\n\n")[0].splitlines()[2:]
    settings, documented = resolve({"game": {"name": "ride-pool"}, "algo": algo}), {}
    for cells in (row.strip("|").split("|") for row in rows):
        if numbers := re.findall(r"[\d.]+", cells[column]):
            documented[re.findall(r"`(\w+)`", cells[0])[0]] = list(map(float, numbers))
    values = settings.as_data()["learning"]
    assert documented == {
        key: values[key] if isinstance(values[key], list) else [values[key]] for key in documented
    }
    assert len(documented) >= 9
