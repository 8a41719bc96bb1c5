"""Whoever can take seats in a match: a run, `random`, `scripted` or a user's bot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmfg_rllib.agents.population import Population
from dmfg_rllib.algorithms.catalogue import LearningSettings
from dmfg_rllib.config.layers import Layer, flatten, merge
from dmfg_rllib.config.settings import game_settings
from dmfg_rllib.envs.array_game import ArrayGame, Player, Step
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.importing import name_of
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.runs.lineage import require_unseen
from dmfg_rllib.runs.loading import load_population
from dmfg_rllib.settings_model import Code, load_code
from dmfg_rllib.storage import Folder
from dmfg_rllib.validation import validate

_HOW_TO_TRUST = "give --trust to `dmfg evaluate` or `dmfg replay`"


@dataclass(frozen=True)
class Contender:
    name: str
    join: Callable[[ArrayGame], Player]
    population: Population | None = None  # if it is trained agents
    trained_on: GameSettings | None = None  # if it is a run

    @staticmethod
    def of(name: str, player: Player) -> "Contender":
        return Contender(
            name, lambda games: player, player if isinstance(player, Population) else None
        )


class RandomPlayer:
    def __init__(self, games: ArrayGame) -> None:
        self._action_counts = games.spec.action_counts()

    def act(self, step: Step, seats: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if step.forbidden is None:
            return rng.integers(self._action_counts, size=seats.shape)
        exists = np.arange(step.forbidden.shape[-1]) < self._action_counts[:, None]
        return np.where(exists & ~step.forbidden, rng.random(step.forbidden.shape), -1).argmax(-1)


@dataclass(frozen=True)
class UserBot:
    choose: Callable[[Any, Any], Any]  # (agent ID, observation) -> action
    agent_ids: Sequence[Any]
    games: ArrayGame

    def act(self, step: Step, seats: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        actions = np.zeros(seats.shape, np.int32)
        for game, seat in np.argwhere(seats).tolist():
            agent, kind = self.agent_ids[seat], self.games.spec.kind(seat)
            action = self.choose(agent, self.games.observation(step, game, seat))
            if np.ndim(action) or action not in range(
                kind.first_action, kind.first_action + kind.actions
            ):
                raise InputError(
                    f"The bot {name_of(self.choose)} chose {action!r} for '{agent}', "
                    f"whose actions are {kind.action_space}."
                )
            actions[game, seat] = action - kind.first_action
        return actions


def run_as_contender(
    name: str, checkpoint: Checkpoint, game: GameSettings, trust: bool, noise: float | None = None
) -> Contender:
    if not trust:
        checkpoint.require_trust(checkpoint.settings.named_code(with_game=False), _HOW_TO_TRUST)
    if difference := checkpoint.spec.match_difference(game.spec):
        raise InputError(
            f"The run {name} ({checkpoint.settings.game.label}) cannot play this game "
            f"({game.label}): {difference}."
        )
    require_unseen(f"The run {name}", checkpoint.settings, game)
    return replace(
        Contender.of(name, load_population(checkpoint, noise)), trained_on=checkpoint.settings.game
    )


def find_contender(
    opponent: Code, game: GameSettings, trust: bool = False, noise: float | None = None
) -> Contender:
    """`noise` replaces the `execution_noise` of a run."""
    if game.spec.contest == "none" and (callable(opponent) or opponent in ("random", "scripted")):
        raise InputError(f"A run of {game.label} can be compared only with other runs.")
    if opponent == "random":
        return Contender("random", RandomPlayer)
    if opponent == "scripted":
        if (scripted := game.scripted()) is None:
            raise InputError(f"{game.label} has no scripted player. Name a bot as module:callable.")
        return Contender.of("scripted", scripted)
    if isinstance(opponent, str):
        path = Folder.at(opponent).path
        if path is None or path.exists() or "/" in opponent:
            return run_as_contender(opponent, Checkpoint.open(opponent), game, trust, noise)
        if ":" not in opponent:
            raise unknown("opponent or run", opponent, ["random", "scripted"])
    choose = load_code(opponent)
    return Contender(name_of(choose), lambda games: UserBot(choose, game.agent_ids(), games))


def open_match(
    run: str, opponents: list[str], changes: Layer, trust: bool
) -> tuple[GameSettings, list[Contender]]:
    """The run's game with `changes`, and the run followed by its opponents."""
    checkpoint = Checkpoint.open(run)
    for key, _ in flatten(changes):
        if not key.startswith("game.") and key != "learning.execution_noise":
            raise InputError(
                "Only game settings and learning.execution_noise can be changed for a match, "
                f"not '{key}'."
            )
    play = validate(LearningSettings, changes.get("learning", {}), "learning")
    noise = play.execution_noise if "learning" in changes else None
    if not trust:
        passed = {str(value) for _, value in flatten(changes)}
        checkpoint.require_trust(checkpoint.settings.named_code() - passed, _HOW_TO_TRUST)
    game = game_settings(merge(checkpoint.settings.as_data(), changes)["game"])
    game = game.for_matches(checkpoint.settings.games_at_once)
    others = [find_contender(opponent, game, trust, noise) for opponent in opponents]
    return game, [run_as_contender(run, checkpoint, game, trust, noise), *others]
