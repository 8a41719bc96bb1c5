import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.envs.spaces import describe
from dmfg_rllib.envs.spec import GameSpec, Kind
from dmfg_rllib.errors import InputError
from dmfg_rllib.mean_field.neighbourhood import MeanFieldSettings, Neighbourhood
from dmfg_rllib.mean_field.shares import shares_of

ACTIONS = (2, 3)


def spec_of(kind_of, spatial=True):
    observation = describe(spaces.Discrete(1))
    kinds = [
        Kind(name=n, team=n, type=n, observation=observation, actions=a)
        for n, a in zip("ab", ACTIONS, strict=True)
    ]
    agents = [f"agent_{seat}" for seat in range(len(kind_of))]
    return GameSpec(
        agents=agents,
        kind_of=kind_of,
        kinds=kinds,
        contest="score",
        spatial=spatial,
        radius=3 if spatial else None,
    )


def step_of(positions, signals, acted=None, living=None):
    signals = np.array(signals, np.int32, ndmin=2)
    acted, living = (
        np.ones(signals.shape, bool) if m is None else np.array(m, bool, ndmin=2)
        for m in (acted, living)
    )
    return Step(
        None,
        None,
        living,
        acted,
        living,
        None,
        None,
        signals,
        np.array(positions, np.float32, ndmin=3),
        None,
    )


def count(step, kind_of, **settings):
    return Neighbourhood(spec_of(kind_of), MeanFieldSettings(**settings)).count(step)


def test_on_paper():
    # 0 sees 1 and 2, but not 3 at exactly the radius. 4 has just died: it sees, and is not seen.
    step = step_of(
        [(0, 0), (1, 1), (0, 2), (3, 0), (1, 0)], [0, 1, 2, 0, 1], living=[1, 1, 1, 1, 0]
    )
    kind_of = (0, 0, 1, 1, 1)
    counts = count(step, kind_of)[0]
    assert counts[0].tolist() == [0, 1, 0, 0, 1]
    assert counts[3].tolist() == [0, 0, 0, 0, 0]
    assert counts[4].tolist() == [1, 0, 0, 1, 1]  # its own kind comes first
    assert count(step, kind_of, pooled=True)[0, 4].tolist() == [2, 1, 0]


def test_an_empty_block_is_uniform():
    mean = shares_of(np.array([[0, 0, 1, 3, 0]], np.uint16), (2, 3))
    assert mean.tolist() == [[0.5, 0.5, 0.25, 0.75, 0]]


@given(
    seed=st.integers(0, 10**6),
    agents=st.integers(1, 60),
    extent=st.sampled_from([1, 4, 30, 1000]),
    pooled=st.booleans(),
    choice=st.sampled_from(
        [
            {"radius": 1},
            {"radius": 2.5},
            {"radius": 6},
            {"nearest": 1},
            {"nearest": 5},
            {"everyone": True},
        ]
    ),
)
def test_agrees_with_comparing_all_pairs(seed, agents, extent, pooled, choice):
    rng = np.random.default_rng(seed)
    kind_of = rng.integers(2, size=agents)
    positions = rng.integers(-extent, extent, (3, agents, 2)) / 2
    signals = rng.integers(np.take(ACTIONS, kind_of), size=(3, agents))
    acted, living = rng.random((2, 3, agents)) < 0.8
    expected = np.zeros((3, agents, 3 if pooled else 5), int)
    for game, me in np.argwhere(acted):
        distance = np.abs(positions[game] - positions[game, me]).sum(axis=1)
        others = [
            n
            for n in np.argsort(distance, kind="stable")
            if n != me and acted[game, n] and living[game, n]
        ]
        for other in others[: choice.get("nearest")]:
            if distance[other] < choice.get("radius", np.inf):
                first = 0 if pooled or kind_of[other] == kind_of[me] else ACTIONS[kind_of[me]]
                expected[game, me, first + signals[game, other]] += 1
    counts = count(
        step_of(positions, signals, acted, living), kind_of.tolist(), pooled=pooled, **choice
    )
    np.testing.assert_array_equal(counts, expected)


@pytest.mark.parametrize(
    "choice",
    [
        {"graph": {"agent_0": ["agent_1", "agent_1", "agent_0"], "agent_1": ["agent_2"]}},
        {"function": "toys:next_seat_only"},
    ],
)
def test_a_users_graph_or_function(choice):
    step = step_of([(0, 0), (90, 0), (0, 90)], [0, 1, 0], living=[1, 1, 0])
    assert count(step, (0, 0, 0), **choice)[0, :, :2].tolist() == [[0, 1], [0, 0], [0, 0]]


def test_refusals():
    with pytest.raises(InputError, match="positions"):
        Neighbourhood(spec_of((0, 1), spatial=False), MeanFieldSettings(radius=2))
    with pytest.raises(InputError, match="Unknown agent 'agent_7'"):
        Neighbourhood(spec_of((0, 1)), MeanFieldSettings(graph={"agent_0": ["agent_7"]}))
    with pytest.raises(ValueError, match="not radius and nearest"):
        MeanFieldSettings(radius=2, nearest=2)
