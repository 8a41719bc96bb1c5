"""RLlib's options and ours in one AlgorithmConfig, which resolves to the settings of a run."""

from typing import Any, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from dmfg_rllib.agents.assignment import policy_by_agent
from dmfg_rllib.algorithms.catalogue import Algo, LearningSettings, canonical, declared_by
from dmfg_rllib.config.effects import require_effects
from dmfg_rllib.config.layers import Layer, as_layer, flatten, merge
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import resolve
from dmfg_rllib.errors import InputError, unknown
from dmfg_rllib.importing import name_of
from dmfg_rllib.rllib import internals, multi_agent
from dmfg_rllib.rllib.env_runner import ArrayEnvRunner
from dmfg_rllib.rllib.learner import StackLearner
from dmfg_rllib.rllib.registry import registered

# An attribute with this value takes the default for the game.
AUTO = "auto"

# Attributes of the config, and the settings that they stand for.
_SETTINGS = {name: f"learning.{name}" for name in LearningSettings.model_fields} | {
    internals.BATCH_SIZE: "learning.batch_size",
    "train_batch_size": "learning.batch_size",
    "num_epochs": "learning.epochs",
    "num_env_runners": "runners",
    "num_envs_per_env_runner": "games_at_once",
    "rollout_fragment_length": "round_steps",
    "num_learners": "shards",
    "seed": "seed",
    "evaluation_interval": "evaluation.every",
    "evaluation_duration": "evaluation.games",
}
# RLlib's own code computes with these, so they keep its defaults, which are also ours.
_NOT_AUTO = {"num_env_runners", "num_learners", "seed", "evaluation_interval", internals.BATCH_SIZE}

_CALLBACKS = (
    "on_algorithm_init",
    "on_train_result",
    "on_evaluate_start",
    "on_evaluate_end",
    "on_checkpoint_loaded",
)
_SUPPORTED = {
    *_SETTINGS,
    *(f"callbacks_{name}" for name in _CALLBACKS),
    *("dmfg", "earlier_dmfg", "env", "env_config", "callbacks_class"),
    *("algo", "other_algos", "env_runner_cls", internals.LEARNER_CLASS),
    "algorithm_config_overrides_per_module",
    *("policies", "policy_mapping_fn", "policies_to_train", "metrics_num_episodes_for_smoothing"),
    *("min_time_s_per_iteration", "min_sample_timesteps_per_iteration", "log_sys_usage"),
    *("num_cpus_for_main_process", "placement_strategy", "log_level", "disable_env_checking"),
    *("algo_class", "class", *internals.BOOKKEEPING),
}


class SettingsConfig(AlgorithmConfig):
    """`training()` takes the `learning.` settings, `environment(game, env_config=...)` the `game.`
    settings, and `settings()` any setting. An RLlib option that has no effect here raises."""

    def __init__(self, algo: Algo, algo_class: type) -> None:
        super().__init__(algo_class=algo_class)
        self.algo = algo
        self.other_algos: list[Algo] = []  # those of a search's other trials
        for attribute in _SETTINGS.keys() - _NOT_AUTO:
            setattr(self, attribute, AUTO)
        self.dmfg: Layer = {}
        self.earlier_dmfg: list[Layer] = []
        self.policies: Any = set()  # one for each agent
        self.env_runner_cls = ArrayEnvRunner
        self.log_sys_usage = False

    def settings(self, layer: Layer | None = None, **settings: Any) -> Self:
        """Any settings, as in a YAML file: `settings(mean_field={"nearest": 4})`."""
        given = as_layer((layer or {}) | settings)
        if "agents" in given and "agents" in self.dmfg:  # merged, they would lose their order
            self.earlier_dmfg.append({"agents": self.dmfg.pop("agents")})
        self.dmfg = merge(self.dmfg, given)
        return self

    def training(self, **options: Any) -> Self:
        for name in options.keys() & LearningSettings.model_fields.keys():
            setattr(self, name, options.pop(name))
        for name in list(options):
            if not internals.has_option(self, name):
                own = declared_by(canonical(self.dmfg.get("algo", self.algo)))
                if name not in own:
                    raise unknown("training option", name, LearningSettings.model_fields | own)
                self.settings(learning={name: options.pop(name)})
        return super().training(**options)

    def evaluation(self, *, opponents: list[Any] | None = None, **options: Any) -> Self:
        """`opponents` are played too, and are named as for `dmfg evaluate`."""
        if opponents is not None:
            self.settings(evaluation={"opponents": opponents})
        return super().evaluation(**options)

    def validate(self) -> None:
        """Only RLlib's options. The settings are checked when they are resolved."""
        self._layers()

    def resolve(self, require_use: bool = False) -> RunSpec:
        """With `require_use`, a setting that would have no effect is refused."""
        layers = self._layers()
        settings = resolve(*layers, other_algos=self.other_algos)
        if entries := multi_agent.as_entries(self, settings):
            settings = resolve(*layers, {"agents": entries}, other_algos=self.other_algos)
        run_spec = RunSpec(settings)
        if require_use:
            # As in RLlib, a policy outside `policies_to_train` may get its weights later.
            overrides = {who: {"learning": entry.get("learning")} for who, entry in entries.items()}
            require_effects([*layers, {"agents": overrides}], [settings])
        return run_spec

    def _layers(self) -> list[Layer]:
        """An attribute that has been set wins over `settings()`."""
        blank = dict(vars(type(self)()))  # type: ignore[call-arg]
        changed = {
            name: value
            for name, value in vars(self).items()
            if name not in blank or (value is not blank[name] and value != blank[name])
        }
        self._refuse_unsupported(sorted(changed.keys() - _SUPPORTED), blank)
        searched = {key: value for key, value in self.dmfg.items() if "." in key}  # by Tune
        given = {key: value for key, value in self.dmfg.items() if key not in searched}
        layers = [{"algo": self.algo}, *self.earlier_dmfg, as_layer(given), as_layer(searched)]
        layers.append({"game": dict(self.env_config)})
        if self.env is not None:
            creator = internals.registered_env(self.env)
            layers.append(
                {"game": {"name": getattr(registered, self.env) if creator else self.env}}
            )
        attributes = {key: changed[name] for name, key in _SETTINGS.items() if name in changed}
        return [*layers, as_layer(attributes)]

    def _refuse_unsupported(self, names: list[str], known: dict[str, Any]) -> None:
        for name in names:
            if name not in known:
                raise unknown("config key", name, known)
            raise InputError(
                f"RLlib's option '{name.strip('_')}' is not supported: games run as arrays here, "
                "without episodes or connectors. docs/rllib.md lists the options that are."
            )
        for given, base in (
            (self.env_runner_cls, ArrayEnvRunner),
            (self.learner_class, StackLearner),
        ):
            if not issubclass(given, base):
                raise InputError(
                    f"{given.__name__} must extend {name_of(base)}, which runs stacks."
                )
        for cls in force_list(self.callbacks_class):
            for hook in (name for name in vars(RLlibCallback) if name.startswith("on_")):
                if hook not in _CALLBACKS and getattr(cls, hook) is not getattr(
                    RLlibCallback, hook
                ):
                    raise InputError(
                        f"The callback {hook} is not supported; {', '.join(_CALLBACKS)} are."
                    )

    def describing(self, run_spec: RunSpec) -> Self:
        """A frozen copy whose attributes show what a built algorithm really uses."""
        config = self.copy(copy_frozen=False)
        values = dict(
            flatten(run_spec.settings.model_dump(exclude={"game", "agents", "mean_field"}))
        )
        for attribute, key in _SETTINGS.items():
            setattr(config, attribute, values[key])
        policy_of = policy_by_agent(run_spec.policies)
        config.policies = set(run_spec.policies)
        if config.policy_mapping_fn is self.DEFAULT_POLICY_MAPPING_FN:
            config.policy_mapping_fn = lambda agent, episode=None, **kwargs: policy_of[str(agent)]
        config.freeze()
        return config

    def unseeded(self) -> Self:
        """For RLlib's base classes, which would seed the whole process and slow torch down."""
        config = self.copy(copy_frozen=False)
        config.seed = None
        return config

    def get_default_learner_class(self) -> type:
        return StackLearner

    @property
    def is_multi_agent(self) -> bool:
        return True
