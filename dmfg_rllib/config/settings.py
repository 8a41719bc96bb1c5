"""All the settings of a run, and how layers of them resolve into one."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny

from dmfg_rllib.agents.assignment import AgentSettings
from dmfg_rllib.algorithms.catalogue import Algo, LearningSettings, declared_by, is_users_code
from dmfg_rllib.config.agent_entries import in_order_written, settle, with_named_agents
from dmfg_rllib.config.defaults import defaults_for
from dmfg_rllib.config.layers import Layer, as_layer, flatten, merge
from dmfg_rllib.envs.lookup import game_settings
from dmfg_rllib.envs.recorded import holding_out
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.envs.spec import AgentName
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.mean_field.neighbourhood import MeanFieldSettings
from dmfg_rllib.settings_model import AnyCase, Code, SettingsModel
from dmfg_rllib.validation import MOST_COUNT, validate

# A run stops at whichever of these it reaches first.
LIMITS = ("games", "agent_steps", "minutes")


class CheckpointSettings(SettingsModel):
    every_seconds: float = Field(60.0, gt=0)
    """Time between saves. A run also saves at its start, at its end and on Ctrl-C."""
    keep: int = Field(2, ge=1)
    """How many of the newest checkpoints are kept."""
    replay: bool = True
    """Save the replay too. Without it checkpoints are smaller, but resuming is not exact."""


class EvaluationSettings(SettingsModel):
    """For `Algorithm.evaluate()`."""

    every: int | None = Field(None, ge=1)
    """Evaluate after every so many iterations of training."""
    games: int = Field(10, ge=1, le=1_000_000)
    """Games of self-play, and games against each opponent."""
    opponents: tuple[Code, ...] = ()
    """Opponents, as `dmfg evaluate` takes them."""


class Settings(SettingsModel):
    game: Annotated[SerializeAsAny[GameSettings], BeforeValidator(game_settings)]
    preset: Annotated[Literal["paper"] | None, AnyCase] = None
    """`paper`: train on the game itself, with none of its default `practice.` settings."""
    practice: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Any of the `game.` settings, for training only. Matches are played under `game.` itself."""
    algo: Algo = "dmfg-ql"
    """`dmfg-ql`, `dmfg-ac`, `mfq`, `mfac`, `il`, one that a game brings, or `module:Class`."""
    seed: int = Field(0, ge=0, lt=2**63)
    """One seed gives one result, for the same settings and the same number of rounds."""
    games: int | None = Field(None, ge=1)
    """Stop after this many games. With no limit at all, `dmfg train` uses the game's default."""
    agent_steps: int | None = Field(None, ge=1)
    """Stop after the round in which the learners have taken this many steps in all."""
    minutes: float | None = Field(None, gt=0, le=MOST_COUNT)
    """Stop after this much training time."""
    games_at_once: int = Field(32, ge=1, le=65_536)
    """Games that each runner plays side by side. With `auto`, or unset, fewer in a crowd."""
    round_steps: int = Field(16, ge=1, le=10_000)
    """Steps of each game in one round. Agents act on new weights after each round."""
    iteration_rounds: int = Field(8, ge=1)
    """Rounds in one iteration: one `Algorithm.train()`, and one point in TensorBoard."""
    threads: int | None = Field(None, ge=1, le=1024)
    """Threads that play and learn; results do not depend on it. By default one for each CPU."""
    device: Annotated[Literal["cpu", "cuda"], AnyCase] = "cpu"
    """Where the driver learns and acts. Games, replay and remote runners stay on the CPU."""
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

    def practice_game(self) -> GameSettings:
        """The game as it is played in training."""
        if not self.practice:
            return self.game
        game = validate(type(self.game), self.game.model_dump() | self.practice, under="practice")
        if game.name != self.game.name or game.code != self.game.code:
            raise InputError("`practice.` can change a game's settings, but not the game.")
        if difference := game.spec.difference(self.game.spec):
            raise InputError(f"`practice.` must keep the game's agents and spaces: {difference}.")
        return game

    def as_data(self) -> Layer:
        """Plain data, for YAML and JSON. Code appears by name."""
        return self.model_dump(mode="json", fallback=repr)

    def algos(self) -> list[Algo]:
        return [self.algo, *(each.algo for each in self.agents.values() if each.algo)]

    def named_code(self, with_game: bool = True) -> set[str]:
        """The `module:callable` names that playing these policies would import."""
        layers = [dict(self.learning), *(each.learning for each in self.agents.values())]
        names = [layer.get(key) for layer in layers for key in ("network", "mean_field_network")]
        names += [self.mean_field.function, *filter(is_users_code, self.algos())]
        if with_game:
            names.append(self.game.code)
        return {name for name in names if isinstance(name, str)}


def resolve(*layers: Layer, other_algos: Sequence[Algo] = ()) -> Settings:
    """The layers, over the defaults for this game and this many agents.

    Settings that only `other_algos` declare, those of other arms or trials, are left out.
    """
    layers = tuple(map(with_named_agents, layers))
    given = merge(*layers)
    for section, key in ((given, "games_at_once"), (given.get("learning"), "replay_size")):
        if isinstance(section, dict) and section.get(key) == "auto":
            del section[key]
    unresolved = validate(Settings, {"game": {}} | given)
    game, learning = unresolved.game.settled(), given.get("learning", {})
    for name in _of_others(unresolved, other_algos):
        learning.pop(name, None)
    if unresolved.evaluation.every:
        game = holding_out(game)
    defaults = defaults_for(game, unresolved.algo, learning)
    if unresolved.preset == "paper":
        defaults.pop("practice", None)
    data = merge(defaults, given) | {"game": game}
    settings = validate(Settings, data)
    if not unresolved.agents:
        return settings

    def with_defaults(entry: Layer) -> Layer:
        own = merge({"algo": settings.algo, "learning": learning}, as_layer(entry))
        theirs = defaults_for(game, own["algo"], own["learning"])
        for_all = theirs.get("agents", {}).get("*", {})
        return dict(flatten(merge({"learning": theirs["learning"]}, for_all, own)))

    of_run = dict(flatten({"algo": settings.algo, "learning": data["learning"]}))
    written = in_order_written(layers, unresolved.agents)
    agents = settle(game.spec, of_run, settings.agents, written, with_defaults)
    return validate(Settings, data | {"agents": agents})


def _of_others(settings: Settings, other_algos: Sequence[Algo]) -> set[str]:
    """The `learning.` settings that only the other algorithms declare. Unknown ones are refused."""
    own = {name for algo in settings.algos() for name in declared_by(algo)}
    own |= LearningSettings.model_fields.keys()
    others = {name for algo in other_algos for name in declared_by(algo)} - own
    sections = {f"agents.{who}.learning": each.learning for who, each in settings.agents.items()}
    for under, section in ({"learning": dict(settings.learning)} | sections).items():
        for name in sorted(section.keys() - own - others):
            raise unknown("setting", f"{under}.{name}", [f"{under}.{each}" for each in own])
    return others
