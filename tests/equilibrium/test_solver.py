import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dmfg_rllib.equilibrium import GAMES, AgentType, FiniteGame, exploitability, load_game, solve
from dmfg_rllib.equilibrium.algorithm1 import apply_operator
from dmfg_rllib.equilibrium.anderson import Anderson
from dmfg_rllib.equilibrium.rows import onto_simplex
from dmfg_rllib.errors import InputError

GO_TO = [[[1, 0], [0, 1]]] * 2


def two_rooms(scale=1.0, **timing):
    """Action a leads to room a. A crowd costs twice as much in room 1."""
    rules = AgentType(
        actions=2,
        initial=[1, 0],
        rewards=lambda time, mu: scale * np.tile((-mu * [1, 2])[:, None], 2),
        transitions=GO_TO,
    )
    return FiniteGame(rules, **timing)


def recomputed_exploitability(game, solution):
    start = {name: flow[0] for name, flow in solution.mean_field.items()}
    return exploitability(game, solution.policy, start)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("left-right", [0, 2 / 3, 1 / 3]), ("rock-paper-scissors", np.array([0, 26, 20, 31]) / 77)],
)
def test_known_mixed_equilibria(name, expected):
    solution = solve(load_game(name))
    assert solution.converged
    np.testing.assert_allclose(solution.mean_field["agent"][-1], expected, atol=1e-4)


@pytest.mark.parametrize("name", GAMES)
def test_every_built_in_game_is_solved(name):
    game = load_game(name)
    solution = solve(game)
    assert solution.converged
    assert recomputed_exploitability(game, solution) < 1e-5


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_endless_mixed_equilibrium_in_any_units(scale):
    solution = solve(two_rooms(scale, discount=0.9), tolerance=1e-7 * min(scale, 1))
    assert solution.converged
    np.testing.assert_allclose(solution.mean_field["agent"], [[2 / 3, 1 / 3]], atol=1e-5)
    # Either room costs 2/3 a step, for ever.
    np.testing.assert_allclose(solution.q["agent"], -scale * 2 / 3 / (1 - 0.9), rtol=1e-4)


def test_a_seeker_and_a_hider_both_mix():
    def player(pay):
        def rewards(time, mu):
            return np.tile(pay(*mu)[:, None], 2)

        return AgentType(actions=2, initial=[1, 0], rewards=rewards, transitions=GO_TO)

    # Each type must leave the other indifferent: 3 h0 = h1, and s0 = 4 s1.
    types = {"seeker": player(lambda s, h: h * [3, 1]), "hider": player(lambda s, h: -s * [1, 4])}
    solution = solve(FiniteGame(types, horizon=2))
    np.testing.assert_allclose(solution.mean_field["hider"][-1], [0.25, 0.75], atol=1e-4)
    np.testing.assert_allclose(solution.mean_field["seeker"][-1], [0.8, 0.2], atol=1e-4)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(seed=st.integers(0, 10_000), horizon=st.sampled_from([None, 1, 3]))
def test_random_games_are_solved(random_game, seed, horizon):
    game = random_game(seed, horizon=horizon, discount=0.7)
    solution = solve(game, tolerance=1e-7)
    assert solution.converged
    assert recomputed_exploitability(game, solution) < 1e-6


@pytest.mark.parametrize("method", ["proximal", "algorithm-1"])
@pytest.mark.parametrize("timing", [{"horizon": 3}, {"discount": 0.7}])
def test_sparse_and_dense_transitions_agree(random_game, method, timing):
    dense, sparse = (
        solve(random_game(1, as_sparse, **timing), method=method, max_iterations=6)
        for as_sparse in (False, True)
    )
    np.testing.assert_allclose(sparse.exploitabilities, dense.exploitabilities, atol=1e-8)
    np.testing.assert_allclose(sparse.q["many"], dense.q["many"], atol=1e-8)


def test_running_out_of_iterations_gives_the_best_point_and_says_so():
    game, seen = load_game("beach-bar"), []
    solution = solve(game, max_iterations=8, on_iteration=lambda *report: seen.append(report))
    assert (solution.converged, solution.outcome) == (False, "iteration limit")
    assert seen == list(enumerate(solution.exploitabilities, 1))
    assert solution.exploitability == min(solution.exploitabilities)
    assert solution.exploitability == pytest.approx(exploitability(game, solution.policy))


def test_a_mean_field_that_still_moves_is_not_an_equilibrium():
    # With one action nothing can be gained, but the start is far from stationary.
    rules = AgentType(
        actions=1, initial=[1, 0], rewards=[[0], [0]], transitions=[[[0.99, 0.01]], [[0.03, 0.97]]]
    )
    game = FiniteGame(rules, discount=0.5)
    assert not solve(game, max_iterations=1).converged
    np.testing.assert_allclose(solve(game).mean_field["agent"], [[0.75, 0.25]], atol=1e-3)


def test_a_game_without_an_equilibrium_is_not_converged():
    rules = AgentType(
        actions=2,
        initial=[1, 0],
        rewards=lambda time, mu: [[-1.0 if mu[0] > 0.5 else 1.0] * 2, [0, 0]],
        transitions=GO_TO,
    )
    solution = solve(FiniteGame(rules, horizon=2), max_iterations=1000)
    assert not solution.converged
    assert solution.exploitability == pytest.approx(0.5)


def test_one_application_of_h_by_hand():
    q, mean_field = np.array([[[1.0, 3.0], [4.0, 2.0]]]), np.array([[[0.25, 0.75]]])
    (new_q,), new_mean_field = apply_operator(two_rooms(discount=0.5), [q], mean_field)
    np.testing.assert_allclose(new_q, [[[-0.25 + 1.5, -0.25 + 2], [-1.5 + 1.5, -1.5 + 2]]])
    # The old Q sends each room to the other. The new Q would have sent everyone to room 1.
    np.testing.assert_allclose(new_mean_field, [[[0.75, 0.25]]])


@pytest.mark.parametrize("game", [load_game("left-right"), two_rooms(discount=0.5)])
def test_algorithm_1_reports_a_cycle(game):
    # However loose the tolerance, a cycle is not convergence.
    solution = solve(game, method="algorithm-1", tolerance=100)
    assert (solution.converged, solution.outcome) == (False, "cycle")
    # The crowd shows in Q at its own state, then at the state before, and only then moves.
    assert solution.cycle_length == 6


def test_algorithm_1_finds_a_pure_equilibrium_with_a_horizon():
    # With the signs reversed, everyone wants company, and ties send them to room 0.
    solution = solve(two_rooms(scale=-1, horizon=3), method="algorithm-1")
    assert solution.converged
    np.testing.assert_allclose(solution.q["agent"][:, 0], [[3, 2], [2, 1], [1, 1]])


def test_a_dying_oscillation_is_not_a_cycle():
    swap = [[[0.02, 0.98]], [[0.98, 0.02]]]
    rules = AgentType(actions=1, initial=[1, 0], rewards=[[0], [0]], transitions=swap)
    assert solve(FiniteGame(rules, discount=0.5), method="algorithm-1").converged


@settings(derandomize=True, deadline=None, max_examples=10)
@given(seed=st.integers(0, 10_000))
def test_h_contracts_on_taxis_and_vans(seed):
    game, rng = load_game("taxis-and-vans"), np.random.default_rng(seed)
    solution = solve(
        game,
        method="algorithm-1",
        start_q={"taxi": rng.normal(0, 10, (1, 3, 3)), "van": rng.normal(0, 10, (1, 3, 2))},
        start_mean_field={name: rng.dirichlet(np.ones(3)) for name in game.type_names},
    )
    assert solution.converged
    steps = np.arange(solution.iterations)
    assert (solution.residuals <= solution.residuals[0] * 0.85**steps).all()
    reference = solve(game, tolerance=1e-9)
    for name in game.type_names:
        np.testing.assert_allclose(solution.q[name], reference.q[name], atol=1e-7)
        np.testing.assert_allclose(solution.mean_field[name], reference.mean_field[name], atol=1e-7)


def test_projection_by_hand():
    points = np.array([[0.6, 0.8, -1], [1e17, 0, 0], [5, 5, 5]])
    np.testing.assert_allclose(onto_simplex(points), [[0.4, 0.6, 0], [1, 0, 0], [1 / 3] * 3])


def test_anderson_solves_an_affine_map_that_diverges():
    matrix, point, anderson = np.array([[0.0, -2.0], [2.0, 0.0]]), np.zeros(2), Anderson(2, 2)
    for _ in range(3):
        image = matrix @ point + [5, 0]
        point = anderson.next_point(image, image - point)
    np.testing.assert_allclose(point, [1, 2], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"method": "algorithm1"}, "Did you mean 'algorithm-1'"),
        ({"tolerance": float("nan")}, "tolerance must be"),
        ({"max_iterations": 0}, "iteration limit must be"),
        ({"start_q": [1]}, r"starting Q must be numbers of shape \(2, 3, 2\)"),
    ],
)
def test_bad_options_are_explained(options, complaint):
    with pytest.raises(InputError, match=complaint):
        solve(load_game("left-right"), **options)


def test_needs_neither_ray_nor_torch():
    code = "import sys, dmfg_rllib.equilibrium; sys.exit(bool({'ray', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
