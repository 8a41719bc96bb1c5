"""The first weights of the policies that have `weights_from`."""

from collections.abc import Mapping

from dmfg_rllib.agents.assignment import PolicySettings
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.reward_units import RewardUnits
from dmfg_rllib.errors import InputError
from dmfg_rllib.kernels.observation_units import ObservationUnits
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.settings_model import as_name


def borrowed_weights(policies: dict[str, PolicySettings]) -> dict[str, Arrays]:
    borrowed: dict[str, Arrays] = {}
    for run in sorted({plan.weights_from for plan in policies.values() if plan.weights_from}):
        takers = {policy: plan for policy, plan in policies.items() if plan.weights_from == run}
        borrowed |= _borrow(Checkpoint.open(run), takers)
    return borrowed


def _borrow(source: Checkpoint, takers: dict[str, PolicySettings]) -> dict[str, Arrays]:
    lenders = {policy: _lender(source, policy, plan) for policy, plan in takers.items()}
    borrowed = {}

    def load(weights: Mapping[str, Arrays]) -> None:
        for policy, lender in lenders.items():
            borrowed[policy] = _fixed_units(source, lender, takers[policy]) | weights[lender]

    source.read_weights(load)
    return borrowed


def _lender(source: Checkpoint, policy: str, plan: PolicySettings) -> str:
    """The policy that the plan's agents had in the source, if its weights mean the same here."""
    run = plan.weights_from
    lender, *others = dict.fromkeys(map(source.policy_of, plan.agents))
    if others:
        raise InputError(
            f"The agents that share '{policy}' had different policies in {run}, such as "
            f"'{lender}' and '{others[0]}', and a policy can take only one set of weights. "
            "Give them policies of their own, or use set_weights."
        )
    theirs = source.policies[lender]
    if as_name(theirs.algo) != as_name(plan.algo):
        raise InputError(f"'{lender}' in {run} is {theirs.algo}; give '{policy}' that algo too.")
    if (gain := theirs.learning.mean_field_gain) != plan.learning.mean_field_gain:
        raise InputError(
            f"'{lender}' in {run} has the learning.mean_field_gain {gain}; "
            f"give '{policy}' that too."
        )
    return lender


def _fixed_units(source: Checkpoint, lender: str, plan: PolicySettings) -> Arrays:
    """Borrowed weights keep their units, also those that were trained without statistics."""
    units: Arrays = {}
    if plan.learning.standardise_observations:
        kind = source.spec.kind(source.spec.seat(plan.agents[0]))
        units |= ObservationUnits.unchanging(kind.inputs)._asdict()
    scale = source.policies[lender].learning.reward_scale
    if scale and plan.learning.reward_scale is None:
        units |= RewardUnits.scaling_by(scale)._asdict()
    return units
