"""The names of the kinds in a user's game: from agents' names where those tell, or from spaces."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping

_NUMBER = re.compile(r"(\d{1,30})\W*$")
# Words, a separator and a number, like `red_0`. Few IDs look so by chance.
_WORDS_AND_NUMBER = re.compile(r"\D*[\W_][\W\d_]*")
# With more stems than this, two agents may well share one by chance.
_FEW_STEMS = 16


def stem_of(agent: str) -> str:
    return re.sub(r"[\W\d_]+$", "", agent) or "agent"


def kind_names(
    spaces: Mapping[str, Hashable], given: Mapping[str, str], contest: str | None
) -> dict[str, str]:
    """Each agent's team. `spaces` holds, by agent, something that is equal if their spaces are."""
    names = {agent: given.get(agent) or stem_of(agent) for agent in spaces}
    teams = set(names.values())
    if teams == {"red", "blue"} or (contest == "teams" and len(teams) == 2):
        return names
    stems, alike = _telling_stems(list(spaces)), defaultdict(list)
    for agent, key in spaces.items():
        if not given.get(agent) and names[agent] not in stems:
            alike[key].append(agent)
    for agents in alike.values():
        names |= dict.fromkeys(agents, _common_name(agents))
    return names


def _telling_stems(agents: list[str]) -> set[str]:
    """The stems that stand before a count, as in `red_0`, and are not part of an ID."""
    numbers = defaultdict(list)
    for agent in agents:
        if number := _NUMBER.search(agent):
            numbers[stem_of(agent)].append(int(number[1]))
    few = len(numbers) <= _FEW_STEMS
    counted = {
        stem
        for stem, found in numbers.items()
        if min(found) <= 1 or (few and (len(found) > 1 or found[0] <= len(agents)))
    }
    # Some hashes end like `red0` does, so such names tell only if nearly all of them count.
    plain = {agent for agent in agents if _WORDS_AND_NUMBER.fullmatch(agent)}
    doubtful = [
        stem_of(agent) for agent in agents if agent not in plain and re.search(r"\d", agent)
    ]
    if sum(stem in counted for stem in doubtful) >= 0.75 * len(doubtful):
        return counted
    return counted & set(map(stem_of, plain))


def _common_name(agents: list[str]) -> str:
    """The whole words that all these names start with."""
    stems = set(map(stem_of, agents))
    if len(stems) == 1:
        return stems.pop()
    first, last = min(agents), max(agents)
    shared = next((n for n, letter in enumerate(first) if letter != last[n]), len(first))
    return stem_of(re.sub(r"[^\W_]+$", "", first[:shared]))
