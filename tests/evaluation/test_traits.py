import pytest
from helpers import small_config

from dmfg_rllib.agents.population import Population
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.evaluation.traits import traits_of


def traits(algo, change):
    run_spec = small_config(algo).resolve()
    stacks = [Stack(group).initialise(0) for group in run_spec.groups]
    for stack in stacks:
        change(stack.weights)
    return traits_of(run_spec.settings.game, Population(stacks, run_spec.neighbourhood()), 0)


def test_copies_of_one_agent_agree_and_agents_with_their_own_favourites_never_do():
    def copies(weights):
        for stacked in weights.values():
            stacked[1:] = stacked[0].clone()

    def favourites(weights):
        for member in range(3):
            weights["q_network.bias_1"][member, 0, member] = 100

    assert traits("il", copies) == {"disagreement": pytest.approx(0, abs=1e-5)}
    assert traits("il", favourites) == {"disagreement": pytest.approx(1)}


def test_a_network_without_weights_on_the_mean_field_does_not_use_it():
    def scaled(factor):
        return traits("mfq", lambda weights: weights["q_network.mean_field_weight"].mul_(factor))

    assert scaled(0)["mean_field_use"] == pytest.approx(0, abs=1e-5)
    assert scaled(1000)["mean_field_use"] > 0.1
