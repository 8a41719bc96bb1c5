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
from dmfg_rllib.evaluation.pairing import lineups, pairings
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

    def standings(self) -> Iterator[Standing]:
        """Of each contender in turn."""
        for contender in range(self.seating.max() + 1):
            own = self.seating == contender
            total = (self.returns * own).sum(axis=1)
            yield Standing(total / own.sum(axis=1), total, (self.living * own).sum(axis=1))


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
    """The first contender's results in `count` games against each of the others."""

    def match(lineup: Sequence[int]) -> dict[int, Standing]:
        outcome = play(game, [contenders[n] for n in lineup], count, seed)
        return dict(zip(lineup, outcome.standings(), strict=True))

    contest, everyone = game.spec.contest, range(len(contenders))
    rivals = len(everyone) if contest == "seats" else 1  # with seats, all share each game
    met = pairings(contest, map(match, lineups(contest, everyone[:rivals], everyone[rivals:])))
    leads = [lead_of(contest, *met[0, n]) for n in everyone[1:]]
    results = [
        {"opponent": contenders[n].name, "games": count, **duel_of(lead, *met[0, n])._asdict()}
        for n, lead in enumerate(leads, 1)
    ]
    overall = np.min(leads, axis=0) if contest == "seats" else np.concatenate(leads)
    record = {"games": len(overall), **record_of(overall)}
    return {"game": game.label, "contest": contest, **record, "opponents": results}
