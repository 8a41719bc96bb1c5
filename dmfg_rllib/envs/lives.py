"""From what a user's games report after a step to who acts, whose return ends, and who lives."""

from dataclasses import dataclass

import numpy as np

# How long a game with nobody in it, and no word of its end, is stepped before it counts as over.
LONGEST_BREAK = 1000


class Report:
    """What games said in one step. Arrays are [games, agents] unless marked."""

    def __init__(self, games: int, agents: int) -> None:
        masks = np.zeros((5, games, agents), bool)
        self.listed = masks[0]  # in `env.agents`
        self.observed = masks[1]
        self.ready = masks[2]  # listed and observed, on its turn, and with a move left
        self.terminated, self.truncated = masks[3:]
        marks = np.zeros((3, games), bool)  # each [games]
        self.finished = marks[0]  # it says that it is over
        self.continues = marks[1]  # it says that it is not
        self.on_break = marks[2]  # nobody is in it, and nobody was told that it is over


@dataclass(frozen=True, slots=True)
class Fate:
    running: np.ndarray  # [games]
    acting: np.ndarray
    living: np.ndarray
    truncated: np.ndarray  # whose return is estimated from here, unless they act again


class Lives:
    def __init__(self, games: int, agents: int) -> None:
        self.survivors = np.zeros((games, agents), bool)
        self._present, self._flagged = np.zeros((2, games, agents), bool)
        self._waiting = np.zeros((games, agents), bool)  # acted, and not since terminated or cut
        # Only this tells an agent that is away at a step limit from one that has gone for good.
        self._has_returned = np.zeros(agents, bool)
        self._break_length = np.zeros(games, np.int64)
        self._breaks_end: bool | None = None  # unknown until the first one

    def start(self, game: int, listed: np.ndarray) -> None:
        self._present[game], self._break_length[game] = listed, 0
        self._waiting[game] = self._flagged[game] = False

    def is_on_break(self, game: int) -> bool:
        return bool(self._break_length[game])

    def follow(
        self, report: Report, acted: np.ndarray, moving: np.ndarray, at_limit: np.ndarray
    ) -> Fate:
        """`moving` [games] took a step, and `at_limit` [games] may take no more."""
        terminated, present = report.terminated, self._present & moving[:, None]
        # Many games never take anyone out of `agents`. They end when all in it have been flagged.
        self._flagged = terminated | report.truncated | (self._flagged & ~report.observed)
        staying = report.listed & ~self._flagged
        goes_on = staying.any(axis=1) | report.continues
        goes_on = (goes_on | self._sits_out(report, moving)) & ~report.finished
        running = goes_on & ~at_limit
        ready = report.ready & goes_on[:, None]

        waiting = (self._waiting | acted) & ~terminated
        self._has_returned |= (ready & waiting & ~acted).any(axis=0)
        truncated = report.truncated & (acted | self._has_returned)
        if (ended := moving & ~running).any():
            cut_short = goes_on | (report.truncated & ~terminated).any(axis=1)
            could_go_on = ready | (acted & report.observed)
            could_go_on |= cut_short[:, None] & self._has_returned
            truncated |= ended[:, None] & could_go_on
        truncated &= waiting
        self._waiting = waiting & ~report.truncated & running[:, None]

        self._present = staying | ready
        living = (self._present | present | truncated) & ~terminated
        survivors = living & (self._present | report.observed | truncated)
        self.survivors[moving] = survivors[moving]
        # When all are terminated together the game is over; it is not that all have died.
        living |= present & ~survivors.any(axis=1, keepdims=True) & ended[:, None]
        return Fate(running, ready & running[:, None], living, truncated)

    def _sits_out(self, report: Report, moving: np.ndarray) -> np.ndarray:
        """The games that go on with nobody in them. One that never resumed is not awaited again."""
        if not (report.on_break.any() or self._break_length.any()):
            return report.on_break
        if self._break_length[report.listed.any(axis=1)].any():
            self._breaks_end = True
        self._break_length = (self._break_length + 1) * report.on_break
        if (too_long := self._break_length > LONGEST_BREAK).any():
            self._breaks_end = bool(self._breaks_end)
        return report.on_break & moving & ~too_long & (self._breaks_end is not False)
