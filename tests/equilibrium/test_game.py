import numpy as np
import pytest
from scipy import sparse

from dmfg_rllib.equilibrium import AgentType, FiniteGame, exploitability, load_game, solve
from dmfg_rllib.errors import InputError

SWITCH = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]


def walker(**changes):
    rules = {"initial": [1, 0], "rewards": np.zeros((2, 2)), "transitions": SWITCH}
    return AgentType(**{"actions": ["stay", "move"], **rules, **changes})


def define(**changes):
    return FiniteGame(walker(**changes), horizon=3, states=["home", "work"])


def with_last_row(row):
    return [SWITCH[0], [SWITCH[1][0], row]]


def as_sparse(table):
    return sparse.coo_matrix(np.reshape(table, (4, 2)))


@pytest.mark.parametrize("form", [list, np.array, as_sparse])
@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ([0.5, 0.4], "state 'work', action 'move' sum to 0.9, not 1"),
        ([0, 0], "state 'work', action 'move' sum to 0, not 1"),
        ([1.5, -0.5], "state 'work', action 'move', next state 'work' is -0.5"),
        ([np.nan, 1], "state 'work', action 'move', next state 'home' is nan"),
    ],
)
def test_a_bad_row_is_named(form, as_function, row, complaint):
    table = form(with_last_row(row))
    with pytest.raises(InputError, match=complaint):
        define(transitions=(lambda time, mu: table) if as_function else table)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"rewards": [[0, 0], [np.nan, 0]]}, "Rewards.*state 'work', action 'stay' is nan"),
        ({"rewards": [[0, -np.inf], [0, 0]]}, "state 'home', action 'move' is -inf"),
        ({"rewards": [[0, 0], [0]]}, "nothing is given for state 'work', action 'move'"),
        ({"rewards": [0, 0]}, r"\(2, 2\).*not \(2,\).*state 'home', action 'stay'"),
        ({"rewards": np.zeros((2, 3))}, "state 'home' has 3 actions"),
        ({"rewards": [[0, "x"], [0, 0]]}, "state 'home', action 'move' is not a single number"),
        ({"rewards": lambda time, mu: None}, "nothing is given for state 'home', action 'stay'"),
        ({"rewards": lambda mu: mu}, r"function of \(time, mean_field\) raised TypeError"),
        ({"transitions": with_last_row([1, 0, 0])}, "'work', action 'move' has 3 next states"),
        ({"transitions": sparse.eye_array(2)}, r"shape \(4, 2\) when sparse"),
        ({"initial": [0.5, 0.6]}, "initial distribution: the probabilities sum to 1.1"),
        ({"actions": 0}, "actions as a positive number"),
        ({"share": 0}, "share must be a positive number"),
    ],
)
def test_a_bad_definition_is_explained(changes, complaint):
    with pytest.raises(InputError, match=complaint):
        define(**changes)


def test_a_rule_that_goes_wrong_later_names_the_type_and_the_time():
    late = walker(rewards=lambda time, mu: [[0, 0], [0, np.nan if time == 2 else 0]])
    game = FiniteGame({"early": walker(), "late": late}, horizon=3)
    with pytest.raises(InputError, match=r"type 'late' at time 2.*state 1, action 'move' is nan"):
        solve(game)


@pytest.mark.parametrize(
    ("timing", "complaint"),
    [
        ({}, "a horizon, or a discount below 1"),
        ({"horizon": 0}, "horizon must be"),
        ({"horizon": 2.5}, "horizon must be"),
        ({"discount": float("nan")}, "discount must be"),
        ({"horizon": 10**12}, "the limit is 10,000,000"),
    ],
)
def test_bad_timing_is_refused(timing, complaint):
    with pytest.raises(InputError, match=complaint):
        FiniteGame(walker(), **timing)


def test_dense_transitions_that_would_fill_memory_are_refused():
    rules = AgentType(
        actions=1,
        initial=np.full(200, 1 / 200),
        rewards=np.zeros((200, 1)),
        transitions=lambda time, mu: np.eye(200)[:, None],
    )
    with pytest.raises(InputError, match="Return a sparse matrix"):
        FiniteGame(rules, horizon=10_000)


@pytest.mark.parametrize(
    ("name", "settings", "complaint"),
    [
        ("beach", {}, "Did you mean 'beach-bar'"),
        ("beach-bar", {"size": 3}, "Its settings: places, bar, horizon"),
        ("beach-bar", {"bar": 4}, "from 0 to 3"),
        ("crowd-grid", {"side": 10**6}, "'side' must be"),
        ("os:getcwd", {}, "returned a str, not a FiniteGame"),
    ],
)
def test_loading_explains_mistakes(name, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        load_game(name, **settings)


def test_rules_may_reuse_their_buffer_and_write_to_the_mean_field():
    buffer = np.zeros((2, 2))

    def careless(time, mu):
        buffer[:] = -mu[:, None] * (time + 1)
        mu[:] = 0
        return buffer

    def careful(time, mu):
        return np.tile(-mu[:, None] * (time + 1), 2)

    policy = np.full((3, 2, 2), [0.9, 0.1])
    expected = exploitability(define(rewards=careful), policy)
    assert exploitability(define(rewards=careless), policy) == expected > 0
