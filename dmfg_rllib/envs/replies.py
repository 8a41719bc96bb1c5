"""What a user's game returns from `reset` and `step`, as arrays by seat."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pettingzoo.utils.conversions import turn_based_aec_to_parallel_wrapper

from dmfg_rllib.errors import InputError, TrainingError

# RLlib's key, among terminations and truncations, for the game as a whole.
EVERYONE = "__all__"


class Roster:
    """A game's agents. A key names one if it is spelt the same, so "0" is the agent 0."""

    def __init__(self, ids: Sequence[Any]) -> None:
        self.ids = list(ids)
        self.seats = {agent: seat for seat, agent in enumerate(ids)}
        self._spelt = {str(agent): agent for agent in ids}
        self._known = frozenset(ids)

    def find(self, key: Any) -> Any:
        """The agent that a key names, or None."""
        if key in self._known:
            return key
        return self._spelt.get(key.decode(errors="replace") if isinstance(key, bytes) else str(key))

    def own(self, values: Any, what: str) -> Mapping[Any, Any]:
        """The entries that name an agent, under its ID."""
        if not isinstance(values, (dict, Mapping)):
            raise InputError(f"The game's {what} must be a dict by agent, not {values!r:.80}.")
        if self._known.issuperset(values):
            return values
        own = dict(values)
        for key in values.keys() - self._known:
            value, agent = own.pop(key), self.find(key)
            if agent in own:
                raise InputError(f"The game's {what} name one agent twice: {agent!r} and {key!r}.")
            if agent is not None:
                own[agent] = value
        return own

    def mask(self, agents: Collection[Any]) -> np.ndarray:
        mask = np.zeros(len(self.ids), bool)
        try:
            mask[list(map(self.seats.__getitem__, agents))] = True
        except KeyError:
            for agent in agents:
                if (found := self.find(agent)) is None:
                    raise InputError(
                        f"The game's agent {agent!r} is not in possible_agents."
                    ) from None
                mask[self.seats[found]] = True
        return mask

    def flagged(self, flags: Any, what: str) -> np.ndarray:
        own = self.own(flags, what)
        return self.mask(list(itertools.compress(own, own.values())))

    def observations(self, observations: Any) -> Mapping[Any, Any]:
        """Without those that are None."""
        own = self.own(observations, "observations")
        if type(None) in map(type, own.values()):
            return {agent: seen for agent, seen in own.items() if seen is not None}
        return own

    def rewards(self, rewards: Any) -> np.ndarray:
        paid = list(map(self.own(rewards, "rewards").get, self.ids, itertools.repeat(0)))
        with suppress(ValueError, TypeError):
            numbers = np.array(paid, np.float32).reshape(len(paid))
            if np.count_nonzero(np.isfinite(numbers)) == len(paid):  # None has become NaN
                return numbers
        return np.array(list(map(_one_number, self.ids, paid)), np.float32)


def _one_number(agent: Any, reward: Any) -> float:
    try:
        if np.asarray(reward).item() is None:
            raise InputError(f"The game paid '{agent}' a reward of None. It must be a number.")
        number = np.asarray(reward, np.float32).item()
    except InputError:
        raise
    except (ValueError, TypeError):
        raise InputError(
            f"Each reward must be one number, and the game paid '{agent}' {reward!r:.200}."
        ) from None
    if not np.isfinite(number):
        raise TrainingError(f"The game paid '{agent}' a reward that is NaN or infinite.")
    return number


def turn_keeper(env: Any) -> Any:
    """The AEC game inside PettingZoo's turn-based wrapper, under any other wrappers; or None."""
    seen = set()
    while id(env) not in seen:
        if isinstance(env, turn_based_aec_to_parallel_wrapper):
            return env.aec_env
        seen.add(id(env))
        env = getattr(env, "__dict__", {}).get("env")
    return None


def active_agent(keeper: Any, agents: Sequence[Any], infos: Mapping[Any, Any]) -> Any:
    """Whose turn it is, or None if all act at once."""
    if not agents:
        return None
    if keeper is not None:  # its infos do not say so at `reset`
        return keeper.agent_selection
    info = infos.get(agents[0])
    if not isinstance(info, dict) or (active := info.get("active_agent")) is None:
        return None
    return active if not isinstance(active, bool | np.bool_) and active in agents else None
