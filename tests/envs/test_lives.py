"""What is learned from agents that wait, leave and come back. The discount is 1/2."""

import lives
import numpy as np
import pytest
import torch
from helpers import dmfg, sets, summary
from hypothesis import given
from hypothesis import strategies as st

from dmfg_rllib import DMFGQLConfig, load_policy
from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.replay_buffer import ReplayBuffer
from dmfg_rllib.agents.rollout import Rollout
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import resolve


class Played:
    """Some games, from the rollout through to the replay."""

    def __init__(self, game, round_steps=1, games=1, at_once=1, rounds=None, n_step=1):
        learning = {"gamma": 0.5, "n_step": n_step, "hidden": [2], "temperature": 100}
        settings = {"algo": "mfq", "round_steps": round_steps, "games_at_once": at_once}
        run_spec = RunSpec(resolve({"game": game, "learning": learning, **settings}))
        [self.stack] = stacks = [Stack(group) for group in run_spec.groups]
        self.stack.initialise(0)
        population = Population(stacks, run_spec.neighbourhood())
        rollout = Rollout(run_spec.settings.game.build(at_once), population)
        self.replay = ReplayBuffer(self.stack.spec, len(run_spec.policies), 500)
        self.lengths, self.returns, self.survivors, self.game_steps = [], 0, 0, 0
        lives.Scripted.log.clear()
        rng = np.random.default_rng(games + round_steps + n_step)
        for lives.Scripted.clock in range(rounds or 2000):
            played = rollout.play(round_steps, games - len(self.lengths) - rollout.in_play, rng)
            assert played.fragments[0].sizes.max() <= run_spec.rows_per_round
            self.replay.append(played.fragments[0])
            self.lengths += played.game_lengths
            self.returns += played.sums.get("reward", 0)
            self.survivors += played.sums.get("survival", 0)
            self.game_steps += played.game_steps
            if len(self.lengths) == games:
                break

    def batch(self, seat):
        ages = np.arange(self.replay.stored[seat])[None, ::-1]
        return self.replay.sample(np.array([seat]), ages, torch.device("cpu"))

    def steps(self, seat=0):
        """(game, moment, reward, discount, the moment that it bootstraps from), oldest first."""
        if not self.replay.stored[seat]:
            return []
        batch = self.batch(seat)
        now, later = (batch.steps[at].observation.dense("cpu")[0] for at in (0, -1))
        reward, discount = batch.returns(torch.zeros(())), batch.discounts.prod(0)
        parts = (now[:, 0], now[:, 1], reward[0], discount[0], later[:, 1])
        rows = zip(*(part.tolist() for part in parts), strict=True)
        return [(*row[:-1], row[-1] if row[-2] else None) for row in rows]


def scripted(life, other=None, **settings):
    """Agent 0 is paid 8 at every step. By default another stays to the end."""
    both = {"a_0": life, "a_1": other or "a" * (len(life) - 1) + "x"}
    return {"name": "lives:Scripted", "lives": both, "pay": {"a_0": [8] * len(life)}, **settings}


@pytest.mark.parametrize("round_steps", [1, 2, 16])
@pytest.mark.parametrize(
    ("game", "expected"),
    [
        # (moment, reward, discount, the moment that it bootstraps from)
        (scripted("ax.."), [(0, 14, 0, None)]),
        (scripted("a..ax"), [(0, 14, 1 / 8, 3), (3, 8, 0, None)]),
        (scripted("assax"), [(0, 14, 1 / 8, 3), (3, 8, 0, None)]),
        (scripted("arax"), [(0, 8, 0, None), (1, 8, 1 / 2, 2), (2, 8, 0, None)]),
        (scripted("ax.ax"), [(0, 14, 0, None), (3, 8, 0, None)]),
        (scripted("a.xax"), [(0, 14, 0, None), (3, 8, 0, None)]),
        (scripted("alax"), [(0, 12, 1 / 4, 2), (2, 8, 0, None)]),
        (scripted("axll"), [(0, 14, 0, None)]),
        (scripted("..ax"), [(2, 8, 0, None)]),
        (scripted("at.."), [(0, 14, 1 / 2, 1)]),
        (scripted("at.ax"), [(0, 14, 1 / 8, 3), (3, 8, 0, None)]),
        # Nobody can act: at the start, in the middle, and with nobody in the game.
        (scripted("sasax", "sasax"), [(1, 12, 1 / 4, 3), (3, 8, 0, None)]),
        (scripted("a..ax", "a..ax"), [(0, 14, 1 / 8, 3), (3, 8, 0, None)]),
        # At a step limit, one that has come back before is away, and any other has gone.
        (scripted("a.a..ax", max_steps=4), [(0, 12, 1 / 4, 2), (2, 12, 1 / 4, 2)]),
        (scripted("asast", "aaaat"), [(0, 12, 1 / 4, 2), (2, 12, 1 / 4, 4)]),
        (scripted("a...x", max_steps=2), [(0, 12, 0, None)]),
        (scripted("asst", "aaat"), [(0, 14, 0, None)]),
        (scripted("ax..x", max_steps=2), [(0, 12, 0, None)]),
        (scripted("a.aax", max_steps=2), [(0, 12, 1 / 4, 2)]),
    ],
)
def test_an_action_is_credited_with_all_that_follows_until_the_next(game, expected, round_steps):
    played = Played(game, round_steps)
    assert [step[1:] for step in played.steps()] == expected
    length = game.get("max_steps") or len(game["lives"]["a_0"]) - 1
    assert (played.lengths, played.game_steps, played.returns[0]) == ([length], length, 8 * length)


def bookkeeper(number, life, pay, clocks, n_step):
    """One agent's samples in one game of `lives.Random`, worked out a step at a time."""
    end = len(clocks)
    moves = [at for at in range(end) if life[at] in "ar"]
    for first, start in enumerate(moves):
        # A target runs over the moves of one round.
        chain = [at for at in moves[first : first + n_step] if clocks[at] == clocks[start]]
        reward, dead, seen = 0, False, start
        for at in range(start + 1, end + 1):
            reward += pay[at] / 2 ** (at - start - 1)
            dead |= life[at] in "xr"
            seen = seen if life[at] == "." else at
            if life[at] in "ar" and (dead or at not in chain):
                break
        else:
            dead |= end == len(life) - 1
        yield (number, start, reward, *((0, None) if dead else (1 / 2 ** (at - start), seen)))


@given(
    round_steps=st.integers(1, 7),
    games=st.integers(1, 6),
    at_once=st.integers(1, 3),
    n_step=st.sampled_from([1, 2, 4]),
    max_steps=st.none() | st.integers(3, 9),
)
def test_random_lives_against_a_bookkeeper(round_steps, games, at_once, n_step, max_steps):
    game = {"name": "lives:Random", "max_steps": max_steps}
    played = Played(game, round_steps, games, at_once, n_step=n_step)
    for seat, agent in enumerate(["a_0", "a_1", "a_2"]):
        log = [(life[agent], pay[agent], clocks) for life, pay, clocks in lives.Scripted.log]
        expected = [step for n, each in enumerate(log) for step in bookkeeper(n, *each, n_step)]
        assert sorted(played.steps(seat)) == expected
        assert played.returns[seat] == sum(sum(pay[1 : len(at) + 1]) for _, pay, at in log)


def test_a_death_is_learned_from_while_its_game_goes_on():
    played = Played(scripted("aax" + "." * 60), round_steps=4, rounds=5)
    assert not played.lengths
    assert [step[1:] for step in played.steps()] == [
        (0, 8, 1 / 2, 1),
        (1, pytest.approx(16, abs=0.01), 0, None),
    ]


@pytest.mark.parametrize(
    ("life", "other", "survivors"),
    [
        ("aat", "aat", [1, 1]),
        ("ax.", "aat", [0, 1]),
        ("a.a.", "aaat", [1, 1]),
        ("aax", "aax", [0, 0]),
    ],
)
def test_survivors(life, other, survivors):
    assert Played(scripted(life, other)).survivors.tolist() == survivors


def test_a_game_that_empties_without_a_word_is_awaited_only_once(monkeypatch):
    monkeypatch.setattr("dmfg_rllib.envs.lives.LONGEST_BREAK", 3)
    assert Played(scripted("aa" + "." * 9, "aa" + "." * 9), games=3).lengths == [5, 2, 2]


def test_after_a_pause_an_agent_sees_the_last_step_and_its_target_is_that_of_its_action():
    played = Played(scripted("a" + "." * 7 + "ax"), round_steps=3, games=4)
    mine, theirs = played.batch(0), played.batch(1).actions[0, 0].reshape(4, 9)
    assert theirs[:, 0].tolist() != theirs[:, 7].tolist()
    assert mine.mean_fields[0][0, ::2, 1].tolist() == theirs[:, 0].tolist()
    assert mine.steps[-1].mean_field[0, ::2, 1].tolist() == theirs[:, 7].tolist()


@pytest.mark.parametrize("wrapped", [False, True])
def test_only_the_agent_whose_turn_it_is_decides(wrapped):
    played = Played({"name": "lives:turns", "wrapped": wrapped})
    assert played.steps(0) == [(0, 0, 1 + 20 / 2, 1 / 4, 2), (0, 2, 3 + 40 / 2, 0, None)]
    assert played.steps(1) == [(0, 1, 2 + 30 / 2, 1 / 4, 3), (0, 3, 4, 0, None)]
    assert played.returns.tolist() == [64, 46]
    # The second player acts on the first's last move, and learns on the same.
    moves, second = played.batch(0).actions[0, 0].tolist(), played.batch(1)
    assert (
        second.steps[0].mean_field[0, :, 1].tolist()
        == second.mean_fields[0][0, :, 1].tolist()
        == moves
    )


def test_tictactoe_is_played_by_its_rules():
    played = Played({"name": "lives:tictactoe"}, round_steps=4, games=10, at_once=3)
    assert played.replay.stored.sum() == sum(played.lengths)
    assert min(played.lengths) >= 5
    assert played.returns.sum() == 0  # an illegal move costs 1, and pays nobody


def test_saved_rows_without_waits_mix_with_those_that_have_them():
    plain, paused = Played(scripted("aax")), Played(scripted("a..ax"))
    assert not {"waited", "answer"} & plain.replay.get_state(0).keys()
    before, means = plain.steps(), plain.batch(0).mean_fields[0][0].tolist()
    for state in (paused.replay.get_state(0), plain.replay.get_state(0)):
        plain.replay.add_state(0, state)
    assert plain.steps() == before + paused.steps() + before
    assert (
        plain.batch(0).mean_fields[0][0].tolist()
        == means + paused.batch(0).mean_fields[0][0].tolist() + means
    )


@pytest.mark.parametrize("algo", ["dmfg-ql", "dmfg-ac"])
def test_a_late_reward_is_learned(algo, tmp_path):
    settings = sets({"learning.batch_size": 16, "learning.lr": 0.01, "round_steps": 3})
    dmfg("train", "lives:Pension", "--algo", algo, "--games", 600, "--out", tmp_path, *settings)
    assert summary(tmp_path)["agent_steps"] == 600 * 5
    assert load_policy(tmp_path, "saver").probabilities(0)[1] > 0.9


@pytest.mark.usefixtures("local_ray")
def test_a_remote_runner_holds_steps_back_and_loses_none():
    config = DMFGQLConfig().environment("lives:Pension")
    algo = config.settings(runners=1, round_steps=1, games=5, iteration_rounds=99).build_algo()
    assert algo.train()["agent_steps"] == 5 * 5
    algo.stop()
