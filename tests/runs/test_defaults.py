"""Defaults that depend on the game, on the population and on what the user has set."""

import pytest

from dmfg_rllib.config.layers import as_layer
from dmfg_rllib.config.settings import resolve


def battle(given):
    return resolve(as_layer({"game": "battle"} | given))


@pytest.mark.parametrize(
    ("given", "trained_on"),
    [
        ({}, (56, "varied")),
        ({"game.max_steps": 300}, (300, "varied")),
        ({"game.start": "standard"}, (56, "standard")),
        ({"practice.max_steps": 80}, (80, "varied")),
        ({"preset": "Paper"}, (500, "standard")),
    ],
)
def test_practice_gives_way_to_what_the_user_sets(given, trained_on):
    settings = battle(given)
    game = settings.practice_game()
    assert (game.max_steps, game.start) == trained_on
    assert settings.game.start == "standard"
    assert resolve(settings.as_data()).as_data() == settings.as_data()


def test_a_step_size_that_the_user_sets_is_constant():
    assert battle({}).learning.lr_decay_steps
    assert battle({"learning.lr": 0.001}).learning.lr_decay_steps is None


def test_a_crowd_gets_fewer_games_at_once_and_a_smaller_replay():
    fixed = {"games_at_once": 64, "learning": {"replay_size": 16_384}}
    auto = {"games_at_once": "auto", "learning.replay_size": "auto"}
    crowd = resolve(fixed, as_layer({"game": "battle", "game.map_size": 160} | auto))
    assert (crowd.games_at_once, crowd.learning.replay_size) == (16, 1024)
    assert (battle(auto).games_at_once, battle(auto).learning.replay_size) == (128, 16_384)


def test_baselines_get_the_same_defaults():
    for ours, baselines in (("dmfg-ql", ("mfq", "il")), ("dmfg-ac", ("mfac",))):
        for algo in baselines:
            assert battle({"algo": algo}).as_data() == battle({"algo": ours}).as_data() | {
                "algo": algo
            }
