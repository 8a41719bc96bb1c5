"""Our modules and learner are RLlib's, and are the code that trains."""

import numpy as np
import pytest
import toys
from helpers import changed_policies, small_config
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from dmfg_rllib import (
    DMFGQLConfig,
    MeanFieldAlgorithm,
    MeanFieldConnector,
    PolicyModule,
    load_policy,
)
from dmfg_rllib.errors import InputError
from dmfg_rllib.rllib.env_runner import ArrayEnvRunner
from dmfg_rllib.rllib.learner import StackLearner


@pytest.fixture(scope="module")
def followers(tmp_path_factory):
    config = DMFGQLConfig().environment("toys:FollowTheLeaders").training(gamma=0.3, lr=0.01)
    algo = config.settings(games=300).build_algo()
    while not algo.train()["done"]:
        pass
    yield algo, algo.save_to_path(tmp_path_factory.mktemp("followers"))
    algo.stop()


def stock_episode(algo, connect):
    tune.register_env("leaders", lambda _: ParallelPettingZooEnv(toys.FollowTheLeaders()))
    agents = toys.FollowTheLeaders.possible_agents
    specs = {agent: RLModuleSpec.from_module(algo.get_module(agent)) for agent in agents}
    config = (
        PPOConfig()  # any algorithm's: the runner only plays
        .environment("leaders")
        .multi_agent(policies=set(agents), policy_mapping_fn=lambda agent, *_, **__: agent)
        .rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs))
        .env_runners(env_to_module_connector=lambda *_: connect)
    )
    runner = MultiAgentEnvRunner(config)
    runner.module.set_state(algo.get_weights())
    [episode] = runner.sample(num_episodes=1, explore=True)
    return episode.agent_episodes


def test_modules_act_under_the_stock_env_runner(followers):
    algo, saved = followers
    episodes = stock_episode(algo, [MeanFieldConnector(settings=algo.settings)])
    own, policy = episodes["follower_0"], load_policy(saved, "follower_0")
    # Of 20 steps the first is a guess. Only the mean field tells a follower what to do.
    assert own.get_return() >= 18
    for time in range(20):
        last = {agent: each.actions[time - 1] for agent, each in episodes.items() if time}
        logits = own.extra_model_outputs["action_dist_inputs"][time]
        expected = policy.probabilities(own.observations[time], last, explore=True)
        weights = np.exp(logits - logits.max())
        np.testing.assert_allclose(weights / weights.sum(), expected, atol=1e-4)
    assert stock_episode(algo, [])["follower_0"].get_return() < 14


def test_training_goes_through_the_modules_passes_and_the_given_classes(monkeypatch):
    calls = set()

    def noting(name, function):
        return lambda *args, **kwargs: calls.add(name) or function(*args, **kwargs)

    for name in ("_forward", "_forward_train"):
        monkeypatch.setattr(PolicyModule, name, noting(name, getattr(PolicyModule, name)))

    class Runner(ArrayEnvRunner):
        sample = noting("sample", ArrayEnvRunner.sample)

    class OnlyPrediction(StackLearner):
        def compute_loss_for_module(self, *, fwd_out, **_):
            return fwd_out["losses"]["mean_field_network"].sum()

    config = small_config().env_runners(env_runner_cls=Runner)
    algo = config.learners(learner_class=OnlyPrediction).build_algo()
    before = algo.get_weights()["red_0"]
    algo.train()
    after = algo.get_weights()["red_0"]
    moved = {name.split(".")[0] for name in before if (before[name] != after[name]).any()}
    assert (calls, moved) == ({"_forward", "_forward_train", "sample"}, {"mean_field_network"})
    algo.stop()


def test_another_sort_of_runner_is_refused():
    with pytest.raises(InputError, match="must extend"):
        small_config().env_runners(env_runner_cls=MultiAgentEnvRunner).build_algo()


def test_from_checkpoint_works_or_says_what_to_call(followers, tmp_path):
    algo, saved = followers
    with pytest.raises(ValueError, match=r"MeanFieldAlgorithm\.from_checkpoint"):
        Algorithm.from_checkpoint(saved)
    again = MeanFieldAlgorithm.from_checkpoint(saved, trust=True)
    assert not changed_policies(algo.get_weights(), again.get_weights())
    again.stop()
    module = algo.get_module("leader_1")
    for copy in (
        RLModule.from_checkpoint(module.save_to_path(tmp_path)),
        PolicyModule.from_run(saved, "leader_1"),
    ):
        assert not changed_policies({"": module.get_state()}, {"": copy.get_state()})
