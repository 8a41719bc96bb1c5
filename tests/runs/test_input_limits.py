"""Settings that would exhaust the machine are refused at once, and honest ones are read whole."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import dmfg

from dmfg_rllib.config import yaml_limits
from dmfg_rllib.config.yaml_input import read_assignments, read_yaml
from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.request import continued_settings

RELEASED_RUN = Path(__file__).parents[1] / "fixtures" / "run-format-1"


def chain(link, length):
    lines = (f"a{n + 1}: &a{n + 1} " + link.replace("*", f"*a{n}") for n in range(length))
    return "\n".join(["a0: &a0 {k: 1}", *lines])


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "given.yaml").write_text(text)
        return read_yaml(tmp_path / "given.yaml")

    return read


# Each is small enough to do no harm if its guard should fail.
HOSTILE = {
    "aliases": (chain("[*, *, *, *]", 20), "more than 2,000,000 values"),
    "merges": (chain("{<<: [*, *, *, *]}", 10), "more than 2,000,000 values"),
    "texts": (f"a: &a {'x' * 10**5}\nb: [{'*a, ' * 1000}]", "more than 2,000,000 values"),
    "cycle": ("a: &a {b: [*a]}", r"\*a is inside what it stands for"),
    "merged cycle": ("a: &a {<<: *a}", r"\*a is inside what it stands for"),
    "depth": ("a: " + "[" * 60 + "]" * 60, "more than 50 levels"),
    "aliased depth": (chain("[*]", 60), "more than 50 levels"),
    "dots": ("a." * 60 + "a: 1", "more than 50 parts"),
    "aliased dots": (f"k: &k {'a.' * 60}a\n*k : 1", "more than 50 parts"),
    "digits": ("a: " + "1:" * 200 + "1", "more than 200 digits"),
    "tag": ("a: !!bool maybe", "does not fit its !!tag"),
    "tab": ("a:\n\tb: 1", "Line 2 has a tab"),
    "twice": ("a: 1\nb: {a: 2}\na: 3", "line 3: 'a' is set twice"),
}


@pytest.mark.parametrize(("text", "cause"), HOSTILE.values(), ids=HOSTILE)
def test_hostile_yaml_is_refused_in_a_file_and_in_set(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text)
    with pytest.raises(InputError, match=cause):
        read_assignments([f"key={text}"])


def test_a_long_key_and_a_huge_file(tmp_path):
    with pytest.raises(InputError, match="more than 50 parts"):
        read_assignments(["a." * 5000 + "a=1"])
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(yaml_limits.MOST_BYTES + 1)
    with pytest.raises(InputError, match="larger than 32 MiB"):
        read_yaml(tmp_path / "huge.yaml")


def test_honest_anchors_merges_and_numbers(read):
    text = "a: {b: {c: &c {<<: {lr: 1, n: 010}, lr: 2e-3}}}\nd: {<<: *c, m: d}\ne: *c"
    values = {"lr": 0.002, "n": 10}
    assert read(text) == {"a": {"b": {"c": values}}, "d": values | {"m": "d"}, "e": values}


def test_a_graph_of_thousands_of_agents(read):
    hubs = [f"a_{n}" for n in range(100)]
    lines = [f"a_0: &hubs {hubs}", *(f"a_{n}: *hubs" for n in range(1, 5000))]
    assert read("\n".join(lines)) == {f"a_{n}": hubs for n in range(5000)}


@pytest.mark.parametrize("value", ["1e30", str(10**29), ".inf", ".nan"])
@pytest.mark.parametrize(
    "key",
    [
        *("games", "agent_steps", "minutes", "runners", "checkpoint.keep", "evaluation.every"),
        *("learning.anneal_steps", "agents.red.learning.target_every", "game.team_size"),
    ],
)
def test_an_absurd_count_is_refused_by_name(key, value, tmp_path):
    (tmp_path / "study.yaml").write_text("{game: battle, study.algos: [il]}")
    # A second fault, found later, keeps a count that slips through from training for ever.
    sets = ["--set", f"{key}={value}", "--set", "study.opponents=[nobody]"]
    answer = dmfg("study", tmp_path / "study.yaml", "--out", tmp_path / "out", *sets)
    assert (answer.status, f"Bad value for {key}" in answer.err) == (2, True), answer.err


def test_an_absurd_iteration_limit_is_refused():
    answer = dmfg("solve", "left-right", "--max-iterations", 10**29)
    assert (answer.status, "iteration limit" in answer.err) == (2, True)


def test_a_released_run_with_an_absurd_count_still_resumes(tmp_path):
    run = shutil.copytree(RELEASED_RUN, tmp_path / "run")
    [file] = run.glob("checkpoints/*/checkpoint.json")
    manifest = json.loads(file.read_text())
    manifest["settings"] |= {"games": 10**29, "minutes": 1e30}
    manifest["settings"]["learning"]["anneal_steps"] = 10**29
    file.write_text(json.dumps(manifest))
    settings = continued_settings(Checkpoint.open(run), {}, True, "")
    assert settings.games == settings.minutes == settings.learning.anneal_steps == 10**15
