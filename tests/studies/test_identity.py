"""A study's folder holds one study, and its results come from one version of the user's code."""

import csv
import json
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from helpers import TINY, dmfg, summary

from dmfg_rllib.config.layers import as_layer
from dmfg_rllib.errors import InputError
from dmfg_rllib.storage import Folder
from dmfg_rllib.studies.backlog import Backlog
from dmfg_rllib.studies.continuation import Continuation
from dmfg_rllib.studies.definition import read_study
from dmfg_rllib.studies.schedule import Schedule

RELEASED = Path(__file__).parents[1] / "fixtures" / "study-format-1"
CODE = {
    "own_game.py": "from toys import Toy\nimport yaml\ndef later():\n    from own_parts import pay",
    "own_parts/__init__.py": "",
    "own_parts/pay.py": "from .loose import rates",
    "own_parts/loose/rates.py": "",
    "own_network.py": "def make(*sizes): ...",
    "own_neighbours.py": "def sees(positions, living): ...",
    "own_bot.py": "def act(agent, observation): return 0",
    "own_notes.py": "",
}
OWN = {
    "game": "own_game:Toy",
    "learning.network": "own_network:make",
    "mean_field.function": "own_neighbours:sees",
    "study": {"algos": ["mfq"], "seeds": 2, "opponents": ["own_bot:act", "random"]},
}


@pytest.fixture
def released(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "study"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def seeds_reported(study):
    assert dmfg("report", study).status == 0
    rows = csv.DictReader((study / "report" / "runs.csv").read_text().splitlines())
    return sorted((row["arm"], int(row["seed"]), float(row["games"])) for row in rows)


def test_a_released_study_reports_and_continues_and_loses_nothing(released, local_ray):
    def study(*words):
        answer = dmfg("study", "released.yaml", "--out", released, *words)
        assert answer.status == 0, answer.err
        return answer.err

    runs, both = contents(released / "runs"), [("il", 1, 4), ("il", 2, 4)]
    assert seeds_reported(released) == both
    said = study("--seeds", 1)
    assert "0 of 1 runs" in said
    assert "no record of their code" in said
    assert seeds_reported(released) == both
    assert "no record" not in study()
    assert contents(released / "runs") == runs

    assert "2 of 2 runs" in study("--set", "study.seeds=[2, 3]", "--set", "games=6")
    assert seeds_reported(released) == [("il", 2, 6), ("il", 3, 6)]
    assert json.loads((released / "study.json").read_text())["seeds"] == [2, 3, 1]
    assert summary(released / "runs" / "il" / "seed-1")["games"] == 4


@pytest.mark.parametrize("with_runs", [True, False])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("study.algos=[mfq]", "it has the arm 'il'"),
        ("study.vary={game.max_steps: [5]}", "it has the arm 'il'"),
        ("study.opponents=[]", "it has the opponent 'random'"),
        ("study.games=1", "its matches have 2 games"),
        ("learning.lr=0.5", "learning.lr = 0.5"),
        ("game=beach-bar", "game.name = beach-bar"),
    ],
)
def test_another_study_is_refused_and_changes_nothing(change, message, with_runs, released):
    if not with_runs:
        shutil.rmtree(released / "runs")
    before = contents(released)
    answer = dmfg("study", "released.yaml", "--out", released, "--set", change)
    assert (answer.status, message in answer.err) == (2, True), answer.err
    assert contents(released) == before


def plan(file, out, changes=None):
    """What `dmfg study` does before it trains."""
    folder = Folder.at(out)
    study = Continuation(read_study(file, as_layer(changes or {})), folder, print).study
    schedule = Schedule(study, lambda arm, seed: folder / arm.folder(seed))
    folder.write("study.json", schedule.index.model_dump_json().encode())
    return schedule


def test_an_arm_keeps_the_defaults_that_it_began_with_but_not_a_removed_setting(released):
    # To the study, a setting that it was never seen to give is a default that has changed.
    file = Path("released.yaml")
    whole = file.read_text()
    file.write_text(whole.replace("batch_size: 8, ", ""))
    with pytest.raises(InputError, match="holds another study"):
        plan(Path(shutil.copy(file, "other.yaml")), released)
    schedule = plan(file, released, {"study.seeds": 3})
    assert [each.settings.learning.batch_size for each in schedule.trainings.values()] == [8] * 3
    assert [each.is_finished() for each in schedule.trainings.values()] == [True, True, False]

    file.write_text(whole)
    plan(file, released)
    file.write_text(whole.replace("batch_size: 8, ", ""))
    with pytest.raises(InputError, match=r"learning.batch_size = \d+, since it has 8"):
        plan(file, released)


@pytest.fixture
def own(write_study, tmp_path, monkeypatch):
    """A study of the user's own code, with a result of each kind."""
    for name, text in CODE.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    file = write_study(OWN["study"], OWN)
    schedule = plan(file, "out")
    for name in schedule.measurements:
        Folder.at("out/results").write(name, b"{}")
    yield file, schedule
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def append(name, text="\nRATE = 2\n"):
    Path(name).write_text(Path(name).read_text() + text)


@pytest.mark.parametrize("name", list(CODE)[:6])
def test_a_change_to_the_users_code_is_refused_before_and_during_a_study(name, own):
    (file, schedule), module = own, name.removesuffix(".py").removesuffix("/__init__")
    append(name)
    before, words = contents(Path("out")), f"change in the module {module.replace('/', '.')}\\."
    with pytest.raises(InputError, match=words):
        plan(file, "out")
    assert contents(Path("out")) == before
    with pytest.raises(InputError, match=words):
        next(iter(schedule.measurements.values())).make(Folder.at("out/results"))
    assert not plan(file, "new").measurements.keys() & schedule.measurements.keys()


def test_comments_and_other_modules_do_not_count_and_packages_count_by_version(own):
    file, schedule = own
    append("own_game.py", "\n\n# A remark.\n")
    append("own_notes.py")
    assert plan(file, "out").measurements.keys() == schedule.measurements.keys()
    assert schedule.index.conditions[0].sources["mfq"]["the package PyYAML"] == version("PyYAML")


def test_a_changed_bot_plays_all_its_matches_anew_and_only_those(own):
    file, before = own
    append("own_bot.py")
    [condition] = plan(file, "out").index.conditions
    entries = [*condition.inspections, *condition.meetings]
    anew = [(each.players, each.seed) for each in entries if each.file not in before.measurements]
    assert anew == [(["own_bot:act"], 1), (["own_bot:act"], 2)]


def test_a_run_that_lends_weights_or_plays_counts_by_its_weights(write_study, tiny_run, tmp_path):
    other = str(shutil.copytree(tiny_run, tmp_path / "other"))
    file = write_study({"algos": ["dmfg-ql"], "seeds": 1})
    uses = {"lent": {"agents.red.weights_from": other}, "met": {"study.opponents": [other]}}
    before = {name: plan(file, tmp_path / name, uses[name]).measurements.keys() for name in uses}
    for name in before["lent"]:
        Folder.at(tmp_path / "lent" / "results").write(name, b"{}")
    shutil.rmtree(other)
    assert plan(file, tmp_path / "lent", uses["lent"]).measurements.keys() == before["lent"]

    assert dmfg("train", "battle", "--games", 8, "--seed", 1, "--out", other, *TINY).status == 0
    with pytest.raises(InputError, match=f"change in the run {other}"):
        plan(file, tmp_path / "lent", uses["lent"])
    same = plan(file, tmp_path / "met", uses["met"]).measurements.keys() & before["met"]
    assert [name.partition("-")[0] for name in same] == ["inspect"]


def test_a_result_is_due_once_all_its_runs_are_trained(write_study, tmp_path):
    schedule = plan(
        write_study({"algos": ["il", "dmfg-ql"], "seeds": 1, "opponents": []}), tmp_path
    )
    backlog = Backlog(schedule.trainings.values(), schedule.measurements.values())
    il, dmfg_ql = backlog.ready
    for trained, due in ((dmfg_ql, ["inspect"]), (il, ["film", "inspect", "meet"])):
        backlog.ready.clear()
        backlog.release(trained)
        assert sorted(each.file.partition("-")[0] for each in backlog.ready) == due
