"""Each agent works in units of its own, so that a game's units do not matter."""

import numpy as np
import pytest
import torch
from helpers import changed_policies, dmfg, saved, sets
from hypothesis import given
from hypothesis import strategies as st

from dmfg_rllib import MeanFieldConfig, load_policy
from dmfg_rllib.agents.reward_units import RewardMoments, RewardUnits
from dmfg_rllib.kernels.observation_units import (
    ObservationMoments,
    ObservationUnits,
    standardise_dense,
)
from dmfg_rllib.kernels.sparse import Rows

FIRST = np.array([0])


def fitted(dense, sizes):
    moments = ObservationMoments(len(sizes), dense.shape[1])
    moments.add(Rows.from_dense(dense), np.array(sizes))
    moments.write_to(units := ObservationUnits.unknown(len(sizes), dense.shape[1]))
    return units


def test_inputs_on_paper():
    # Dense and offset; a rare flag of 1,000; constant; never seen.
    units = fitted(
        np.array([[1e6, 0, 7, 0], [1e6 + 4, 0, 7, 0]] * 2 + [[1e6 + 2, 1000, 7, 0]]), [5]
    )
    asked = Rows.from_dense(np.array([[1e6 + 2, 1000, 7, 0], [1e6, 0, 9, -0.01], [0, 500, 0, 0]]))
    rows = units.standardise(asked, FIRST, np.array([3]))
    expected = [[0, 1, 0, 0], [-2 / np.sqrt(3.2), 0, 1, -1], [-10, 0.5, -1, 0]]
    np.testing.assert_allclose(rows.dense(4), expected, rtol=1e-6)


@given(seed=st.integers(0, 10**6), inputs=st.integers(1, 12))
def test_the_kernels_follow_the_formula_for_each_policy_alone(seed, inputs):
    rng, sizes = np.random.default_rng(seed), [9, 0, 30]
    dense = rng.normal(rng.normal(0, 50, inputs), 10 ** rng.uniform(-2, 2, inputs), (39, inputs))
    dense = np.float32(dense * (rng.random(dense.shape) < rng.uniform(0, 1.3, inputs)))
    units = fitted(dense, sizes)
    ours = units.standardise(Rows.from_dense(dense), np.array([2, 0]), np.array([9, 30]))
    for member, seen, asked in ((0, dense[:9], np.s_[9:]), (2, dense[9:], np.s_[:9])):
        share = (seen != 0).mean(0).clip(min=1e-9)
        shift = (2 * share - 1).clip(min=0) * seen.mean(0, float) / share
        deviation = np.sqrt(((seen - shift) ** 2).mean(0) / share)
        np.testing.assert_allclose(units.observation_shift[member], shift, rtol=1e-5)
        np.testing.assert_allclose(units.observation_deviation[member], deviation, rtol=1e-4)
        plain = standardise_dense(*map(torch.tensor, (dense[asked], *(u[member] for u in units))))
        np.testing.assert_allclose(ours.dense(inputs)[asked], plain, rtol=1e-5)


def test_sparse_rows_stay_as_they_are():
    one_hot = np.eye(500, dtype=np.float32)[np.random.default_rng(0).integers(500, size=200)]
    rows = fitted(one_hot[:100], [100]).standardise(
        Rows.from_dense(one_hot), FIRST, np.array([200])
    )
    assert len(rows.index) == 200
    np.testing.assert_array_equal(rows.dense(500), one_hot)


@pytest.mark.parametrize(
    ("rewards", "ended", "offset", "unit"),
    [
        ([-40, -60] * 2, [0] * 4, -100, 10),
        # Only living pays: the targets of the best constant are 1.8, 1.8, 1.8 and 1.
        ([1] * 4, [0, 0, 0, 1], 1.6, np.std([1.8, 1.8, 1.8, 1]) / 4),
        ([0] * 4, [0, 0, 0, 1], 0, 1),
    ],
)
def test_values_on_paper(rewards, ended, offset, unit):
    moments, units = RewardMoments(1, gamma=0.5), RewardUnits.scaling_by(1, 1)
    moments.add(np.zeros(4, int), np.array(rewards), np.array(ended, bool))
    moments.write_to(units)
    assert np.ravel(units).tolist() == pytest.approx([0, offset, unit])


@pytest.mark.parametrize(
    ("game", "settings", "agent", "is_fixed"),
    [
        ("toys:LastStand", {}, "red_0", True),
        ("toys:Motley", {}, "2", False),  # it dies while the others play on
        ("toys:Toy", {}, "a_0", False),  # a step limit ends no return
        ("toys:Gamble", {"longest": 3}, "a_0", True),
        ("toys:Gamble", {"longest": 4}, "a_0", False),
    ],
)
def test_the_mean_reward_is_taken_off_only_if_no_return_can_be_shorter(
    game, settings, agent, is_fixed
):
    algo = MeanFieldConfig("il").environment(game, env_config=settings).build_algo()
    algo.train()
    units = algo.get_weights()[agent]
    assert (units["reward_offset"] > 0, units["value_offset"] > 0) == (is_fixed, not is_fixed)
    algo.stop()


@pytest.mark.parametrize("algo", ["dmfg-ql", "dmfg-ac"])
def test_agents_stay_for_a_reward_that_never_varies(algo):
    config = MeanFieldConfig(algo).environment("toys:Gamble", env_config={"longest": 8})
    algorithm = config.settings(agent_steps=20_000).build_algo()
    while not algorithm.train()["done"]:
        pass
    assert algorithm.evaluate()["reward"] > 0.95 * 8 * 50
    algorithm.stop()


def trained(run, algo="dmfg-ql", games=400, **settings):
    answer = dmfg(
        "train", "toys:Dial", "--algo", algo, "--games", games, "--out", run, *sets(settings)
    )
    assert answer.status == 0, answer.err
    return run


def reward_in(run, *words):
    match = dmfg("evaluate", run, "--trust", "--json", "--games", 30, *words).json
    return match["opponents"][0]["reward"]


@pytest.mark.parametrize("algo", ["dmfg-ql", "dmfg-ac"])
@pytest.mark.parametrize(
    "game",
    [
        {"offset": 100},
        {"scale": 1000, "pay": 1e-3},
        {"scale": 1e-3, "pay": 1e4},
        {"dtype": "uint8"},
    ],
)
def test_default_settings_learn_in_any_units(algo, game, tmp_path):
    run = trained(tmp_path, algo, 600, game=game)
    assert reward_in(run) / game.get("pay", 1) > 9.7
    policy, offset, scale = load_policy(run, "a_1"), game.get("offset", 0), game.get("scale", 1)
    for cue in range(3):
        assert policy.probabilities(offset + scale * np.eye(3)[cue])[cue] > 0.9


@pytest.mark.parametrize("algo", ["dmfg-ql", "dmfg-ac"])
def test_scaling_by_powers_of_two_changes_no_weight_of_a_network(algo, tmp_path):
    def networks(**game):
        weights = saved(trained(tmp_path / str(len(game)), algo, 60, game=game))
        return {who: {k: v for k, v in own.items() if "." in k} for who, own in weights.items()}

    assert not changed_policies(networks(), networks(scale=1024, pay=1 / 64))


def test_the_statistics_are_restored_and_go_on(tmp_path):
    config = MeanFieldConfig("dmfg-ql").environment(
        "toys:Dial", env_config={"offset": 50, "pay": 7}
    )
    algo, other = config.build_algo(), config.build_algo()
    algo.train()
    other.restore(algo.save_to_path(tmp_path))
    for each in (algo, other):
        each.learner_group.update()
    assert not changed_policies(algo.get_weights(), other.get_weights())
    assert other.get_weights()["a_0"]["observation_shift"] == pytest.approx(
        [50 + 1 / 3] * 3, abs=0.1
    )
    algo.stop()
    other.stop()


@pytest.mark.parametrize("units", [{}, {"standardise_observations": False, "reward_scale": 0.5}])
def test_borrowed_weights_keep_the_units_that_they_were_trained_in(units, tmp_path):
    game = {"scale": 12}
    first = trained(tmp_path / "first", game=game, learning=units)
    agents = {"*": {"weights_from": str(first)}}
    second = trained(
        tmp_path / "second",
        games=20,
        game=game,
        agents=agents,
        learning={"lr": 0, "mean_field_lr": 0},
    )
    before, after = (load_policy(run, "a_0").probabilities([6, 11, 5]) for run in (first, second))
    np.testing.assert_allclose(after, before, rtol=1e-5)
    assert saved(second)["a_0"]["value_unit"] == saved(first)["a_0"].get("value_unit", 2)


def test_a_users_network_gets_the_observations_themselves():
    config = MeanFieldConfig("il").environment("toys:Dial")
    config.settings(agents={"a_0": {"learning": {"network": "toys:Cnn"}}})
    assert config.resolve().settings.agents["a_0"].learning["standardise_observations"] is False
    assert config.resolve().settings.learning.standardise_observations
