"""Experience in games whose agents wait: between turns, in a pause, or after they have left.

What an action led to is known once the agent acts again or the game ends, which may be rounds
later. Until then the agent's steps of that round are held back, all of them: if only the last
were, the n-step targets of the others would leave out just the steps that end in a death.
"""

import numpy as np

from dmfg_rllib.agents.fragment import Fragment
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.envs.array_game import LONGEST_GAME, Step
from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.sparse import Rows

# An action stops waiting once the discount is below this, so that endless games teach too.
_NEGLIGIBLE = 1e-4
# A round gives an agent in a game at most this many times the rows that it would without waits:
# those held back, and two for each step if each is a whole life.
MOST_ROWS = 3

# What is known of an action's outcome.
_SETTLED, _OPEN, _HAS_VALUE, _DEAD = range(4)


class Ledger:
    def __init__(self, games: int, gammas: np.ndarray) -> None:
        """`gammas` [agents] are their discounts."""
        self._gammas = gammas
        steps = np.log(_NEGLIGIBLE) / np.log(np.clip(gammas, _NEGLIGIBLE, 1 - 1e-9))
        self._patience = np.minimum(np.ceil(steps), LONGEST_GAME).astype(np.int64)
        # Each [agents, games]: rows held back, steps since the last action, and its outcome.
        self._held_sizes, self._elapsed, self._outcome = np.zeros((3, len(gammas), games), np.int64)
        self._held: Fragment | None = None

    def settle(self, course: list[Step], observations: Rows, columns: Arrays) -> Fragment:
        """The rows that have become final, with `sizes` by agent.

        `observations` and `columns` are [time, games, agents], as `course` is. Of the columns,
        `reward` and `terminal` are what the game said at each step.
        """
        acting, truncated, ended = (
            np.stack([getattr(step, name) for step in course])
            for name in ("acting", "truncated", "ended")
        )
        table = {name: each.reshape(acting.size, *each.shape[3:]) for name, each in columns.items()}
        table["waited"] = np.zeros(acting.size, np.int32)
        seen = observations.take(np.arange(acting.size))
        answers = table["mean_field"]
        if held := self._held:
            answers = np.concatenate([answers, held.columns["mean_field"], held.columns["answer"]])
            table = {name: np.concatenate([table[name], held.columns[name]]) for name in table}
            seen = _joined(seen, held.observations)

        source, answer, acts, reward, terminal, waited, is_held, sizes = _follow_lives(
            (acting, columns["terminal"], truncated, columns["reward"], ended),
            (table["acts"], table["reward"], table["waited"]),
            (self._held_sizes, self._elapsed, self._outcome),
            self._gammas,
            self._patience,
        )

        def rows(chosen: np.ndarray, sizes: np.ndarray) -> Fragment:
            at = source[chosen]
            own = {
                name: table[name].take(at, axis=0)
                for name in table.keys() - {"acts", "reward", "terminal", "waited"}
            }
            own |= {"acts": acts[chosen], "reward": reward[chosen], "terminal": terminal[chosen]}
            own |= {"waited": waited[chosen], "answer": answers.take(answer[chosen], axis=0)}
            return Fragment(sizes, seen.take(at), own)

        self._held = rows(is_held, self._held_sizes.sum(axis=1)).packed() if is_held.any() else None
        final = rows(~is_held, sizes)
        # Left out where they add nothing, so that a game without waits stores no more.
        if not final.columns["waited"].any():
            del final.columns["waited"]
        if np.array_equal(final.columns["answer"], final.columns["mean_field"]):
            del final.columns["answer"]
        return final


def _joined(first: Rows, second: Rows) -> Rows:
    return Rows(
        np.concatenate([first.start, second.start + len(first.index)]),
        np.concatenate([first.length, second.length]),
        np.concatenate([first.index, second.index]),
        np.concatenate([first.value, second.value]),
    )


@kernel(nogil=True)
def _follow_lives(
    course: tuple[np.ndarray, ...],
    table: tuple[np.ndarray, ...],
    state: tuple[np.ndarray, ...],
    gammas: np.ndarray,
    patience: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Each agent's rows, game by game. An action's row is followed by that of its outcome so far.

    `table` has the course's places and then the rows held back. A row's `source` is a number in
    it, and so is its `answer`, where numbers past its end are the answers of those held rows.
    """
    acting, terminated, truncated, paid, ended = course
    old_acts, old_reward, old_waited = table
    held_sizes, elapsed, outcomes = state
    times, games, agents = acting.shape
    old, old_rows = acting.size, len(old_acts) - acting.size
    room = old_rows + 2 * np.count_nonzero(acting)
    source, answer = np.empty(room, np.int64), np.empty(room, np.int64)
    acts, terminal, is_held = np.zeros((3, room), np.bool_)
    reward, waited = np.zeros(room, np.float32), np.zeros(room, np.int32)
    alone = acting.sum(axis=2) == 1
    sizes, used = np.zeros(agents, np.int64), 0
    for agent in range(agents):
        for game in range(games):
            first = settled = used
            for _ in range(held_sizes[agent, game]):
                source[used], answer[used] = old, old + old_rows
                acts[used] = old_acts[old]
                reward[used], waited[used] = old_reward[old], old_waited[old]
                used, old = used + 1, old + 1
            steps, outcome, carried = elapsed[agent, game], outcomes[agent, game], used > first
            for time in range(times):
                here, acts_now = (time * games + game) * agents + agent, acting[time, game, agent]
                goes_on, row = False, used - 1
                if time and outcome != _SETTLED:
                    if not steps:
                        # When it moves alone, the mean field that it acted on still stands.
                        source[row] = here
                        answer[row] = source[row - 1] if alone[time - 1, game] else here
                    discount = gammas[agent] ** steps if steps else 1.0
                    reward[row] += discount * paid[time, game, agent]
                    steps += 1
                    if terminated[time, game, agent]:
                        outcome = _DEAD
                    elif outcome != _DEAD and (acts_now or truncated[time, game, agent]):
                        source[row], waited[row], outcome = here, steps - 1, _HAS_VALUE
                    if acts_now or ended[time, game] or steps >= patience[agent]:
                        terminal[row] = outcome != _HAS_VALUE
                        # Rows that were held back end here, or they could be held for ever.
                        goes_on = acts_now and not terminal[row] and not carried
                        outcome, carried = _SETTLED, False
                        if not goes_on:
                            settled = used
                if acts_now and time < times - 1:
                    if not goes_on:
                        source[used] = answer[used] = here
                        used += 1
                    acts[used - 1] = True
                    used, steps, outcome = used + 1, 0, _OPEN
            if outcome == _SETTLED:
                settled = used
            is_held[settled:used] = True
            sizes[agent] += settled - first
            held_sizes[agent, game] = used - settled
            elapsed[agent, game], outcomes[agent, game] = steps, outcome
    rows = (source[:used], answer[:used], acts[:used], reward[:used], terminal[:used])
    return (*rows, waited[:used], is_held[:used], sizes)
