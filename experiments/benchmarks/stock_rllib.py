"""Stock RLlib on the benchmark's work: `python stock_rllib.py dqn|ppo SECONDS RUNNERS`.

50 unshared 64 x 64 networks on `battle_v4`, 200-step games, 256 samples for each agent in an
update, and each step trained on once. Prints its rate as JSON. Start-up and the first iteration
are not counted.
"""

import json
import sys
import time

import numpy as np
from gymnasium import spaces
from magent2.environments import battle_v4
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from dmfg_rllib import start_ray

BATCH = 256


class FlatBattle(MultiAgentEnv):
    """Flattening here costs less than RLlib's connector for it."""

    def __init__(self, config=None):
        super().__init__()
        self.game = battle_v4.parallel_env(map_size=28, max_cycles=200, attack_opponent_reward=5)
        self.possible_agents = self.agents = list(self.game.possible_agents)
        self.observation_spaces = dict.fromkeys(self.agents, spaces.Box(0, 2, (845,), np.float32))
        self.action_spaces = dict.fromkeys(self.agents, spaces.Discrete(21))

    def reset(self, *, seed=None, options=None):
        views, _ = self.game.reset(seed=seed)
        return {agent: view.ravel() for agent, view in views.items()}, {}

    def step(self, actions):
        views, rewards, dead, cut, _ = self.game.step(actions)
        dead["__all__"], cut["__all__"] = all(dead.values()), any(cut.values())
        return {agent: view.ravel() for agent, view in views.items()}, rewards, dead, cut, {}


def configure(algo, runners):
    if algo == "dqn":
        config = DQNConfig().training(
            replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer", "capacity": 16_384},
            num_steps_sampled_before_learning_starts=0,
            dueling=False,
            double_q=False,
        )
        # DQN's head has a hidden layer of its own.
        model = DefaultModelConfig(
            fcnet_hiddens=[64], head_fcnet_hiddens=[64], fcnet_activation="relu"
        )
    else:
        config = PPOConfig().training(num_epochs=1, minibatch_size=None, use_kl_loss=False)
        model = DefaultModelConfig(fcnet_hiddens=[64, 64], fcnet_activation="relu")
    return (
        config.environment("flat-battle", disable_env_checking=True)
        .training(train_batch_size_per_learner=BATCH)
        .env_runners(
            num_env_runners=runners,
            num_envs_per_env_runner=4,
            rollout_fragment_length=BATCH // 4 // max(runners, 1),
        )
        .multi_agent(
            policies=set(FlatBattle().agents), policy_mapping_fn=lambda agent, *_, **__: agent
        )
        .rl_module(model_config=model)
        .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=BATCH)
    )


def counts(result):
    steps = sum(result["env_runners"]["num_agent_steps_sampled_lifetime"].values())
    return np.array(
        [steps, result["learners"]["__all_modules__"]["num_module_steps_trained_lifetime"]]
    )


if __name__ == "__main__":
    name, seconds, runners = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
    start_ray()
    tune.register_env("flat-battle", FlatBattle)
    algorithm = configure(name, runners).build_algo()
    before, began = counts(algorithm.train()), time.monotonic()
    while time.monotonic() - began < seconds:
        after = counts(algorithm.train())
    steps, trained = after - before
    rate = steps / (time.monotonic() - began)
    weights = sum(each.numel() for each in algorithm.get_module("red_0").parameters())
    print(json.dumps({"rate": rate, "samples_per_step": trained / steps, "weights": weights}))
    algorithm.stop()
