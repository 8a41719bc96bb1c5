"""An algorithm in one file of a user's gets all that ours get."""

import ast
import json
import sys

import numpy as np
import pytest
import yaml
from helpers import SMALL, TINY, changed_policies, dmfg, saved, summary

import dmfg_rllib
from dmfg_rllib import (
    Categorical,
    Experience,
    MeanFieldAlgorithm,
    MeanFieldConfig,
    QLearning,
    UpdateRule,
    load_policy,
)
from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.launch.search import read_search

MUNCHAUSEN = "munchausen:Munchausen"


@pytest.mark.parametrize("name", ["munchausen", "sceptic"])
def test_the_examples_are_short_and_use_only_public_names(name, examples):
    source = (examples / f"{name}.py").read_text()
    assert len(source.splitlines()) <= 60
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("dmfg"):
            assert {each.name for each in node.names} <= set(dmfg_rllib.__all__)
        assert not (isinstance(node, ast.Attribute) and node.attr.startswith("_"))


@pytest.mark.parametrize("algo", [MUNCHAUSEN, "sceptic:ScepticQL"])
def test_it_learns_resumes_and_loads_only_if_trusted(algo, examples, tmp_path):
    train = ["train", "toys:Dial", "--algo", algo, "--out", tmp_path]
    assert dmfg(*train, "--games", 200).status == 0
    assert dmfg(*train, "--games", 500, "--resume").status == 0
    assert (summary(tmp_path)["algo"], summary(tmp_path)["games"]) == (algo, 500)
    assert dmfg("evaluate", tmp_path, "--trust", "--json").json["opponents"][0]["reward"] > 9.7
    assert algo in dmfg("evaluate", tmp_path).err
    with pytest.raises(InputError, match=algo):
        load_policy(tmp_path, "a_0")
    assert load_policy(tmp_path, "a_0", trust=True).act([0, 0, 1]) == 2


def test_reading_a_run_imports_no_algorithm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "from dmfg_rllib import QLearning\nclass Mine(QLearning): pass"
    (tmp_path / "mine_once.py").write_text(code)
    words = ["--set", "agents.red.algo=mine_once:Mine", "--games", 1, "--out", "run"]
    assert dmfg("train", "battle", *words, *TINY).status == 0
    monkeypatch.delitem(sys.modules, "mine_once")
    (tmp_path / "mine_once.py").write_text("raise SystemError('it was imported')")
    resume = ("train", "battle", "--out", "run", "--resume")
    for command in (("evaluate", "run"), ("report", "run"), resume):
        assert "--trust" in dmfg(*command).err
    assert load_policy("run", "blue_0").action_space.n == 21


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"--algo {MUNCHAUSEN} --set learning.alpha=2", "Bad value for learning.alpha"),
        (f"--algo {MUNCHAUSEN} --set learning.alpah=1", "Did you mean 'learning.alpha'"),
        (f"--algo {MUNCHAUSEN} --set learning.epochs=2", "does not use it"),
        ("--set learning.alpha=0.5", "Unknown setting 'learning.alpha'"),
        ("--algo toys:Toy", "not a subclass of UpdateRule"),
        ("--algo dmfg_rllib:UpdateRule", "must define act, experience, losses, networks"),
    ],
)
def test_refusals(words, message, examples, tmp_path):
    answer = dmfg("train", "battle", "--out", tmp_path / "run", *words.split())
    assert (answer.status, message in answer.err) == (2, True), answer.err


def trained(rule, game="toys:Dial", games=500, **training):
    algo = MeanFieldConfig(rule).environment(game).training(**training)
    algo = algo.settings(games=games).build_algo()
    while not (result := algo.train())["done"]:
        pass
    return algo, result


class Reinforce(UpdateRule):
    """A rule from nothing, which learns from every step of its trajectories."""

    class Settings(UpdateRule.Settings):
        lr: float = 0.005
        horizon: int = 3

    def networks(self):
        return {"actor": self.network(self.outputs)}

    def experience(self):
        return Experience(steps=self.settings.horizon)

    def act(self, networks, step):
        return networks.run("actor", step)

    def losses(self, networks, batch):
        gain = 0
        for time, step in enumerate(batch.steps[:-1]):
            chance = Categorical(self.act(networks, step)).log_probability(batch.actions[time])
            gain = gain + chance * batch.rewards[time] * batch.taken[time]
        return {"policy_gradient": -gain.mean(-1)}


def test_a_class_from_python_with_its_own_settings_and_loss(tmp_path):
    algo, result = trained(Reinforce, horizon=2)
    assert result["teams"]["a"]["reward"] > 9.5
    assert np.isfinite(result["teams"]["a"]["policy_gradient_loss"])
    assert (algo.settings.learning.lr, algo.settings.learning.horizon) == (0.005, 2)
    policy = load_policy(algo.save_to_path(tmp_path), "a_1", algo=Reinforce)
    assert policy.probabilities([0, 1, 0]).argmax() == 1
    algo.stop()


def test_a_loss_that_mixes_policies_is_refused():
    class Careless(QLearning):
        def losses(self, networks, batch):
            return {"q": super().losses(networks, batch)["q_network"].mean()}

    with pytest.raises(TrainingError, match="over the last axis only"):
        trained(Careless)


def test_the_rules_gradient_trains_an_estimator(examples):
    config = MeanFieldConfig("sceptic:ScepticQL").environment("toys:FollowTheLeaders")
    algo = config.build_algo()
    before = algo.get_weights()["follower_0"]["trust.bias_1"]
    algo.train()
    assert algo.get_weights()["follower_0"]["trust.bias_1"] != before
    algo.stop()


def test_shards_and_a_study(examples, local_ray, tmp_path):
    def weights(**resources):
        config = MeanFieldConfig(MUNCHAUSEN).environment("battle").settings(SMALL, **resources)
        algo = config.build_algo()
        algo.train()
        again = MeanFieldAlgorithm.from_checkpoint(algo.save_to_path(), trust=True, shards=0)
        algo.stop()
        again.stop()
        return again.get_weights()

    assert not changed_policies(weights(), weights(shards=1))
    study = {"algos": ["dmfg-ql", MUNCHAUSEN], "seeds": 1, "games": 2}
    given = SMALL | {"game": "battle", "games": 4, "learning.alpha": 0.3}
    (file := tmp_path / "study.yaml").write_text(yaml.safe_dump(given | {"study": study}))
    assert dmfg("study", file, "--out", tmp_path / "out").status == 0
    [condition] = json.loads((tmp_path / "out" / "study.json").read_text())["conditions"]
    assert [arm["learning"].get("alpha") for arm in condition["settings"].values()] == [None, 0.3]
    assert "munchausen" in str(condition["sources"][MUNCHAUSEN])
    assert changed_policies(*(saved(run) for run in (tmp_path / "out").glob("runs/*/seed-1")))


def test_a_search_may_mix_its_settings_with_ours(examples, tmp_path):
    space = {"algo": ["il", MUNCHAUSEN], "learning.alpha": {"uniform": [0, 1]}}
    (file := tmp_path / "a.yaml").write_text(
        yaml.safe_dump({"game": "battle", "tune": {"space": space}})
    )
    search = read_search(file)
    assert search.settings({"algo": MUNCHAUSEN, "learning.alpha": 0.2}).learning.alpha == 0.2
    assert search.settings({"algo": "il", "learning.alpha": 0.2}).learning.model_extra == {}
