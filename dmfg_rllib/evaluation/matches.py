"""The execution phase: frozen players meet, and the first is scored against the others."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmfg_rllib.envs.array_game import SEED_LIMIT, ArrayGame, Step
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.errors import InputError
from dmfg_rllib.evaluation.players import Contender
from dmfg_rllib.evaluation.scoring import Standing, duel_of, lead_of, record_of
from dmfg_rllib.randomness import stream

# Games are played side by side, in batches of about this much memory.
_BATCH_BYTES, _MOST_AT_ONCE = 2**26, 128


@dataclass(frozen=True)
class Outcome:
    """Arrays are [games, agents], and `lengths` is [games]."""

    seating: np.ndarray  # which contender had each seat
    returns: np.ndarray
    living: np.ndarray
    lengths: np.ndarray

    def standing(self, contender: int) -> Standing:
        own = self.seating == contender
        total = (self.returns * own).sum(axis=1)
        return Standing(total / own.sum(axis=1), total, (self.living * own).sum(axis=1))


def seating_for(spec: GameSpec, contenders: int, games: int) -> np.ndarray:
    """Who has each seat [games, agents]. Sides are swapped, or seats rotated, from game to game."""
    if contenders > len(spec.agents):
        raise InputError(f"{contenders} players cannot share {len(spec.agents)} seats.")
    place = np.arange(len(spec.agents))
    if spec.contest == "teams":
        for number, seats in enumerate(spec.teams.values()):
            place[seats] = number
    return (place + np.arange(games)[:, None]) % contenders


def seeds_for(seed: int, contenders: int, games: int) -> np.ndarray:
    """Each is played once from every rotation of the seats. Training has other streams."""
    seeds = stream(seed, "match games").integers(SEED_LIMIT, size=games)
    return seeds[np.arange(games) // contenders]


def course(
    games: ArrayGame,
    contenders: Sequence[Contender],
    seating: np.ndarray,
    seeds: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[Step, np.ndarray]]:
    """Play one game for each seed to its end. Yields each step, with the actions that answer it."""
    players = [contender.join(games) for contender in contenders]
    seating = np.resize(seating, games.acting.shape)
    step = games.begin(seeds)
    while True:
        actions = np.zeros(seating.shape, np.int32)
        for number, player in enumerate(players):
            if (seats := step.acting & (seating == number)).any():
                actions[seats] = player.act(step, seats, rng)[seats]
        yield step, actions
        if not games.running.any():
            return
        games.require_end()
        step = games.step(actions)


def play(game: GameSettings, contenders: Sequence[Contender], count: int, seed: int) -> Outcome:
    seating = seating_for(game.spec, len(contenders), count)
    seeds, rng = seeds_for(seed, len(contenders), count), stream(seed, "match actions")
    at_once = min(count, _MOST_AT_ONCE, max(_BATCH_BYTES // game.bytes_per_game(), 1))
    batches = []
    with closing(game.build(at_once)) as games:
        # If the games might never end, one alone finds that out soonest.
        firsts = sorted({0, *range(1 if games.longest else 0, count, games.count)})
        for first, stop in itertools.pairwise([*firsts, count]):
            batch = np.s_[first:stop]
            for _ in course(games, contenders, seating[batch], seeds[batch], rng):
                pass
            results = (games.returns, games.survivors, games.age)
            batches.append([each[: stop - first].copy() for each in results])
    return Outcome(seating, *map(np.concatenate, zip(*batches, strict=True)))


def compare(
    game: GameSettings, contenders: Sequence[Contender], count: int, seed: int
) -> dict[str, Any]:
    """The first contender's results in `count` games against each of the others.

    teams   It plays each side in turn. More survivors wins, and reward breaks a tie.
    seats   All share each game. The highest reward wins.
    score   Each plays alone, on the same seeds. The higher reward wins.
    """
    contest, (me, *opponents) = game.spec.contest, contenders
    # For each opponent: my standing, and theirs.
    if contest == "teams":
        duels = [play(game, [me, opponent], count, seed) for opponent in opponents]
        meetings = [(duel.standing(0), duel.standing(1)) for duel in duels]
    elif contest == "seats":
        shared = play(game, contenders, count, seed)
        meetings = [(shared.standing(0), shared.standing(n)) for n in range(1, len(contenders))]
    else:
        alone, *others = (play(game, [each], count, seed).standing(0) for each in contenders)
        meetings = [(alone, other) for other in others]

    leads = [lead_of(contest, *meeting) for meeting in meetings]
    results = [
        {"opponent": opponent.name, "games": count, **duel_of(contest, *meeting)._asdict()}
        for opponent, meeting in zip(opponents, meetings, strict=True)
    ]
    overall = np.min(leads, axis=0) if contest == "seats" else np.concatenate(leads)
    record = {"games": len(overall), **record_of(overall)}
    return {"game": game.label, "contest": contest, **record, "opponents": results}
