"""From what a user asks for to the settings of a new run, or of one that continues."""

from collections.abc import Sequence

from dmfg_rllib.agents.assignment import assign_policies
from dmfg_rllib.algorithms.catalogue import Algo
from dmfg_rllib.config.agent_entries import in_order_written, settle, with_named_agents
from dmfg_rllib.config.layers import Layer, as_layer, flatten, merge
from dmfg_rllib.config.settings import LIMITS, Settings, resolve
from dmfg_rllib.envs.lookup import game_settings
from dmfg_rllib.envs.spec import GameSpec
from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.validation import validate

# What may differ when a run continues: its length, its resources and its outputs.
_MAY_CHANGE = (
    *LIMITS,
    *("device", "threads", "runners", "shards", "cluster_wait_seconds"),
    *("iteration_rounds", "checkpoint", "evaluation"),
)


def new_settings(*layers: Layer, other_algos: Sequence[Algo] = ()) -> Settings:
    settings = resolve(*layers, other_algos=other_algos)
    if not any(getattr(settings, limit) for limit in LIMITS):
        return settings.model_copy(update=settings.game.default_length())
    return settings


def fixed_settings(settings: Settings) -> Layer:
    """Those that cannot change in the course of a run, by dotted key."""
    values = flatten(settings.as_data())
    return {key: value for key, value in values if key.split(".")[0] not in _MAY_CHANGE}


def fixed_difference(saved: Settings, asked: Settings) -> str | None:
    before, after = fixed_settings(saved), fixed_settings(asked)
    for key in sorted(before.keys() | after.keys()):
        if (old := before.get(key)) != (new := after.get(key)) and {} not in (old, new):
            return f"{key} = {new}: the run has {old}"
    return None


def _with_entries_settled(settings: Settings, spec: GameSpec, layers: list[Layer]) -> Settings:
    of_run = dict(flatten(settings.model_dump(include={"algo", "learning"})))
    written = in_order_written(layers, settings.agents)
    agents = settle(spec, of_run, settings.agents, written, lambda own: of_run | own)
    return validate(Settings, dict(settings) | {"agents": agents})


def _reordered(saved: Checkpoint, asked: Settings) -> str | None:
    """The same entries under `agents.` can mean something else in another order."""
    for policy, plan in assign_policies(
        saved.spec, asked.algo, asked.learning, asked.agents
    ).items():
        before = saved.policies.get(policy)
        if before is None or before.model_dump_json() != plan.model_dump_json():
            return f"other settings for '{plan.agents[0]}' than the run has"
    return None


def continued_settings(
    checkpoint: Checkpoint, layers: Sequence[Layer], trust: bool, how_to_trust: str
) -> Settings:
    """The saved settings under `layers`. Code that those pass again needs no trust."""
    layers = [with_named_agents(as_layer(layer)) for layer in layers]
    saved, changes = checkpoint.settings.as_data(), merge(*layers)
    if changes.keys() & LIMITS:
        changes = dict.fromkeys(LIMITS) | changes
    passed = [value for _, value in flatten(changes)]
    if (name := changes.get("game", {}).get("name")) is not None:
        game = checkpoint.settings.game
        named = {key: it for key, it in changes["game"].items() if key in ("name", game.code_key)}
        if (label := game_settings(named).label) != game.label:
            raise InputError(f"Cannot resume: the run's game is {game.label}, not {label}.")
        if game.code and name != game.name:  # the run may hold that code under another key
            changes["game"] |= {"name": game.name} | {game.code_key: name}
    settings = validate(Settings, merge(saved, changes))
    if "agents" in changes:
        settings = _with_entries_settled(settings, checkpoint.spec, [saved, *layers])
    if difference := fixed_difference(checkpoint.settings, settings) or _reordered(
        checkpoint, settings
    ):
        raise InputError(
            f"Cannot resume with {difference}. "
            "To start a new run from its weights, set agents.*.weights_from."
        )
    if not trust:
        code = settings.named_code() | {
            each
            for each in settings.evaluation.opponents
            if isinstance(each, str)
            and ":" in each
            and "opponents" not in changes.get("evaluation", {})
        }
        checkpoint.require_trust({name for name in code if name not in passed}, how_to_trust)
    return settings.model_copy(update={"game": settings.game.settled()})
