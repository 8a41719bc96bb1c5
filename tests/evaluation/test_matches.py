import imageio_ffmpeg
import numpy as np
import pytest
from helpers import SMALL, TINY, dmfg, sets, used_by
from PIL import Image

from dmfg_rllib.config.settings import game_settings
from dmfg_rllib.evaluation.matches import compare, play, seating_for
from dmfg_rllib.evaluation.players import Contender, find_contender


class Always:
    def __init__(self, action):
        self.action = action

    def act(self, step, seats, rng):
        return np.full(seats.shape, self.action)


STAND, SWING = Contender.of("stand", Always(6)), Contender.of("swing", Always(13))


def test_sides_are_swapped_and_seats_rotate():
    battle = game_settings({"name": "combined-arms", "melee": 1, "ranged": 1}).spec
    assert seating_for(battle, 2, 2).tolist() == [[0, 0, 1, 1], [1, 1, 0, 0]]
    seating = seating_for(game_settings({"name": "gather"}).spec, 5, 5)
    assert all(np.bincount(game).tolist() == [6] * 5 for game in seating)
    assert all(sorted(seat) == [0, 1, 2, 3, 4] for seat in seating.T)


def test_reward_breaks_a_tie_in_survivors_and_equal_play_draws():
    game = game_settings({"name": "battle", "max_steps": 10, "team_size": 1})
    swing, stand = compare(game, [STAND, SWING, STAND], 4, 0)["opponents"]
    assert (swing["wins"], stand["draws"]) == (4, 4)
    assert (swing["reward"], swing["opponent_reward"]) == pytest.approx((-0.05, -1.05))


def test_survivors_come_before_reward():
    game = game_settings(
        {"name": "battle", "max_steps": 60, "hit_reward": -50, "map_size": 14, "team_size": 1}
    )
    match = compare(game, [find_contender("scripted", game), STAND], 2, 0)["opponents"][0]
    assert match["wins"] == 2
    assert match["reward"] < match["opponent_reward"]


@pytest.mark.parametrize("name", ["battle", "combined-arms", "gather", "tiger-deer"])
def test_scripted_beats_random_in_every_game(name):
    game = game_settings({"name": name, "max_steps": 100})
    assert (
        compare(game, [find_contender(each, game) for each in ("scripted", "random")], 6, 0)["wins"]
        == 6
    )


def test_more_games_than_one_batch_are_all_played():
    game = game_settings({"name": "toys:Toy"})
    assert play(game, [find_contender("random", game)], 131, 0).lengths.tolist() == [10] * 131


def test_evaluate_plays_runs_and_bots_and_repeats_with_its_seed(tiny_run):
    words = [
        "evaluate",
        tiny_run,
        "random",
        "scripted",
        tiny_run,
        "toys:stand_still",
        "--games",
        6,
        "--json",
    ]
    match = dmfg(*words).json
    assert match["games"] == 24 == match["wins"] + match["losses"] + match["draws"]
    assert match["opponents"][1]["losses"] == 6
    assert match == dmfg(*words).json != dmfg(*words, "--seed", 1).json
    assert "against scripted: 0 won, 6 lost" in dmfg(*words[:-1]).out


def test_in_gather_a_win_is_a_win_over_everyone(tmp_path):
    assert (
        dmfg(
            "train", "gather", "--games", 1, "--out", tmp_path, "--set", "game.max_steps=20"
        ).status
        == 0
    )
    match = dmfg("evaluate", tmp_path, "random", "scripted", "--games", 6, "--json").json
    assert (match["games"], match["losses"]) == (6, 6)
    assert match["opponents"][0]["wins"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["randon"], "Did you mean 'random'?"),
        (["runs/none"], "no run at runs/none"),
        (["toys:cheat"], "chose 99"),
        (["--set", "game.team_size=4"], "6 agents against 8"),
        (["--set", "game.minimap=true"], "(13, 13, 5)"),
        (["--set", "learning.lr=1"], "Only game settings"),
    ],
)
def test_refusals(words, message, tiny_run):
    answer = dmfg("evaluate", tiny_run, *words)
    assert (answer.status, message in answer.err) == (2, True), answer.err


def test_runs_may_differ_in_algorithm_and_neighbourhood_but_not_in_agents(tiny_run, tmp_path):
    other = ["--algo", "mfac", "--set", "mean_field={nearest: 1, pooled: true}"]
    dmfg(
        "train",
        "battle",
        "--games",
        1,
        "--out",
        tmp_path / "a",
        *sets(used_by("mfac", SMALL)),
        *other,
    )
    assert dmfg("evaluate", tiny_run, tmp_path / "a", "--games", 2, "--json").json["games"] == 2
    dmfg(
        "train", "battle", "--games", 1, "--out", tmp_path / "b", *TINY, "--set", "game.team_size=2"
    )
    assert "4 agents against 6" in dmfg("evaluate", tiny_run, tmp_path / "b").err


def test_replays(tiny_run, tmp_path):
    gif, mp4 = tmp_path / "new" / "game.gif", tmp_path / "game.mp4"
    assert dmfg("replay", tiny_run, "scripted", "--out", gif).status == 0
    with Image.open(gif) as film:
        assert 5 < film.n_frames <= 21
        board = np.array(film.convert("RGB"), int)[80:]
    red, blue = (
        np.argwhere(board[..., colour] - board[..., 2 - colour] > 120) for colour in (0, 2)
    )
    assert red[:, 1].max() < board.shape[1] / 2 < blue[:, 1].min()
    assert dmfg("replay", tiny_run, "--out", mp4).status == 0
    assert imageio_ffmpeg.count_frames_and_secs(mp4)[0] == 20 + 16
    assert "already exists" in dmfg("replay", tiny_run, "--out", gif).err
    assert ".gif or .mp4" in dmfg("replay", tiny_run, "--out", tmp_path / "game.avi").err
