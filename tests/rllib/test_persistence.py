"""RLlib's own arguments for saving, restoring and logging."""

import pytest
from helpers import changed_policies, saved, small_config
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from dmfg_rllib import MeanFieldAlgorithm
from dmfg_rllib.errors import InputError


@pytest.fixture
def algo():
    built = small_config(iteration_rounds=2).build_algo()
    yield built
    built.stop()


def test_a_filesystem_is_honoured(algo, tmp_path, monkeypatch):
    (tmp_path / "store").mkdir()
    monkeypatch.chdir(tmp_path)
    store, first = SubTreeFileSystem(str(tmp_path / "store"), LocalFileSystem()), algo.get_weights()
    assert algo.save_to_path("a/b", filesystem=store) == "a/b"
    assert changed_policies(first, saved(tmp_path / "store" / "a" / "b")) == set()
    algo.train()
    algo.restore_from_path("a/b", filesystem=store)
    twin = MeanFieldAlgorithm.from_checkpoint("a/b", store)
    for each in (algo, twin):
        assert changed_policies(first, each.get_weights()) == set()
    twin.stop()
    assert [each.name for each in tmp_path.iterdir()] == ["store"]


def test_components_are_chosen(algo, tmp_path):
    assert algo.get_state(not_components=["training", "rollout"]).keys() == {"weights", "progress"}
    first = algo.get_state("weights")
    assert first.keys() == {"weights"}
    algo.save(tmp_path.as_uri())
    for restore in (
        lambda: algo.set_state(first),
        lambda: algo.restore_from_path(tmp_path, component="weights"),
    ):
        steps = algo.train()["agent_steps"]
        restore()
        now = algo.get_state()
        assert (now["progress"]["agent_steps"], len(now["training"])) == (steps, 6)
        for policy, weights in now["weights"].items():
            for name in weights.keys() - {"temperature"}:
                assert (weights[name] == first["weights"][policy][name]).all()
    assert "red_0" not in algo.module.get_state(not_components="red_0")
    assert algo.get_module("red_0").get_state("temperature").keys() == {"temperature"}


def test_what_cannot_be_honoured_is_refused_by_name(algo, tmp_path):
    algo.save(tmp_path)
    sync = algo.env_runner_group.sync_weights
    sync(from_worker_or_learner_group=algo.learner_group, inference_only=True)
    for name, call in {
        "learner_group": lambda: algo.get_state(components="learner_group"),
        "env_runner": lambda: algo.restore_from_path(tmp_path, component="env_runner"),
        "components": lambda: algo.restore_from_path(tmp_path, components="weights"),
        "optimizer": lambda: algo.set_state({"optimizer": {}}),
        "state=": lambda: algo.save_to_path(tmp_path, state={}),
        "use_msgpack=": lambda: algo.save_to_path(tmp_path, use_msgpack=True),
        "filesystem=": lambda: algo.save_to_path(tmp_path.as_uri(), filesystem=LocalFileSystem()),
        "policy_ids": lambda: MeanFieldAlgorithm.from_checkpoint(tmp_path, policy_ids=["red_0"]),
        "from_worker": lambda: sync(from_worker_or_learner_group=algo.env_runner),
        "to_worker_indices": lambda: sync(to_worker_indices=[1]),
    }.items():
        with pytest.raises((InputError, TypeError), match=name):
            call()


def test_saving_over_a_damaged_checkpoint_mends_it(algo, tmp_path):
    algo.save(tmp_path)
    (tmp_path / "checkpoint.json").write_text("{")
    algo.train()
    algo.save(tmp_path)
    assert changed_policies(algo.get_weights(), saved(tmp_path)) == set()


def test_what_callbacks_log_reaches_the_results():
    def after_training(metrics_logger, **_):
        metrics_logger.log_value("calls", 1, reduce="lifetime_sum")
        metrics_logger.log_value(("env_runners", "mine"), 3.0)

    def after_evaluating(metrics_logger, **_):
        metrics_logger.log_value(("evaluation", "mine"), 2, reduce="sum")

    config = small_config(iteration_rounds=1, evaluation={"every": 1, "games": 1})
    algo = config.callbacks(
        on_train_result=after_training, on_evaluate_end=after_evaluating
    ).build_algo()
    results = [algo.train() for _ in range(3)]
    # As in RLlib, `on_train_result` comes after its own result has been compiled.
    assert [each.get("calls") for each in results] == [None, 1, 2]
    assert [each["evaluation"]["mine"] for each in results] == [2, 2, 2]
    assert results[2]["env_runners"]["mine"] == pytest.approx(3)
    assert "episode_len_mean" in results[2]["env_runners"]
    assert {"mine", "reward"} <= algo.evaluate().keys()
    algo.stop()
