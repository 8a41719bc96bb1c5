import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from magent2.environments import battle_v4, combined_arms_v6
from pettingzoo.test import parallel_api_test, parallel_seed_test

from dmfg_rllib import parallel_env
from dmfg_rllib.config.settings import game_settings
from dmfg_rllib.envs.grid.battle import BattleSettings
from dmfg_rllib.envs.grid.combined_arms import CombinedArmsSettings
from dmfg_rllib.envs.grid.gather import GatherSettings
from dmfg_rllib.envs.grid.tiger_deer import TigerDeerSettings
from dmfg_rllib.errors import InputError

GAMES = ["battle", "combined-arms", "gather", "tiger-deer"]
STOCK_REWARDS = {"hit_reward": 0.2, "kill_reward": 5}


def placed(base, places, **settings):
    """One game of `base` that starts with its pieces at `places`."""

    class Placed(base):
        def layout(self, rng):
            return np.empty((0, 2), int), np.array(places)

    games = Placed(name="placed", **settings).build(1)
    return games, games.begin([0])


def action(troop, *, move=None, attack=None):
    if attack:
        return len(troop.moves) + troop.attacks.tolist().index(list(attack))
    return troop.moves.tolist().index(list(move or (0, 0)))


@pytest.mark.parametrize(
    ("name", "stock", "settings", "options"),
    [
        ("battle", battle_v4, {}, {"map_size": 28}),
        ("battle", battle_v4, {}, {"map_size": 20}),
        ("battle", battle_v4, {"minimap": True, "extra_features": True}, {"map_size": 28}),
        ("combined-arms", combined_arms_v6, {"melee": 15, "ranged": 10}, {"map_size": 28}),
    ],
)
def test_matches_magent2_step_for_step_through_deaths(name, stock, settings, options):
    game = game_settings({"name": name, "max_steps": 80} | STOCK_REWARDS | settings | options)
    extras = {"minimap_mode": game.minimap, "extra_features": game.extra_features}
    env = stock.parallel_env(max_cycles=80, **options, **extras)
    observations, _ = env.reset(seed=3)
    # MAgent2's wrapper counts its teams before placing them, and so gives its first step's
    # actions to the wrong agents.
    env.team_sizes = [env.env.get_num(handle) for handle in env.handles]
    games, bot, rng = game.build(2), game.scripted(), np.random.default_rng(0)
    step, agents, deaths = games.begin([9, 3]), game.spec.agents, 0
    assert list(agents) == env.possible_agents
    while env.agents:
        assert [agents[seat] for seat in np.flatnonzero(step.acting[1])] == env.agents
        for agent in env.agents:
            ours = games.observation(step, 1, game.spec.seat(agent))
            np.testing.assert_array_equal(ours, observations[agent])
        chance = rng.integers(game.spec.action_counts(), size=step.acting.shape)
        actions = np.where(rng.random(chance.shape) < 0.2, chance, bot.act(step, step.acting, rng))
        observations, rewards, dead, _, _ = env.step(
            {a: actions[1, agents.index(a)] for a in env.agents}
        )
        step = games.step(actions)
        for agent, reward in rewards.items():
            assert step.rewards[1, agents.index(agent)] == reward
            # Stock Combined Arms ends when one type is gone; ours goes on until a side is.
            if name == "battle" or not all(dead.values()):
                assert step.terminated[1, agents.index(agent)] == dead[agent]
        deaths += step.terminated[1].sum()
    assert deaths >= 10


def test_the_authors_observation_has_6929_inputs():
    assert (
        BattleSettings(name="battle", minimap=True, extra_features=True).spec.kinds[0].inputs
        == 6929
    )


def test_a_kill_pays_once_and_ends_both_sides_returns():
    games, _ = placed(BattleSettings, [(5, 5), (6, 5)], team_size=1)
    hit, stay = action(games.troops[0], attack=(1, 0)), action(games.troops[1])
    steps = [games.step(np.array([[hit, stay]])) for _ in range(6)]
    # 10 hit points, less 2 a hit, plus 0.1 a step: the sixth hit kills.
    assert [step.rewards[0, 0] for step in steps] == pytest.approx([4.895] * 5 + [9.895])
    assert steps[-1].rewards[0, 1] == pytest.approx(-0.1)
    assert steps[-1].terminated.tolist() == [[True, True]]
    assert steps[-1].living.tolist() == [[True, False]]
    assert not games.running.any()


def test_the_step_limit_ends_no_return_and_shows_a_last_observation():
    games, _ = placed(BattleSettings, [(5, 5), (6, 5)], team_size=1, max_steps=1)
    step = games.step(np.array([[6, 6]]))
    assert step.ended.all()
    assert not step.terminated.any()
    assert step.observations.length.all()


def test_combined_arms_outlasts_a_type_and_pays_nothing_for_a_friend():
    places = [(5, 5), (6, 5), (20, 20), (22, 22)]
    games, _ = placed(CombinedArmsSettings, places, melee=1, ranged=1, minimap=True)
    actions = [
        action(games.troops[0], attack=(1, 0)),
        *(action(troop) for troop in games.troops[1:]),
    ]
    steps = [games.step(np.array([actions])) for _ in range(4)]
    assert steps[1].terminated.tolist() == [[False, True, False, False]]
    assert [step.rewards[0, 0] for step in steps] == pytest.approx([-0.105] * 4)
    assert steps[-1].acting.tolist() == [[True, False, True, True]]
    assert np.isfinite(steps[-1].observations.value).all()


def test_gather_rewards():
    games, _ = placed(GatherSettings, [(5, 5), (6, 5), (7, 5)], food=1, rivals=2)
    rival = games.troops[1]
    bite, stay = action(rival, attack=(-1, 0)), action(rival)
    steps = [games.step(np.array([[bite, stay]])) for _ in range(5)]
    assert [step.rewards[0, 0] for step in steps] == pytest.approx([17.99] * 4 + [57.99])
    assert steps[-1].terminated.all()
    games.begin([0])
    step = games.step(np.array([[stay, bite]]))
    assert step.rewards[0] == pytest.approx([-20, -2.01])


def test_two_tigers_on_one_deer_earn_two_each():
    games, _ = placed(TigerDeerSettings, [(5, 5), (4, 5), (6, 5)], deer=1, tigers=2)
    tiger = games.troops[1]
    right, left = action(tiger, attack=(1, 0)), action(tiger, attack=(-1, 0))
    assert games.step(np.array([[right, left]])).rewards[0] == pytest.approx([2.095] * 2)
    games.begin([0])
    assert games.step(np.array([[right, right]])).rewards[0] == pytest.approx([0.095, -0.105])
    assert games.health(0)[1:] == pytest.approx(1 - 0.0021)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("battle", {"red": 25, "blue": 25}),
        ("combined-arms", {"redmelee": 10, "redranged": 15, "bluemelee": 10, "blueranged": 15}),
        ("gather", {"food": 64, "rival": 30}),
        ("tiger-deer", {"deer": 101, "tiger": 20}),
    ],
)
def test_default_populations_are_the_papers(name, counts):
    games = game_settings({"name": name}).build(1)
    games.begin([1])
    world = games.worlds[0]
    in_engine = [world.get_num(handle) for handle in world.get_handles()]
    assert dict(zip((troop.name for troop in games.troops), in_engine, strict=True)) == counts


@pytest.mark.parametrize("name", GAMES)
def test_pettingzoo_api_and_seed_tests(name):
    parallel_api_test(parallel_env(name, max_steps=30), num_cycles=40)
    parallel_seed_test(lambda: parallel_env(name, max_steps=30), num_cycles=40)


@pytest.mark.parametrize("name", GAMES)
def test_games_in_progress_are_rebuilt_from_seeds_and_actions(name):
    game, rng = game_settings({"name": name, "max_steps": 25}), np.random.default_rng(0)
    games, bot = game.build(3), game.scripted()
    step = games.begin([1])
    for time in range(37):
        step = games.step(bot.act(step, step.acting, rng), [time] if time in (9, 20, 30) else [])
    twin = game.build(3)
    twin.set_state(games.get_state())
    assert len(set(games.age[games.running])) == 2
    actions, width = bot.act(step, step.acting, rng), max(kind.inputs for kind in game.spec.kinds)
    ours, theirs = games.step(actions), twin.step(actions)
    np.testing.assert_array_equal(ours.observations.dense(width), theirs.observations.dense(width))
    np.testing.assert_array_equal(games.returns[games.running], twin.returns[twin.running])


@pytest.mark.parametrize(
    "settings",
    [
        {"name": "battle", "map_size": 12, "team_size": 25},
        {"name": "battle", "map_size": 12, "team_size": 51, "start": "scattered"},
        {"name": "combined-arms", "map_size": 16},
        {"name": "gather", "food": 250},
        {"name": "tiger-deer", "map_size": 10, "deer": 100},
    ],
)
def test_a_map_too_small_is_refused(settings):
    with pytest.raises(InputError, match="too small"):
        _ = game_settings(settings).spec


def test_every_battle_map_size_places_all_its_agents():
    for size in range(12, 70):
        games = BattleSettings(name="battle", map_size=size).build(1)
        games.begin([0])
        world = games.worlds[0]
        assert sum(map(world.get_num, world.get_handles())) == len(games.spec.agents)


@given(
    seed=st.integers(0, 10**6), size=st.integers(12, 40), start=st.sampled_from(["loose", "varied"])
)
def test_a_varied_start_gives_each_agent_a_cell_of_its_own_inside_the_wall(seed, size, start):
    game = BattleSettings(name="battle", map_size=size, start=start)
    _, places = game.layout(np.random.default_rng(seed))
    assert len(np.unique(places, axis=0)) == len(game.spec.agents)
    assert 1 <= places.min() <= places.max() <= size - 2


def test_a_third_of_varied_starts_are_the_standard_one():
    rng, varied = np.random.default_rng(0), BattleSettings(name="battle", start="varied")
    starts = [varied.layout(rng)[1].tobytes() for _ in range(300)]
    standard = starts.count(BattleSettings(name="battle").layout(rng)[1].tobytes())
    assert 75 < standard < 125
    assert len(set(starts)) == 300 - standard + 1


def test_an_action_out_of_range_never_reaches_the_engine():
    games, _ = placed(BattleSettings, [(5, 5), (6, 5)], team_size=1)
    with pytest.raises(ValueError, match="outside"):
        games.step(np.array([[21, 0]]))


class TestScripted:
    def choices(self, games, step, seat=0):
        bot, rng = games.settings.scripted(), np.random.default_rng(0)
        return {int(bot.act(step, step.acting, rng)[0, seat]) for _ in range(200)}

    def test_hits_the_weakest_adjacent_enemy(self):
        games, step = placed(BattleSettings, [(5, 5), (20, 20), (6, 5), (4, 4)], team_size=2)
        red = games.troops[0]
        step = games.step(np.array([[action(red, attack=(-1, -1)), 6, 6, 6]]))
        assert self.choices(games, step) == {action(red, attack=(-1, -1))}

    def test_takes_the_free_move_that_ends_nearest(self):
        games, step = placed(BattleSettings, [(5, 5), (7, 5), (10, 5), (20, 20)], team_size=2)
        assert self.choices(games, step) == {action(games.troops[0], move=(1, 0))}

    def test_moves_at_random_when_it_sees_no_enemy(self):
        games, step = placed(BattleSettings, [(5, 5), (20, 20)], team_size=1)
        assert self.choices(games, step) == set(range(13))


@pytest.mark.parametrize("name", ["battle", "combined-arms", "gather", "tiger-deer"])
def test_our_views_equal_the_engines(name):
    plain = game_settings({"name": name, "max_steps": 60})
    ours, engines = (
        plain.build(3),
        game_settings(plain.model_dump() | {"extra_features": True}).build(3),
    )
    steps = [games.begin([1, 2]) for games in (ours, engines)]
    bot, rng, depth = plain.scripted(), np.random.default_rng(0), plain.channels()[0]
    for seed in range(90):
        for game, seat in np.argwhere(steps[0].acting)[seed % 3 :: 3]:
            theirs = engines.observation(steps[1], game, seat)[..., :depth]
            np.testing.assert_array_equal(ours.observation(steps[0], game, seat), theirs)
        np.testing.assert_array_equal(ours.health(0), engines.health(0))
        actions = bot.act(steps[0], steps[0].acting, rng)
        seeds = [] if ours.running.all() or seed < 5 else [seed]
        steps = [games.step(actions, seeds) for games in (ours, engines)]
    assert not ours.alive.all()
