"""All the settings of a run, and how layers of them resolve into one."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializeAsAny

from dmfg_rllib.errors import InputError
from dmfg_rllib.games import catalogue
from dmfg_rllib.games.batch import GameSettings
from dmfg_rllib.games.neighbourhood import AgentName, MeanFieldSettings
from dmfg_rllib.learning.plan import AgentSettings
from dmfg_rllib.learning.settings import AlgorithmName, LearningSettings
from dmfg_rllib.section import Code, Section
from dmfg_rllib.validation import validate

Layer = dict[str, Any]


class CheckpointSettings(Section):
    every_seconds: float = Field(60.0, gt=0)
    """Time between saves. A run also saves at its start, at its end and on Ctrl-C."""
    keep: int = Field(2, ge=1)
    """How many of the newest checkpoints are kept."""
    replay: bool = True
    """Save the replay too. Without it checkpoints are smaller, but resuming is not exact."""


class EvaluationSettings(Section):
    """For `Algorithm.evaluate()`."""

    every: int | None = Field(None, ge=1)
    """Evaluate after every so many iterations of training."""
    games: int = Field(10, ge=1, le=1_000_000)
    """Games of self-play, and games against each opponent."""
    opponents: tuple[Code, ...] = ()
    """Opponents, as `dmfg evaluate` takes them."""


def game_settings(data: Any) -> GameSettings:
    if isinstance(data, GameSettings):
        return data
    if not isinstance(data, dict) or data.get("name") is None:
        raise InputError("No game is named. Set game.name, to 'battle' for example.")
    data = data | {"name": catalogue.canonical(data["name"])}
    return validate(catalogue.settings_class(data["name"]), data, under="game")


class Settings(Section):
    game: Annotated[SerializeAsAny[GameSettings], BeforeValidator(game_settings)]
    algo: AlgorithmName = "dmfg-ql"
    """`dmfg-ql`, `dmfg-ac`, `mfq`, `mfac` or `il`; for ride-pool also `neuradp` or `co`."""
    seed: int = Field(0, ge=0, lt=2**63)
    """One seed gives one result, for the same settings and the same number of rounds."""
    games: int | None = Field(None, ge=1)
    """Stop after this many games. With neither limit, `dmfg train` plays 2,000 of a grid game."""
    minutes: float | None = Field(None, gt=0)
    """Stop after this much training time."""
    games_at_once: int = Field(32, ge=1, le=65_536)
    """Games that each runner plays side by side. Large populations get fewer by default."""
    round_steps: int = Field(16, ge=1, le=10_000)
    """Steps of each game in one round. Agents act on new weights after each round."""
    iteration_rounds: int = Field(8, ge=1)
    """Rounds in one iteration: one `Algorithm.train()`, and one point in TensorBoard."""
    threads: int | None = Field(None, ge=1, le=1024)
    """Threads that play and learn; results do not depend on it. By default one for each CPU."""
    runners: int = Field(0, ge=0)
    """Remote env runners, on one CPU each. With 0 the games run in the driver."""
    shards: int = Field(0, ge=0)
    """Learner actors that divide the policies, on one CPU each. With 0 the driver learns."""
    cluster_wait_seconds: float = Field(0.0, ge=0)
    """How long to wait for those CPUs, on a cluster that is busy or still growing."""
    learning: LearningSettings = LearningSettings()
    mean_field: MeanFieldSettings = MeanFieldSettings()
    agents: dict[AgentName, AgentSettings] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Other settings for some agents, by agent, kind, team, type or a pattern like `red_1*`."""
    evaluation: EvaluationSettings = EvaluationSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()

    def as_data(self) -> Layer:
        """Plain data, for YAML and JSON. Code appears by name."""
        return self.model_dump(mode="json", fallback=repr)

    def named_code(self, with_game: bool = True) -> set[str]:
        """The `module:callable` names that playing these policies would import."""
        layers = [dict(self.learning), *(each.learning for each in self.agents.values())]
        names = [layer.get(key) for layer in layers for key in ("network", "mean_field_network")]
        names.append(self.mean_field.function)
        if with_game:
            names.append(self.game.code)
        return {name for name in names if isinstance(name, str)}


def merge(*layers: Layer) -> Layer:
    """Later layers win, key by key."""
    merged: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                below = merged.get(key)
                value = merge(below if isinstance(below, dict) else {}, value)
            merged[key] = value
    return merged


def flatten(layer: Layer, separator: str = ".", prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in layer.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, separator, f"{prefix}{key}{separator}")
        else:
            yield f"{prefix}{key}", value


def resolve(*layers: Layer) -> Settings:
    """The layers, over the defaults for this game and this many agents."""
    given = merge(*layers)
    unresolved = validate(Settings, {"game": {}} | given)
    game = unresolved.game.settled()
    agents = len(game.spec.agents)
    by_size = {
        "games_at_once": min(max(6400 // agents, 8), 32),
        "learning": {"replay_size": min(max(2**22 // agents, 1024), 16_384)},
    }
    return validate(
        Settings, merge(by_size, game.defaults(unresolved.algo), given) | {"game": game}
    )
