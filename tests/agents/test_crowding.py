"""A crowd finds a mixed equilibrium, and evaluation plays it."""

import numpy as np
import pytest
from helpers import dmfg, sets, small_config

from dmfg_rllib import load_policy
from dmfg_rllib.agents.crowding import Crowding


@pytest.mark.parametrize(("slope", "k"), [(-300, 10 - 0.2), (300, 0), (0, 0)])
def test_crowding_on_paper(slope, k):
    # Shares are 0.4 or 0.6, so rewards have the deviation 30 and the slope's error is 0.1.
    crowding = Crowding(small_config().resolve().groups[0].spec, 1)
    m = np.tile([0.4, 0.6], 5000)
    r = 1000 + slope * m
    crowding.sums[0, 3] = np.sum([m**0, m, m * m, r, r * r, m * r], axis=1)
    crowding.estimate()
    assert crowding.step_scale(np.array([0])) == pytest.approx(1 / (1 + k**2 / 16))
    assert crowding.fresh_share() == pytest.approx(1 / (1 + k) ** 2)


def minutes_a_trip(run, *words):
    match = dmfg("evaluate", run, "--trust", "--json", "--games", 20, *words).json
    return -match["opponents"][0]["reward"] / 10


@pytest.mark.parametrize(("algo", "terminates"), [("dmfg-ql", True), ("il", False), ("mfac", True)])
def test_default_settings_find_the_equilibrium(algo, terminates, tmp_path):
    words = ["--algo", algo, "--games", 1500, *sets({"game.terminates": terminates})]
    assert dmfg("train", "toys:Ferries", "--out", tmp_path, *words).status == 0
    assert minutes_a_trip(tmp_path) == pytest.approx(38, rel=0.02)
    policies = [load_policy(tmp_path, f"traveller_{n}") for n in range(80)]
    others = {f"traveller_{n}": int(n >= 28) for n in range(80)}
    first_ferry = np.mean([policy.probabilities(1, others)[0] for policy in policies])
    assert first_ferry == pytest.approx(0.35, abs=0.04)


def test_evaluate_can_change_how_policies_play(tmp_path):
    words = ["--games", 300, "--set", "learning.temperature=3"]
    assert dmfg("train", "toys:Dial", "--out", tmp_path, *words).status == 0

    def rewards(*words):
        [duel] = dmfg("evaluate", tmp_path, tmp_path, "--trust", "--json", *words).json["opponents"]
        return duel["reward"], duel["opponent_reward"]

    assert max(rewards()) < 7
    assert rewards("--set", "learning.execution_noise=0") == (10, 10)
    refused = dmfg("evaluate", tmp_path, "--trust", "--set", "learning.execution_noise=7")
    assert (refused.status, "learning.execution_noise" in refused.err) == (2, True)
