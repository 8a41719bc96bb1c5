"""RLlib's `policies`, `policy_mapping_fn` and `policies_to_train`, as `agents.` settings."""

from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.policy.policy import PolicySpec

from dmfg_rllib.agents.assignment import assign_policies, policy_by_agent
from dmfg_rllib.config.layers import Layer
from dmfg_rllib.config.settings import Settings
from dmfg_rllib.errors import InputError, unknown


class _NoEpisode:
    def __getattr__(self, name: str) -> Any:
        raise InputError(
            f"policy_mapping_fn reads episode.{name}. It is called once for each agent when the "
            "algorithm is built, and cannot change from game to game."
        )


def _policy_of(config: AlgorithmConfig, agent: Any) -> str:
    answers = {str(config.policy_mapping_fn(agent, _NoEpisode())) for _ in range(8)}
    if len(answers) > 1:
        raise InputError(f"policy_mapping_fn must always give '{agent}' the same policy.")
    return answers.pop()


def as_entries(config: AlgorithmConfig, settings: Settings) -> Layer:
    """An entry under `agents.` for each agent whose policy these options change."""
    spec = settings.game.spec
    planned = assign_policies(spec, settings.algo, settings.learning, settings.agents)
    before = policy_by_agent(planned)
    mapping = before
    if config.policy_mapping_fn is not AlgorithmConfig.DEFAULT_POLICY_MAPPING_FN:
        mapping = {str(agent): _policy_of(config, agent) for agent in settings.game.agent_ids()}
    policies = dict.fromkeys(mapping.values())

    declared = {str(policy) for policy in config.policies or policies}
    for policy in sorted(declared ^ policies.keys()):
        problem = "no agent is mapped to it" if policy in declared else "`policies` lacks it"
        raise InputError(f"Check the policy '{policy}' and policy_mapping_fn: {problem}.")
    for policy, each in config.policies.items() if isinstance(config.policies, dict) else ():
        if any(each.values() if isinstance(each, dict) else _given(each)):
            raise InputError(
                f"The PolicySpec of '{policy}' must be empty: spaces come from the game, and "
                "settings from rl_module(algorithm_config_overrides_per_module=...)."
            )

    trained = config.policies_to_train
    if callable(trained):
        trained = [policy for policy in policies if trained(policy, None)]
    trained = set(policies if trained is None else map(str, trained))
    overrides = {
        str(key): each for key, each in config.algorithm_config_overrides_per_module.items()
    }
    for policy in sorted((trained | overrides.keys()) - policies.keys()):
        raise unknown("policy", policy, policies)

    entries = {}
    for agent, policy in mapping.items():
        entry: Layer = {"policy": policy} if policy != before[agent] else {}
        entry |= {"learning": overrides[policy]} if policy in overrides else {}
        entry |= {"frozen": True} if policy not in trained else {}
        if entry:
            entries[agent] = entry
    return entries


def _given(spec: Any) -> list[bool]:
    parts = vars(spec).values() if isinstance(spec, PolicySpec) else spec or ()
    return [part is not None and part != {} for part in parts]
