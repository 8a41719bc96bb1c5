"""The manual's examples run, and its generated page and fixed workload are current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from helpers import dmfg

from dmfg_rllib.config.layers import as_layer, flatten
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import resolve
from dmfg_rllib.config.yaml_input import read_yaml
from dmfg_rllib.launch.search import read_search
from dmfg_rllib.studies.definition import read_study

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


def test_the_guide_to_your_own_algorithm():
    rule, program = blocks("extending.md", "python")
    Path("greedy.py").write_text(rule)
    [commands] = blocks("extending.md", "sh")
    trained, played = (dmfg(*shlex.split(line)[1:]) for line in commands.splitlines())
    assert (trained.status, played.status) == (0, 0)
    assert int(re.search(r"(\d+) won", played.out)[1]) >= 9
    Path("example.py").write_text(program)
    assert runpy.run_path("example.py")["policy"].action_space.n == 9


@pytest.mark.parametrize(("page", "name"), [("rllib.md", "action"), ("games.md", "observations")])
def test_python_examples(page, name):
    Path("example.py").write_text(blocks(page, "python")[0])
    assert name in runpy.run_path("example.py")


def test_the_readmes_commands_and_python():
    [commands] = (block for block in blocks("../README.md", "sh") if block.startswith("dmfg"))
    for line in commands.replace("--minutes 10", "--games 4 --set game.max_steps=9").splitlines():
        program, *words = shlex.split(line)
        assert program == "tensorboard" or dmfg(*words).status == 0
    Path("example.py").write_text(blocks("../README.md", "python")[0])
    assert runpy.run_path("example.py")["policy"].action_space.n == 21


def test_the_solvers_example():
    Path("example.py").write_text(blocks("equilibria.md", "python")[-1])
    assert runpy.run_path("example.py")["solution"].converged


def test_the_ride_pool_example(capsys):
    Path("example.py").write_text(blocks("ride-pooling.md", "python")[-1])
    assert runpy.run_path("example.py")["day"].done
    assert capsys.readouterr().out.endswith("} []\n")  # no violations


def test_yaml_examples():
    Path("mixed.yaml").write_text(blocks("method.md", "yaml")[0])
    assert len(RunSpec(resolve(as_layer(read_yaml("mixed.yaml")))).policies) == 36
    Path("study.yaml").write_text(blocks("studies.md", "yaml")[0])
    assert len(read_study(Path("study.yaml"), {}).arms) == 6
    Path("search.yaml").write_text(blocks("tuning.md", "yaml")[0])
    for path in (Path("search.yaml"), ROOT / "experiments" / "tune" / "quick.yaml"):
        assert read_search(path).tune.search == "optuna"


def test_no_default_changes_the_benchmarks_work():
    given = read_yaml(ROOT / "experiments" / "benchmarks" / "battle.yaml")
    unset = ["preset", "agent_steps", "learning.lr_decay_steps", "learning.mean_field_gain"]
    off = dict.fromkeys(unset) | {"practice": {}, "device": "cpu", "learning.hindsight": False}
    assert dict(flatten(given)) | off == dict(flatten(resolve(given).as_data()))


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
