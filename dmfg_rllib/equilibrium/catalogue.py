"""The built-in games.

The first four have the dynamics, rewards and state order of MFGLib 0.3, which credits them to
Cui and Koeppl (2021) and, for the beach bar, Perrin et al. (2020).
"""

import inspect
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dmfg_rllib.equilibrium.game import MAX_TABLE_ENTRIES, AgentType, FiniteGame
from dmfg_rllib.equilibrium.tables import Floats
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.importing import import_callable

EMPTY_DENSITY = 1e-20  # keeps the logarithm finite in a state that nobody is in


def left_right() -> FiniteGame:
    """Everyone picks a side and pays for its crowd, which costs double on the right."""
    return _choose_once(["left", "right"], [[-1, 0], [0, -2]])


def rock_paper_scissors() -> FiniteGame:
    """A win pays twice what a loss costs, and the stakes are 1, 2 and 3 for the three hands."""
    return _choose_once(["rock", "paper", "scissors"], [[0, -1, 2], [4, 0, -2], [-3, 6, 0]])


def beach_bar(places: int = 4, bar: int = 2, horizon: int = 3) -> FiniteGame:
    """Bathers on a strip of beach want to be near the bar and away from each other.

    r(s, a, mu) = -distance(s, bar) - |a| / places - log mu(s). The distance wraps around the
    ends of the beach, though walking does not. Half the time a bather drifts one place.
    """
    _check_count("places", places, MAX_TABLE_ENTRIES // 3)
    if bar not in range(places):
        raise InputError(f"The bar must be at a place from 0 to {places - 1}, not {bar!r}.")
    place, step = np.arange(places), np.array([-1, 0, 1])
    distance = np.minimum((place - bar) % places, (bar - place) % places)
    comfort = -distance[:, None] - np.abs(step) / places
    landing = np.clip(place[:, None, None] + step[:, None] + step, 0, places - 1)
    bather = AgentType(
        actions=["left", "stay", "right"],
        initial=np.full(places, 1 / places),
        rewards=lambda time, mu: comfort - np.log(mu + EMPTY_DENSITY)[:, None],
        transitions=_scatter(landing, [0.25, 0.5, 0.25]),
    )
    return FiniteGame(bather, horizon=horizon)


def susceptible_infected(horizon: int = 51) -> FiniteGame:
    """Keeping one's distance costs 0.5 and prevents infection; being infected costs 1."""

    def transitions(time: int, mu: Floats) -> ArrayLike:
        risk, recovery = 0.81 * mu[1], [0.3, 0.7]
        return [[[1 - risk, risk], [1, 0]], [recovery, recovery]]

    person = AgentType(
        actions=["go out", "keep distance"],
        initial=[0.4, 0.6],
        rewards=[[0, -0.5], [-1, -1.5]],
        transitions=transitions,
    )
    return FiniteGame(person, horizon=horizon, states=["susceptible", "infected"])


def crowd_grid(side: int = 10, horizon: int = 20) -> FiniteGame:
    """A crowd spread over a square, state `row * side + column`, is drawn to a stage at its centre.

    r(s, a, mu) = -10 distance(s, centre) / side - 0.1 [a moves] - log(mu(s) side^2), with the
    Manhattan distance. One time in five a random action replaces the chosen one.
    """
    _check_count("side", side, int((MAX_TABLE_ENTRIES / 5) ** 0.5))
    cells = side * side
    cell = np.stack(np.divmod(np.arange(cells), side), axis=-1)
    step = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
    distance = np.abs(cell - (side - 1) / 2).sum(axis=-1, keepdims=True)
    comfort = -10 * distance / side - 0.1 * step.any(axis=-1)
    reached = np.clip(cell[:, None] + step, 0, side - 1) @ [side, 1]
    walker = AgentType(
        actions=["stay", "up", "down", "left", "right"],
        initial=np.full(cells, 1 / cells),
        rewards=lambda time, mu: comfort - np.log(mu * cells + EMPTY_DENSITY)[:, None],
        transitions=_scatter(reached[:, None].repeat(5, axis=1), 0.8 * np.eye(5) + 0.2 / 5),
    )
    return FiniteGame(walker, horizon=horizon)


def taxis_and_vans() -> FiniteGame:
    """An endless game of two types, on which the operator H of Algorithm 1 contracts.

    Taxis earn most in the centre and vans in the suburbs, and traffic costs both. It also holds
    vehicles where they are. Most trips go where a customer says, so the past is soon forgotten,
    and traffic is too weak to change which way is best.
    """
    districts = ["centre", "suburbs", "airport"]
    shares = np.array([0.6, 0.4])

    def fleet(takings: list[float], goals: list[int], share: float) -> AgentType:
        trips = 0.4 * np.eye(3)[goals] + 0.6 / 3

        def rewards(time: int, mu: Floats) -> Floats:
            return np.repeat((takings - 0.3 * shares @ mu)[:, None], len(goals), axis=1)

        def transitions(time: int, mu: Floats) -> Floats:
            stuck = 0.2 * (shares @ mu)[:, None, None]
            return stuck * np.eye(3)[:, None] + (1 - stuck) * trips

        return AgentType(
            actions=[f"to {districts[goal]}" for goal in goals],
            initial=[0, 0, 1],
            rewards=rewards,
            transitions=transitions,
            share=share,
        )

    types = {
        "taxi": fleet([2.0, 0.5, 1.0], [0, 1, 2], shares[0]),
        "van": fleet([0.5, 1.5, 0.0], [0, 1], shares[1]),
    }
    return FiniteGame(types, discount=0.8, states=districts)


GAMES: dict[str, Callable[..., FiniteGame]] = {
    "left-right": left_right,
    "rock-paper-scissors": rock_paper_scissors,
    "beach-bar": beach_bar,
    "susceptible-infected": susceptible_infected,
    "crowd-grid": crowd_grid,
    "taxis-and-vans": taxis_and_vans,
}


def load_game(name: str, **settings: object) -> FiniteGame:
    """The built-in game of that name, or the one that `module:callable` returns."""
    if ":" not in name and name not in GAMES:
        raise unknown("finite game", name, GAMES)
    make = GAMES.get(name) or import_callable(name)
    try:
        inspect.signature(make).bind(**settings)
    except TypeError as error:
        accepted = ", ".join(inspect.signature(make).parameters) or "none"
        raise InputError(f"Cannot make '{name}': {error}. Its settings: {accepted}.") from error
    game = make(**settings)
    if not isinstance(game, FiniteGame):
        raise InputError(f"'{name}' returned a {type(game).__name__}, not a FiniteGame.")
    return game


def _choose_once(choices: list[str], payoff: ArrayLike) -> FiniteGame:
    """Agents leave a start state for a choice, where they earn `payoff @ mu`."""
    count = len(choices)
    per_action = np.pad(np.array(payoff, dtype=float), (1, 0))[:, None].repeat(count, axis=1)
    chooser = AgentType(
        actions=choices,
        initial=np.eye(count + 1)[0],
        rewards=lambda time, mu: per_action @ mu,
        transitions=np.tile(np.eye(count + 1)[1:], (count + 1, 1, 1)),
    )
    return FiniteGame(chooser, horizon=2, states=["start", *choices])


def _scatter(landing: np.ndarray, chances: ArrayLike) -> sparse.csr_array | Floats:
    """Transitions from the state [S, A, outcomes] that each outcome leads to, and its chance."""
    states, actions, outcomes = landing.shape
    rows = np.arange(states * actions).repeat(outcomes)
    weights = np.broadcast_to(chances, landing.shape).ravel()
    matrix = sparse.csr_array((weights, (rows, landing.ravel())), shape=(states * actions, states))
    # A sparse product has a fixed cost that small games do not earn back.
    return matrix if states > 100 else matrix.toarray().reshape(states, actions, states)


def _check_count(name: str, count: object, most: int) -> None:
    if not isinstance(count, int) or not 1 <= count <= most:
        raise InputError(f"'{name}' must be a whole number from 1 to {most:,}, not {count!r}.")
