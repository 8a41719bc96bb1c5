import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import small_config
from hypothesis import given
from hypothesis import strategies as st

from dmfg_rllib.agents.fragment import Fragment
from dmfg_rllib.agents.policy_spec import PolicySpec
from dmfg_rllib.agents.replay_buffer import ReplayBuffer
from dmfg_rllib.algorithms.catalogue import LearningSettings
from dmfg_rllib.envs.spaces import describe
from dmfg_rllib.envs.spec import Kind
from dmfg_rllib.kernels.sparse import Rows

INPUTS, NO_ACTION, CPU = 11, -1, torch.device("cpu")
KIND = Kind(
    name="a", team="a", type="a", observation=describe(spaces.Box(0, 9, (INPUTS,))), actions=2
)


def replay(policies=1, capacity=20, **settings):
    return ReplayBuffer(
        PolicySpec("mfq", LearningSettings(**settings), KIND, (2,)), policies, capacity
    )


def fragment(sizes, observations, actions, rewards=None, terminal=None):
    rows = len(actions)
    columns = {
        "acts": np.not_equal(actions, NO_ACTION),
        "action": np.int32(actions),
        "reward": np.float32(np.zeros(rows) if rewards is None else rewards),
        "terminal": np.zeros(rows, bool) if terminal is None else np.array(terminal, bool),
        "probability": np.ones(rows, np.float32),
        "mean_field": np.float32([[n / 10, 1 - n / 10] for n in range(rows)]).reshape(rows, 2),
    }
    return Fragment(
        np.array(sizes), Rows.from_dense(np.reshape(observations, (rows, INPUTS))), columns
    )


@pytest.mark.parametrize(
    ("n_step", "rewards", "discounts", "landings"),
    [
        (1, [1, 2, 4, 8, 16], [0.5, 0.5, 0, 0.5, 0.5], [1, 2, 3, 5, 6]),
        (2, [2, 4, 4, 16, 16], [0.25, 0, 0, 0.25, 0.5], [2, 3, 3, 6, 6]),
    ],
)
def test_targets_end_at_a_death_and_bootstrap_through_a_time_limit(
    n_step, rewards, discounts, landings
):
    # Rows 0 to 3 are a life that ends in death, and rows 4 to 6 one that meets the step limit.
    memory = replay(gamma=0.5, n_step=n_step)
    actions, terminal = [0, 1, 0, NO_ACTION, 1, 1, NO_ACTION], [0, 0, 0, 1, 0, 0, 0]
    memory.append(fragment([7], np.eye(INPUTS)[:7], actions, [99, 1, 2, 4, 99, 8, 16], terminal))
    batch = memory.sample(np.array([0]), np.array([[4, 3, 2, 1, 0]]), CPU)
    assert batch.steps[0].observation.dense("cpu").argmax(-1).tolist() == [[0, 1, 2, 4, 5]]
    assert batch.actions[0].tolist() == [[0, 1, 0, 1, 1]]
    assert batch.returns(torch.zeros(1, 5)).tolist() == [rewards]
    assert batch.discounts.prod(0).tolist() == [discounts]
    assert batch.taken[:, 0].tolist() == [[1] * 5, [1, 1, 0, 1, 0]][:n_step]
    assert batch.steps[-1].observation.dense("cpu").argmax(-1).tolist() == [landings]
    assert batch.steps[0].mean_field[0, :, 0].tolist() == pytest.approx([0, 0.1, 0.2, 0.4, 0.5])
    assert batch.mean_fields[0][0, :, 0].tolist() == pytest.approx([0.1, 0.2, 0.3, 0.5, 0.6])
    assert batch.steps[-1].mean_field[0, :, 0].tolist() == pytest.approx(np.divide(landings, 10))


@given(seed=st.integers(0, 10**6), capacity=st.integers(6, 40), rounds=st.integers(1, 30))
def test_it_holds_what_a_list_would_through_wrapping_growing_and_saving(seed, capacity, rounds):
    rng, memory, rows = np.random.default_rng(seed), replay(3, capacity, n_step=1), [[], [], []]
    for _ in range(rounds):
        sizes, density = rng.choice([0, 2, 3, 6], 3), rng.random()
        observations = np.float32(
            rng.random((sizes.sum(), INPUTS)) * (rng.random((sizes.sum(), INPUTS)) < density)
        )
        actions = [NO_ACTION if n == size - 1 else 1 for size in sizes for n in range(size)]
        memory.append(fragment(sizes, observations, actions))
        for policy, row in zip(
            np.repeat(range(3), sizes), zip(observations, actions, strict=True), strict=True
        ):
            rows[policy].append(row)
    restored = replay(3, capacity, n_step=1)
    for policy in range(3):
        restored.add_state(policy, memory.get_state(policy))
    for policy in range(3):
        kept = rows[policy][-capacity:]
        steps = [n for n, (_, action) in enumerate(kept) if action != NO_ACTION][::-1]
        for each in (memory, restored):
            assert each.stored[policy] == len(steps)
            if steps:
                batch = each.sample(np.array([policy]), np.arange(len(steps))[None], CPU)
                np.testing.assert_array_equal(
                    batch.steps[0].observation.dense("cpu")[0], [kept[n][0] for n in steps]
                )
                np.testing.assert_array_equal(
                    batch.steps[-1].observation.dense("cpu")[0], [kept[n + 1][0] for n in steps]
                )


def test_a_rollout_hands_over_what_happened_in_the_game():
    """Two steps a game, of which agent 2 lives one."""
    config = small_config().environment("toys:Motley")
    config.dmfg["game"] = {"max_steps": 2}
    algo = config.settings(games_at_once=1, round_steps=4).build_algo()
    fragments = algo.env_runner.sample(number=0, new_games=1).fragments
    algo.stop()
    first, second, dying, late = (fragments[at].columns for at in range(4))
    assert first["terminal"].tolist() == [False, False, False]
    assert first["acts"].tolist() == [True, True, False]
    assert dying["terminal"].tolist() == [False, True]
    assert dying["reward"][1] == dying["action"][0]
    assert len(late["action"]) == 0
    # Agent 0's blocks: its own kind (3), agent 1 (4), agent 2 (2) and agent 3 (3).
    expected = np.tile(np.repeat([1 / 3, 1 / 4, 1 / 2, 1 / 3], [3, 4, 2, 3]), (3, 1))
    expected[1:, 3:7] = np.eye(4)[second["action"][:2]]
    np.testing.assert_allclose(first["mean_field"], expected, rtol=1e-6)
    assert np.flatnonzero(dying["mean_field"][1] == 1).tolist() == [
        5 + first["action"][0],
        8 + second["action"][0],
    ]
