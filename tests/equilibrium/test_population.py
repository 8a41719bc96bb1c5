import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dmfg_rllib.envs.lookup import game_settings
from dmfg_rllib.equilibrium import (
    AgentType,
    FiniteGame,
    exploitability,
    load_game,
    population_exploitability,
)
from dmfg_rllib.errors import InputError

LEFT, RIGHT = [1, 0], [0, 1]


def random_policies(rng, game, counts):
    return {
        name: rng.dirichlet(np.ones(actions), (count, game.policy_steps, game.num_states))
        for name, actions, count in zip(game.type_names, game.num_actions, counts, strict=True)
    }


def crowd(game, agents, seeds, **settings):
    data = {"name": "finite", "rules": lambda: game, "agents": agents, **settings}
    games = game_settings(data).build(len(seeds))
    games.begin(seeds)
    return games


def test_left_right_by_hand():
    games = crowd(load_game("left-right"), agents=4, seeds=[0, 1])
    first = games.step(np.array([[0, 0, 0, 1], [1, 1, 1, 1]]))
    assert games.states.tolist() == [[1, 1, 1, 2], [2, 2, 2, 2]]
    assert not first.rewards.any()
    assert not first.terminated.any()
    assert games.mean_field().tolist() == [[[0, 0.75, 0.25]], [[0, 0, 1]]]
    last = games.step(np.zeros((2, 4), dtype=np.uint8))
    assert last.rewards.tolist() == [[-0.75, -0.75, -0.75, -0.5], [-2, -2, -2, -2]]
    assert last.terminated.all()


def test_an_endless_game_is_truncated():
    assert crowd(load_game("taxis-and-vans"), 5, [0]).max_steps == 21  # 0.8 ** 21 < 1%
    games = crowd(load_game("taxis-and-vans"), 5, [0], max_steps=2)
    steps = [games.step(np.zeros((1, 5), int)) for _ in range(2)]
    assert [(step.terminated.any(), step.ended[0]) for step in steps] == [(0, 0), (0, 1)]


@pytest.mark.parametrize(
    ("shares", "agents", "counts"),
    [([3, 2], 10, [6, 4]), ([1, 2], 4, [1, 3]), ([1000, 1, 1], 4, [2, 1, 1])],
)
def test_agents_are_shared_among_types(shares, agents, counts):
    rules = {"actions": 1, "initial": [1], "rewards": [[0]], "transitions": [[[1]]]}
    types = {f"type {kind}": AgentType(**rules, share=share) for kind, share in enumerate(shares)}
    games = crowd(FiniteGame(types, horizon=1), agents, [0])
    assert np.bincount(games.spec.kind_of).tolist() == counts


@pytest.mark.parametrize("name", ["dense", "sparse", "beach-bar", "crowd-grid"])
def test_many_agents_move_as_the_rules_say(random_game, name):
    if name in ("dense", "sparse"):
        game = random_game(0, name == "sparse", horizon=3)
    else:
        game = load_game(name, **({"side": 11} if name == "crowd-grid" else {}))
    games = crowd(game, agents=60_000, seeds=[0])
    types = np.array(games.spec.kind_of)
    np.testing.assert_allclose(games.mean_field()[0], game.initial, atol=0.015)
    for time in range(2):
        before, states = games.mean_field()[0], games.states[0].copy()
        rewards = games.step(np.ones((1, 60_000), dtype=int)).rewards[0]
        for kind, actions in enumerate(game.num_actions):
            own = types == kind
            expected = before[kind] @ game.transitions(kind, time, before)[1::actions]
            error = np.abs(games.mean_field()[0, kind] - expected)
            assert (error <= 5 * np.sqrt(expected / own.sum())).all()
            paid = game.rewards(kind, time, before)[states[own], 1]
            assert (rewards[own] == paid.astype(np.float32)).all()


@pytest.mark.parametrize("name", ["random", "beach-bar"])
def test_a_copy_is_rebuilt_from_its_seed_and_actions(random_game, name):
    game = random_game(0, horizon=9) if name == "random" else load_game(name, horizon=9)
    actions = np.random.default_rng(0).integers(2, size=(6, 3, 20))
    batch, undisturbed = crowd(game, 20, [1, 2, 3]), crowd(game, 20, [3])
    late = crowd(game, 20, [7])
    batch.begin([1, 3])
    for time, chosen in enumerate(actions):
        step = batch.step(chosen, [7] * (time == 1))
        for copy, alone in {1: undisturbed, **({2: late} if time >= 2 else {})}.items():
            own = alone.step(chosen[[copy]])
            assert (alone.states[0] == batch.states[copy]).all()
            assert (own.rewards[0] == step.rewards[copy]).all()
    assert batch.age.tolist() == [6, 6, 4]


@pytest.mark.parametrize(
    ("actions", "complaint"),
    [([[2, 2, 2, 1, 2]], "'van_1', which is 0 to 1"), ([[-1, 0, 0, 0, 0]], "'taxi_0'")],
)
def test_bad_actions_are_explained(actions, complaint):
    with pytest.raises(InputError, match=complaint):
        crowd(load_game("taxis-and-vans"), 5, [0]).step(np.array(actions))


@pytest.mark.parametrize(("agents", "complaint"), [(1, "2 or more agents"), (60_000, "limit")])
def test_bad_sizes_are_refused(agents, complaint):
    with pytest.raises(InputError, match=complaint):
        crowd(load_game("taxis-and-vans"), agents, range(1000))


@pytest.mark.parametrize(
    ("sides", "expected"),
    # Half on each side: those on the right pay 1 and could pay 1/2.
    [([LEFT, LEFT, RIGHT], 0), ([LEFT, RIGHT], 0.25), ([RIGHT], 2)],
)
def test_exploitability_of_pure_agents_by_hand(sides, expected):
    policies = [np.full((2, 3, 2), side) for side in sides]
    assert population_exploitability(load_game("left-right"), policies) == pytest.approx(expected)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(seed=st.integers(0, 10_000), horizon=st.sampled_from([None, 1, 4]))
def test_exploitability_is_that_of_a_game_with_a_type_for_each_agent(random_game, seed, horizon):
    timing = {"horizon": horizon, "discount": 0.5}
    game = random_game(seed, **timing)
    policies = random_policies(np.random.default_rng(seed), game, [2, 3])

    def individual(kind):
        def pooled(mu):
            return np.stack([mu[:2].mean(axis=0), mu[2:].mean(axis=0)])

        return AgentType(
            actions=game.num_actions[kind],
            initial=game.initial[kind],
            rewards=lambda time, mu: game.rewards(kind, time, pooled(mu)),
            transitions=lambda time, mu: game.transitions(kind, time, pooled(mu)).reshape(3, -1, 3),
        )

    apart = FiniteGame(dict(zip("abcde", map(individual, [0, 0, 1, 1, 1]), strict=True)), **timing)
    own = dict(zip("abcde", [*policies["few"], *policies["many"]], strict=True))
    assert population_exploitability(game, policies) == pytest.approx(exploitability(apart, own))


def test_policies_may_be_a_function_of_the_mean_field():
    game, seen = load_game("rock-paper-scissors"), []
    policies = random_policies(np.random.default_rng(0), game, [5])["agent"]

    def rule(time, mean_field):
        seen.append(mean_field)
        return policies[:, time].astype(np.float32)

    expected = population_exploitability(game, policies)
    assert population_exploitability(game, rule) == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(seen, [[1, 0, 0, 0], [0, *policies[:, 0, 0].mean(axis=0)]], 1e-6)


def test_a_bad_policy_names_its_agent():
    policies = np.full((3, 2, 3, 2), 0.5)
    policies[2, 0, 1] = np.nan
    with pytest.raises(InputError, match="agent 2, time 0, state 'left', action 'left' is nan"):
        population_exploitability(load_game("left-right"), policies)
