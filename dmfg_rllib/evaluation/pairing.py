"""Who plays together in each kind of contest, and whose results are then compared."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from dmfg_rllib.envs.spec import Contest
from dmfg_rllib.evaluation.scoring import Standing

Entrant = TypeVar("Entrant")


def lineups(
    contest: Contest, rivals: Sequence[Entrant], opponents: Sequence[Entrant]
) -> Iterator[Sequence[Entrant]]:
    """The players of each match. Rivals meet each other, and each meets the opponents singly."""
    if contest == "teams":
        yield from itertools.combinations(rivals, 2)
    elif contest == "seats" and len(rivals) > 1:
        yield rivals
    if contest == "score":
        yield from zip([*rivals, *opponents])
    elif contest != "none":
        yield from itertools.product(rivals, opponents)


def pairings(
    contest: Contest, matches: Iterable[dict[Entrant, Standing]]
) -> dict[tuple[Entrant, Entrant], tuple[Standing, Standing]]:
    """The standings of every two who met, in both orders. The matches must have one seed."""
    if contest == "score":  # those who played the same games alone count as having met
        matches = [{player: each for match in matches for player, each in match.items()}]
    return {
        (one, other): (match[one], match[other])
        for match in matches
        for one, other in itertools.permutations(match, 2)
    }
