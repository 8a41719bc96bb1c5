"""What RLlib's users expect of an Algorithm, in one process."""

import copy
import io
import pickle
import random
from contextlib import ExitStack

import numpy as np
import pytest
import ray
import torch
import toys
from helpers import changed_policies, saved, small_config
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module import MultiRLModule, RLModule
from ray.rllib.policy.policy import PolicySpec

from dmfg_rllib import DMFGQLConfig, MeanFieldAlgorithm, MeanFieldConfig, load_policy
from dmfg_rllib.errors import InputError

RED, BLUE = {"red_0", "red_1", "red_2"}, {"blue_0", "blue_1", "blue_2"}


@pytest.fixture
def build():
    with ExitStack() as stack:

        def built(config):
            algo = config.build_algo()
            stack.callback(algo.stop)
            return algo

        yield built


def moved_by_training(algo):
    before = algo.get_weights()
    algo.train()
    return changed_policies(before, algo.get_weights())


def test_the_default_is_an_algorithm_with_a_policy_for_each_agent_and_no_ray(build):
    algo = build(DMFGQLConfig().environment("battle").env_runners(num_envs_per_env_runner=2))
    result = algo.train()
    assert isinstance(algo, Algorithm)
    assert isinstance(algo.env_runner.module, MultiRLModule)
    assert len(algo.config.policies) == 50
    assert algo.config.policy_mapping_fn("red_3", None) == "red_3"
    assert result["training_iteration"] == 1
    assert result["num_env_steps_sampled_lifetime"] == 2 * (8 * 16 - 3)  # 3 games begin
    module = algo.get_module("red_3")
    assert isinstance(module, RLModule)
    assert [name for name, _ in module.named_children()] == ["q_network", "mean_field_network"]
    assert algo.get_module("green_0") is None
    assert not ray.is_initialized()


@pytest.mark.parametrize("game", ["battle", "combined-arms", "gather", "tiger-deer"])
@pytest.mark.parametrize("name", ["dmfg-ql", "dmfg-ac", "mfq", "mfac", "il"])
def test_every_algorithm_trains_on_every_game(name, game, build):
    settings = {
        "games_at_once": 2,
        "iteration_rounds": 2,
        "learning": {"batch_size": 2, "hidden": [4]},
    }
    algo = build(MeanFieldConfig(name).environment(game).settings(settings, round_steps=4))
    assert moved_by_training(algo) == algo.config.policies


def test_one_seed_gives_one_result_on_any_number_of_threads(build):
    weights = []
    for seed, threads in ((1, 1), (1, 3), (2, 1)):
        algo = build(small_config(threads=threads).debugging(seed=seed))
        algo.train()
        weights.append(algo.get_weights())
    assert changed_policies(weights[0], weights[1]) == set()
    assert changed_policies(weights[0], weights[2]) == RED | BLUE
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_module_is_a_live_view_that_copies_and_saves_only_itself(build, tmp_path):
    algo = build(small_config())
    module = algo.get_module("red_1")
    frozen_copy, before = copy.deepcopy(module), module.get_state()
    algo.train()
    assert changed_policies({"a": module.get_state()}, {"a": algo.get_weights()["red_1"]}) == set()
    assert changed_policies(
        {"a": before, "b": before}, {"a": frozen_copy.get_state(), "b": module.get_state()}
    ) == {"b"}

    file = io.BytesIO()
    torch.save(module.state_dict(), file)
    assert file.tell() < 1.2 * sum(array.nbytes for array in before.values())
    reloaded = RLModule.from_checkpoint(module.save_to_path(tmp_path))
    assert changed_policies({"a": module.get_state()}, {"a": reloaded.get_state()}) == set()

    twin = pickle.loads(pickle.dumps(algo.module))
    twin["red_1"].set_state(before)
    assert changed_policies(twin.get_state(), algo.get_weights()) == {"red_1"}


def test_writes_to_a_module_reach_the_learner_and_the_runner(build):
    algo = build(small_config())
    with torch.no_grad():
        algo.get_module("red_1").q_network.bias_1[0, 4] = 500
    assert algo.train()["teams"]["red"]["entropy_by_agent"][1] == 0
    assert algo.get_weights()["red_1"]["q_network.bias_1"][0, 4] > 499


def test_a_module_and_a_loaded_policy_give_the_same_distributions(build, tmp_path):
    algo = build(small_config())
    algo.train()
    policy, module = load_policy(algo.save_to_path(tmp_path), "blue_2"), algo.get_module("blue_2")
    observation = np.random.default_rng(0).random((13, 13, 5), np.float32)
    batch = {
        "obs": observation[None],
        "mean_field": np.concatenate([np.eye(21)[12], np.eye(21)[17]])[None],
    }
    for forward, explore in ((module.forward_inference, False), (module.forward_exploration, True)):
        expected = policy.probabilities(observation, {"blue_0": 12, "red_1": 17}, explore=explore)
        np.testing.assert_allclose(
            forward(batch)["action_dist_inputs"].softmax(-1)[0], expected, atol=1e-6
        )


@pytest.mark.parametrize(
    "chosen", [["red_0", "blue_2"], lambda policy, batch: policy in ("red_0", "blue_2")]
)
def test_policies_to_train(chosen, build):
    algo = build(small_config().multi_agent(policies_to_train=chosen))
    assert moved_by_training(algo) == {"red_0", "blue_2"}
    assert algo.progress.agent_steps <= 2 * algo.progress.game_steps


def test_agents_mapped_to_one_policy_share_its_weights(build, tmp_path):
    config = small_config().multi_agent(
        policies={"reds", *BLUE},
        policy_mapping_fn=lambda agent, episode, **_: "reds" if agent in RED else agent,
    )
    algo = build(config)
    assert moved_by_training(algo) == {"reds"} | BLUE
    assert algo.get_module("red_0") is None
    first, second = (
        load_policy(algo.save_to_path(tmp_path), agent) for agent in ("red_0", "red_2")
    )
    observation = np.ones((13, 13, 5), np.float32)
    np.testing.assert_array_equal(
        first.probabilities(observation), second.probabilities(observation)
    )


def test_one_population_mixes_algorithms_settings_and_borrowed_frozen_policies(build, tiny_run):
    agents = {
        "red": {"algo": "mfac", "learning": {"hidden": [5]}},
        "red_2": {"algo": "il"},
        "blue_[01]": {"weights_from": str(tiny_run), "frozen": True},
    }
    algo = build(small_config(agents=agents))
    assert moved_by_training(algo) == RED | {"blue_2"}
    assert algo.get_module("red_0").critic.bias_0.shape == (1, 5)
    assert [name for name, _ in algo.get_module("red_2").named_children()] == ["q_network"]
    assert (
        changed_policies({"a": saved(tiny_run)["blue_1"]}, {"a": algo.get_weights()["blue_1"]})
        == set()
    )


def test_overrides_by_type_and_by_module():
    config = DMFGQLConfig().environment("combined-arms").settings(agents={"melee": {"algo": "il"}})
    config.rl_module(
        algorithm_config_overrides_per_module={"redmelee_0": DMFGQLConfig.overrides(lr=0.5)}
    )
    policies = config.resolve().policies
    assert sum(plan.algo == "il" for plan in policies.values()) == 20
    assert [policy for policy, plan in policies.items() if plan.learning.lr == 0.5] == [
        "redmelee_0"
    ]


def test_a_users_network_trains_and_loads_only_when_passed_or_trusted(build, tmp_path):
    config = small_config().training(network=toys.Cnn)
    del config.dmfg["learning"]["hidden"]
    algo = build(config)
    assert moved_by_training(algo) == RED | BLUE
    module = algo.get_module("red_0")
    assert isinstance(module.q_network, toys.Cnn)
    algo.save(tmp_path)
    with pytest.raises(InputError, match="toys:Cnn"):
        load_policy(tmp_path, "red_0")
    observation = np.ones((13, 13, 5), np.float32)
    expected = module.forward_exploration({"obs": observation[None]})["action_dist_inputs"].softmax(
        -1
    )[0]
    for how in ({"network": toys.Cnn}, {"trust": True}):
        np.testing.assert_allclose(
            load_policy(tmp_path, "red_0", **how).probabilities(observation, explore=True),
            expected,
            rtol=1e-5,
        )


def test_evaluation_and_callbacks(build):
    calls = []

    class Watcher(RLlibCallback):
        def on_train_result(self, *, result, **kwargs):
            calls.append(result["training_iteration"])

    config = small_config().evaluation(
        evaluation_interval=2, evaluation_duration=4, opponents=["scripted"]
    )
    algo = build(
        config.callbacks(Watcher, on_evaluate_end=lambda **kwargs: calls.append("evaluated"))
    )
    first, second = algo.train(), algo.train()
    assert "evaluation" not in first
    assert second["evaluation"]["env_runners"]["num_episodes"] == 4
    assert second["evaluation"]["opponents"]["scripted"]["losses"] == 4
    assert calls == [1, "evaluated", 2]
    assert algo.evaluate()["env_runners"] == second["evaluation"]["env_runners"]


@pytest.mark.parametrize("name", ["dmfg-ql", "mfac"])
def test_saving_and_restoring_continues_bit_for_bit(name, build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    algo = build(small_config(name))
    algo.save("relative")  # saving over it later must leave one whole checkpoint
    algo.train()
    older, files = algo.get_state(), len(list((tmp_path / "relative").iterdir()))
    algo.save("relative")
    assert len(list((tmp_path / "relative").iterdir())) == files
    algo.train()
    expected = algo.get_weights()

    twin = MeanFieldAlgorithm.from_checkpoint("relative")
    algo.set_state(older)
    for each in (algo, twin):
        assert each.train()["training_iteration"] == 2
        assert changed_policies(expected, each.get_weights()) == set()
    twin.stop()


def test_a_finished_run_trains_on_in_python(tiny_run):
    algo = MeanFieldAlgorithm.from_checkpoint(tiny_run)
    assert algo.train()["games"] > 8
    assert algo.config.train_batch_size_per_learner == 16
    algo.stop()


def test_a_restored_optimiser_keeps_the_new_learning_rate(build, tmp_path):
    algo = build(small_config())
    algo.train()
    algo.save(tmp_path)
    still = build(small_config().training(lr=0, mean_field_lr=0))
    still.restore(tmp_path)
    assert moved_by_training(still) == set()


def test_a_pickle_in_a_checkpoint_is_never_loaded(build, tmp_path):
    algo = build(small_config())
    saved_to = algo.save(tmp_path)
    (tmp_path / "_dict_checkpoint.pkl").write_bytes(b"not even a pickle")
    with pytest.raises(InputError, match="pickle"):
        algo.restore(saved_to)


class EpisodeWatcher(RLlibCallback):
    def on_episode_end(self, **kwargs):
        pass


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.training(minibatch_size=8), "'minibatch_size' is not supported"),
        (lambda c: c.env_runners(batch_mode="complete_episodes"), "'batch_mode' is not supported"),
        (lambda c: c.learners(num_gpus_per_learner=1), "'num_gpus_per_learner' is not supported"),
        (lambda c: c.evaluation(custom_evaluation_function=print), "custom_evaluation_function"),
        (
            lambda c: c.rl_module(model_config={"fcnet_hiddens": [8]}),
            "'model_config' is not supported",
        ),
        (lambda c: c.callbacks(EpisodeWatcher), "on_episode_end is not supported"),
        (lambda c: c.update_from_dict({"gama": 0.5}), "Did you mean 'gamma'"),
        (lambda c: c.training(temprature=1), "Did you mean 'temperature'"),
        (lambda c: c.training(lr=[[0, 0.1], [10, 0.01]]), "learning.lr"),
        (
            lambda _: DMFGQLConfig().environment("battle").training(network=toys.WithDropout),
            "Dropout",
        ),
        (lambda _: DMFGQLConfig().environment("battle").training(network=toys.Recurrent), "vmap"),
        (
            lambda _: DMFGQLConfig().environment("battle").training(network=torch.nn.ReLU),
            "must be made as",
        ),
        (lambda c: c.multi_agent(policies_to_train=["red_9"]), "Unknown policy 'red_9'"),
        (lambda c: c.multi_agent(policies={"shared"}), "policy_mapping_fn"),
        (
            lambda c: c.multi_agent(policy_mapping_fn=lambda a, e: e.id_),
            "cannot change from game to game",
        ),
        (lambda c: c.multi_agent(policy_mapping_fn=lambda a, e: str(random.random())), "always"),
        (
            lambda c: c.multi_agent(
                policies=dict.fromkeys(RED | BLUE, PolicySpec(config={"lr": 1}))
            ),
            "PolicySpec",
        ),
        (
            lambda c: c.settings(agents={"*": {"policy": "all"}, "red": {"algo": "il"}}),
            "settings differ",
        ),
        (lambda c: c.settings(agents={"reed": {"frozen": True}}), "Did you mean 'red'"),
    ],
)
def test_what_is_not_supported_raises(change, message):
    with pytest.raises(InputError, match=message):
        change(small_config()).build_algo()


def test_the_population_cannot_grow(build):
    with pytest.raises(NotImplementedError, match="fixed"):
        build(small_config()).add_module("new", None)
