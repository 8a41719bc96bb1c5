"""The manual's examples run, and its generated page and fixed workload are current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from helpers import dmfg

from dmfg_rllib.runs.blueprint import Blueprint
from dmfg_rllib.runs.search import read_search
from dmfg_rllib.runs.settings import flatten, resolve
from dmfg_rllib.runs.yaml_input import as_layer, read_yaml

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_settings.py"))["page"]()
    assert page == (ROOT / "docs" / "settings.md").read_text(), "run python docs/make_settings.py"


def test_the_guide_to_your_own_game():
    for code in blocks("own-game.md", "python"):
        Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
    lines = [line for block in blocks("own-game.md", "sh") for line in block.splitlines()]
    answers = [dmfg(*shlex.split(line)[1:]) for line in lines]
    assert [answer.status for answer in answers] == [0, 0, 0]
    assert int(re.search(r"(\d+) won", answers[1].out)[1]) > 80


@pytest.mark.parametrize(("page", "name"), [("rllib.md", "action"), ("games.md", "observations")])
def test_python_examples(page, name):
    Path("example.py").write_text(blocks(page, "python")[0])
    assert name in runpy.run_path("example.py")


def test_yaml_examples():
    Path("mixed.yaml").write_text(blocks("method.md", "yaml")[0])
    assert len(Blueprint(resolve(as_layer(read_yaml("mixed.yaml")))).policies) == 36
    Path("search.yaml").write_text(blocks("tuning.md", "yaml")[0])
    for path in (Path("search.yaml"), ROOT / "experiments" / "tune" / "quick.yaml"):
        assert read_search(path).tune.search == "optuna"


def test_the_benchmark_spells_out_every_setting():
    given = read_yaml(ROOT / "experiments" / "benchmarks" / "battle.yaml")
    assert dict(flatten(given)) == dict(flatten(resolve(given).as_data()))


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
