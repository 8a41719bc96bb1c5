"""Writes settings.md from the settings' declarations: `python docs/make_settings.py`."""

import json
from pathlib import Path

from dmfg_rllib.agents.assignment import AgentSettings
from dmfg_rllib.algorithms.catalogue import LearningSettings
from dmfg_rllib.config.settings import CheckpointSettings, EvaluationSettings, Settings
from dmfg_rllib.envs.lookup import settings_class
from dmfg_rllib.envs.user_game import UserGameSettings
from dmfg_rllib.launch.search import TuneSettings
from dmfg_rllib.mean_field.neighbourhood import MeanFieldSettings
from dmfg_rllib.registry import GAMES
from dmfg_rllib.studies.definition import StudySettings

INTRODUCTION = """# Settings

This page is generated from the declarations by `docs/make_settings.py`.

```yaml
game:                 # or just `game: battle`
  name: battle
  map_size: 40
learning.lr: 1e-3     # a top-level key may be dotted
```

Options such as `--seed` override `--set`, which overrides the file. Under those lie a game's own
defaults, and then the defaults below. A run's `config.yaml` has every value that it used. A run
stops at the first limit that it reaches; `--games` or `--minutes` replaces both the file's `games`
and its `minutes`.

A setting that would have no effect is refused, such as `learning.temperature` for an actor-critic.
It is enough that some agents, some arm of a study or some trial of a search use it. A file that
lists 20 or more `learning.` settings, as `config.yaml` does, is taken as it is.
"""

SECTIONS = {
    "The run": ("", Settings),
    "Learning": ("learning.", LearningSettings),
    "The mean field": ("mean_field.", MeanFieldSettings),
    "Some of the agents": ("agents.SELECTOR.", AgentSettings),
    "Checkpoints": ("checkpoint.", CheckpointSettings),
    "Evaluation": ("evaluation.", EvaluationSettings),
    "Studies": ("study.", StudySettings),
    "Tuning": ("tune.", TuneSettings),
    **{
        f"`{name}`": ("game.", settings_class(GAMES[name]))
        for name in ("battle", "combined-arms", "gather", "tiger-deer", "ride-pool")
    },
    "Finite games": ("game.", settings_class(GAMES["finite"])),
    "Your own game": ("game.", UserGameSettings),
}

BOUNDS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


def table(prefix, model):
    yield "| Key | Default | Range | Meaning |\n|---|---|---|---|"
    for name, field in model.model_fields.items():
        if field.description and name != "name":
            default = "" if field.is_required() else f"`{json.dumps(field.default)}`"
            bounds = [
                f"{sign} {getattr(rule, key)}"
                for rule in field.metadata
                for key, sign in BOUNDS.items()
                if hasattr(rule, key)
            ]
            meaning = " ".join(field.description.split())
            yield f"| `{prefix}{name}` | {default} | {', '.join(bounds)} | {meaning} |"


def page():
    parts = [INTRODUCTION]
    for title, (prefix, model) in SECTIONS.items():
        about = [f"{model.__doc__}\n"] if model.__doc__ and prefix else []
        parts += [f"## {title}\n", *about, *table(prefix, model), ""]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page())
