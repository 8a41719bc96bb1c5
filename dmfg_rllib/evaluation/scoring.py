"""Who has won, from what each player ended its games with."""

from typing import Any, NamedTuple

import numpy as np

from dmfg_rllib.envs.spec import Contest


class Standing(NamedTuple):
    """How one contender did. Arrays are [games]."""

    reward: np.ndarray  # the mean over its seats
    total: np.ndarray
    survivors: np.ndarray


class Duel(NamedTuple):
    """The games between two players, from the side of the first."""

    wins: int
    draws: int
    losses: int
    reward: float
    opponent_reward: float
    survivors: float
    opponent_survivors: float

    @property
    def win_rate(self) -> float:
        return win_rate_of(self.wins, self.losses, self.draws)


def win_rate_of(wins: int, losses: int, draws: int) -> float:
    return (wins + draws / 2) / (wins + losses + draws)


def _lead(mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """1, 0 or -1 for each game. Sums that differ only by rounding are equal."""
    return np.where(np.isclose(mine, theirs, rtol=1e-6, atol=1e-6), 0, np.sign(mine - theirs))


def lead_of(contest: Contest, mine: Standing, theirs: Standing) -> np.ndarray:
    """1 for a win, 0 for a draw and -1 for a loss, in each game. Reward breaks a tie of teams."""
    if contest != "teams":
        return _lead(mine.reward, theirs.reward)
    by_survivors = _lead(mine.survivors, theirs.survivors)
    return np.where(by_survivors == 0, _lead(mine.total, theirs.total), by_survivors)


def record_of(leads: np.ndarray) -> dict[str, int]:
    counts = {"wins": leads > 0, "losses": leads < 0, "draws": leads == 0}
    return {name: int(games.sum()) for name, games in counts.items()}


def duel_of(leads: np.ndarray, mine: Standing, theirs: Standing) -> Duel:
    return Duel(
        **record_of(leads),
        reward=float(mine.reward.mean()),
        opponent_reward=float(theirs.reward.mean()),
        survivors=float(mine.survivors.mean()),
        opponent_survivors=float(theirs.survivors.mean()),
    )


def scores(match: dict[str, Any]) -> dict[str, Any]:
    """A comparison as numbers to plot or to tune for. A draw counts as half a win."""
    margin = float(
        np.mean([each["reward"] - each["opponent_reward"] for each in match["opponents"]])
    )
    win_rate = win_rate_of(match["wins"], match["losses"], match["draws"])
    return {
        "win_rate": win_rate,
        "reward_margin": margin,
        # The margin is worth less than half a win, so it only breaks ties.
        "result": win_rate + margin / (abs(margin) + 1) / (4 * match["games"]),
        "opponents": {
            each["opponent"]: {key: value for key, value in each.items() if key != "opponent"}
            for each in match["opponents"]
        },
    }
