"""Runners, shards and Tune on real Ray processes of one node."""

import ipaddress
import os
import signal
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
import torch
from helpers import changed_policies, small_config
from ray import tune

from dmfg_rllib import ILConfig, MeanFieldAlgorithm
from dmfg_rllib.errors import InputError, TrainingError

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.fixture
def stopping():
    with ExitStack() as stack:
        yield lambda algo: (stack.callback(algo.stop), algo)[1]


def on_runners(algo, function):
    return algo.env_runner_group.foreach_env_runner(function, local_env_runner=False)


def assert_close(ours, theirs):
    assert ours.keys() == theirs.keys()
    for policy, state in ours.items():
        for name, array in state.items():
            np.testing.assert_allclose(array, theirs[policy][name], atol=1e-5)


def test_runners_play_their_own_games_on_current_weights_and_on_loopback_only(stopping):
    algo = stopping(small_config(games=60).env_runners(num_env_runners=2).build_algo())
    algo.train()
    weights = algo.get_weights()
    algo.training_step()
    for used in on_runners(algo, lambda runner: runner.get_weights()):
        assert changed_policies(weights, used) == set()
    assert algo.env_runner.env is None
    first, second = on_runners(algo, lambda runner: set(runner.env.seeds.tolist()))
    assert not first & second
    while not (result := algo.train())["done"]:
        pass
    assert result["games"] == 60

    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [
        each for process in processes if process.is_running() for each in process.net_connections()
    ]
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) > 3
    for address in (end.ip for each in sockets for end in (each.laddr, each.raddr) if end):
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    # That process would ask cloud metadata addresses about this machine.
    assert not any(
        "dashboard.py" in " ".join(each.cmdline())
        for each in processes
        if each.status() != psutil.STATUS_ZOMBIE
    )


def test_a_killed_runner_is_replaced_and_does_not_repeat_its_games(stopping):
    algo = stopping(small_config(runners=1).build_algo())
    algo.training_step()
    ((pid, seeds),) = on_runners(algo, lambda runner: (os.getpid(), set(runner.env.seeds.tolist())))
    os.kill(pid, signal.SIGKILL)
    steps = algo.train()["agent_steps"]
    assert algo.train()["agent_steps"] > steps
    while not algo.env_runner_group.num_healthy_remote_workers():
        algo.training_step()
    weights = algo.get_weights()
    algo.training_step()
    ((used, new_seeds),) = on_runners(
        algo, lambda runner: (runner.get_weights(), set(runner.env.seeds.tolist()))
    )
    assert changed_policies(weights, used) == set()
    assert not seeds & new_seeds
    assert algo.env_runner_group.num_remote_worker_restarts() == 1


def test_a_runner_that_keeps_failing_ends_the_run_with_its_real_error(stopping):
    algo = stopping(
        ILConfig()
        .environment("toys:Faulty", env_config={"fault": "raise"})
        .settings(runners=1)
        .build_algo()
    )
    with pytest.raises(RuntimeError, match="the gearbox jammed"):
        algo.train()


def test_shards_learn_the_same_weights_and_a_checkpoint_fits_any_number(stopping, tmp_path):
    alone, sharded = (
        stopping(small_config(shards=shards, iteration_rounds=4).build_algo()) for shards in (0, 3)
    )
    for algo in (alone, sharded):
        with torch.no_grad():
            algo.get_module("blue_1").q_network.bias_1 += 1
        algo.train()
    assert_close(alone.get_weights(), sharded.get_weights())
    owned = sharded.learner_group.foreach_learner(lambda learner: list(learner.module.keys()))
    assert sorted(policy for each in owned for policy in each) == sorted(alone.config.policies)
    assert all(owned)
    with pytest.raises(InputError, match=r"2 CPUs are needed .* and 1 are free"):
        small_config(runners=2).build_algo()

    sharded.save(tmp_path)
    sharded.stop()
    alone.train()
    for shards in (0, 2):
        restored = stopping(MeanFieldAlgorithm.from_checkpoint(tmp_path, shards=shards))
        restored.train()
        assert_close(alone.get_weights(), restored.get_weights())

    os.kill(restored.learner_group.foreach_learner(lambda learner: os.getpid())[1], signal.SIGKILL)
    for doomed in (restored.train, lambda: restored.save(tmp_path)):
        with pytest.raises(TrainingError, match="A shard died"):
            doomed()
    stopping(MeanFieldAlgorithm.from_checkpoint(tmp_path, shards=0))


def test_a_plain_tuner(tmp_path):
    config = small_config().training(lr=tune.grid_search([0.0, 0.01]), mean_field_lr=0)
    run_config = tune.RunConfig(
        storage_path=str(tmp_path),
        stop={"training_iteration": 2},
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        verbose=0,
    )
    results = tune.Tuner(config.algo_class, param_space=config, run_config=run_config).fit()
    untrained = small_config().build_algo()
    for result in results:
        trained = MeanFieldAlgorithm.from_checkpoint(result.checkpoint)
        assert trained.iteration == 2
        assert bool(changed_policies(untrained.get_weights(), trained.get_weights())) == (
            result.config["lr"] > 0
        )


def test_a_trial_too_large_for_the_cluster_is_refused():
    with pytest.raises(InputError, match="6 CPUs are needed"):
        MeanFieldAlgorithm.default_resource_request(small_config(runners=5).to_dict())
