import numpy as np
import pytest
import toys
from gymnasium import spaces
from helpers import dmfg, sets, summary
from ray import tune
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.utils.spaces.space_utils import batch

from dmfg_rllib import DMFGQLConfig, load_policy
from dmfg_rllib.config.settings import game_settings
from dmfg_rllib.envs.spaces import describe, encode, rebuild
from dmfg_rllib.evaluation.matches import compare
from dmfg_rllib.evaluation.players import find_contender
from dmfg_rllib.mean_field.neighbourhood import MeanFieldSettings, Neighbourhood

QUICK = sets(
    {
        "learning.batch_size": 32,
        "learning.hidden": [16],
        "learning.lr": 0.01,
    }
)


@pytest.mark.parametrize("agent", toys.Motley.possible_agents)
def test_spaces_survive_json_and_encode_as_gymnasium_does(agent):
    space = toys.Motley().observation_space(agent)
    assert rebuild(describe(space)) == space
    space.seed(0)
    samples = [space.sample() for _ in range(5)]
    expected = np.array([spaces.flatten(space, each) for each in samples]) / (
        255 if agent == 3 else 1
    )
    np.testing.assert_allclose(encode(space, samples), expected, rtol=1e-6)


@pytest.mark.parametrize("algo", ["dmfg-ql", "dmfg-ac"])
def test_a_motley_game_is_learned(algo, tmp_path):
    run = tmp_path / "run"
    answer = dmfg(
        "train",
        "toys:Motley",
        "--algo",
        algo,
        "--games",
        1500,
        "--out",
        run,
        *QUICK,
        "--set",
        "learning.gamma=0.3",
    )
    assert answer.status == 0, answer.err
    # 0 and 1 act ten times, 2 once and 3 six times.
    assert summary(run)["agent_steps"] == 1500 * 27
    match = dmfg("evaluate", run, "--games", 20, "--json", "--trust").json
    assert match["wins"] == 20
    assert match["opponents"][0]["reward"] > 0.95 * 27 / 4
    assert load_policy(run, 3).act(np.uint8([255, 0, 0]), {0: 2, 1: 3}) == -1
    observation = {"observation": 1, "action_mask": np.int8([1, 0, 0])}
    assert load_policy(run, 0).probabilities(observation, explore=True).tolist() == [1, 0, 0]


def test_kinds_come_from_names_and_spaces_unless_given():
    spec = game_settings({"name": "toys:FollowTheLeaders"}).spec
    assert [kind.name for kind in spec.kinds] == ["leader", "follower"]
    assert len(game_settings({"name": "toys:Motley"}).spec.kinds) == 4
    spec = game_settings({"name": "toys:FollowTheLeaders", "kinds": {"leader_1": "follower"}}).spec
    assert spec.kind_of == (0, 1, 1, 1)


def test_positions_and_states_come_from_infos():
    game = game_settings({"name": "toys:OnALine", "states": 5})
    games = game.build(1)
    games.begin([0])
    cue = games.states[0, 0]
    counts = Neighbourhood(game.spec, MeanFieldSettings(radius=4)).count(
        games.step(np.zeros((1, 3)))
    )
    np.testing.assert_array_equal(counts[0], [np.eye(5)[cue + 1], np.eye(5)[cue], np.zeros(5)])


def test_our_step_limit_bootstraps():
    games = game_settings({"name": "toys:Toy", "max_steps": 1}).build(1)
    games.begin([0])
    step = games.step(np.zeros((1, 2)))
    assert step.ended.all()
    assert not step.terminated.any()


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("mpe2.simple_speaker_listener_v4:parallel_env", {}),
        ("mpe2.simple_tag_v4:parallel_env", {}),
        ("pettingzoo.sisl.pursuit_v6:parallel_env", {"game.max_cycles": 25}),
        (
            "magent2.environments.battle_v4:parallel_env",
            {"game.map_size": 12, "game.max_cycles": 25},
        ),
        (
            "magent2.environments.adversarial_pursuit_v4:parallel_env",
            {"game.map_size": 15, "game.max_cycles": 25},
        ),
    ],
)
def test_other_peoples_games_train_and_evaluate(game, settings, tmp_path):
    answer = dmfg("train", game, "--games", 4, "--out", tmp_path, *QUICK, *sets(settings))
    assert answer.status == 0, answer.err
    assert summary(tmp_path)["samples_trained"] > 0
    assert dmfg("evaluate", tmp_path, "--games", 2, "--json", "--trust").json["games"] == 2


def test_a_callable_or_a_registered_name_in_python(tmp_path):
    tune.register_env("my-toy", lambda config: ParallelPettingZooEnv(toys.Faulty(config["fault"])))
    for env in (toys.Faulty, "my-toy"):
        algo = DMFGQLConfig().environment(env, env_config={"fault": "none"}).build_algo()
        assert algo.train()["env_runners"]["episode_len_mean"] == 10
        assert algo.from_checkpoint(algo.save_to_path(tmp_path), trust=True).iteration == 1
        algo.stop()


@pytest.mark.parametrize(
    ("game", "settings", "status", "message"),
    [
        ("toys:Continuous", {}, 2, "Only Discrete actions"),
        ("mpe2.simple_tag_v4:env", {}, 2, "parallel_env"),
        ("toys:Toy", {"game.sizee": 3}, 2, "sizee"),
        ("toys:Nothing", {}, 2, "Cannot import 'toys:Nothing'"),
        ("builtins:dict", {}, 2, "not a PettingZoo parallel environment"),
        ("toys:Faulty", {"game.fault": "observation"}, 2, "outside Discrete(3)"),
        ("toys:Faulty", {"game.fault": "reward"}, 1, "'a_0' a reward that is NaN"),
    ],
)
def test_refusals(game, settings, status, message, tmp_path):
    answer = dmfg("train", game, "--games", 2, "--out", tmp_path, *sets(settings))
    assert (answer.status, message in answer.err) == (status, True), answer.err


def test_when_a_game_terminates_everyone_reward_decides_between_teams():
    game = game_settings({"name": "toys:LastStand"})
    players = [find_contender("random", game)] * 2
    assert compare(game, players, 1, 0)["wins"] == 1  # as red, with fewer agents
    assert game_settings({"name": "toys:FollowTheLeaders"}).spec.contest == "score"


def test_tuple_ids_unbounded_integers_a_step_limit_and_an_argument_that_json_cannot_hold(tmp_path):
    table = ["--set", "game.table={0: .inf}"]
    answer = dmfg(
        "train", "toys:Grid", "--games", 3, "--out", tmp_path, *table, "--set", "game.max_steps=5"
    )
    assert "nothing has been learned" in answer.err
    assert summary(tmp_path)["agent_steps"] == 3 * 3 * 5
    assert list(summary(tmp_path)["teams"]) == ["agent"]
    assert "game.table cannot be stored" in dmfg("evaluate", tmp_path, "--trust").err
    assert dmfg("evaluate", tmp_path, "--trust", *table).status == 0
    assert (
        dmfg("train", "toys:Grid", "--games", 4, "--out", tmp_path, "--resume", *table).status == 0
    )


def test_a_module_takes_observations_as_the_game_gives_them(tmp_path):
    algo, game = DMFGQLConfig().environment("toys:Motley").build_algo(), toys.Motley()
    algo.save(tmp_path)
    game.reset(seed=0)
    for agent in game.possible_agents:
        seen = game.observe(agent)
        outputs = algo.get_module(agent).forward_exploration({"obs": batch([seen, seen])})
        expected = load_policy(tmp_path, agent).probabilities(seen, explore=True)
        np.testing.assert_allclose(
            outputs["action_dist_inputs"].softmax(-1)[1], expected, atol=1e-6
        )
    algo.stop()
